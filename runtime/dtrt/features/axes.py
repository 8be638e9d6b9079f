"""The network's inputs and outputs: which of their axes vary from batch to batch, and what pads them."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from numpy.typing import NDArray

Output = Literal["logits", "embeddings"]
OUTPUTS: tuple[Output, ...] = get_args(Output)


@dataclass(frozen=True)
class Input:
    axes: tuple[str, ...]
    """The leading axes, which are dynamic. Any others have a size that the model fixes."""
    padding: int = 0
    """A value that changes no score."""

    @property
    def is_per_pair(self) -> bool:
        return self.axes[0] == "pairs"


_PER_PAIR, _PER_VIEW, _PER_SLOT = ("pairs",), ("views",), ("views", "slots")
INPUTS = {
    "pairs": Input(_PER_PAIR),
    "pair_summary": Input(_PER_PAIR),
    "node_summary": Input(_PER_VIEW),
    "affinity": Input(_PER_VIEW),
    "present": Input(_PER_SLOT),
    "node": Input(_PER_SLOT),
    "edge": Input(_PER_SLOT),
    "positions": Input(_PER_SLOT),
    "occurrence": Input(_PER_SLOT),
    "neighbours": Input(_PER_SLOT, padding=-1),
    "columns": Input(_PER_SLOT),
}


def largest_axes(pairs: int, window: int) -> dict[int | str, int]:
    """The most that each dynamic axis can be in a batch of so many pairs."""
    return {"pairs": pairs, "views": 2 * pairs, "slots": window}


def pad(target: NDArray[Any], name: str, array: NDArray[Any]) -> None:
    """Copy an input into the corner of a larger array. The rest becomes padding."""
    if target.shape != array.shape:
        target.fill(INPUTS[name].padding)
    target[tuple(map(slice, array.shape))] = array
