"""The network's inputs and outputs: which of their axes vary from batch to batch, and what pads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Output = Literal["logits", "embeddings", "states", "node_embeddings"]

PAIR_OUTPUTS: tuple[Output, ...] = ("logits", "embeddings")
NODE_OUTPUTS: tuple[Output, ...] = ("states", "node_embeddings")
"""With a row for each view. Only encoders that see one node give these."""
OUTPUTS = PAIR_OUTPUTS + NODE_OUTPUTS

SIDES = 2
"""A node's state has a half for when it is the source, and one for when it is the destination."""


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
    "steps": Input(_PER_PAIR),
    "rows": Input(_PER_PAIR),
    "table": Input(("rows",)),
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


def share_width(head_widths: Sequence[int]) -> int:
    """Each half of a state begins with the node's share of the head's first layer. Its factors follow."""
    return head_widths[0] if head_widths else 1


def as_table[Array](states: Array) -> Array:
    """The halves of (views, sides, width) states, one in each row, for NumPy or PyTorch."""
    return states.reshape(SIDES * states.shape[0], -1)  # type: ignore[attr-defined,no-any-return]


def table_rows(views: NDArray[Any], undirected: bool) -> NDArray[np.int32]:
    """Which half of which state each of (pairs, 2) views needs. An undirected pair is also scored the other way."""
    views = np.concatenate([views, views[:, ::-1]], axis=1) if undirected else views
    rows = views.astype(np.int32)
    rows *= SIDES
    rows[:, 1::2] += 1
    return rows


def pad(target: NDArray[Any], name: str, array: NDArray[Any]) -> None:
    """Copy an input into the corner of a larger array. The rest becomes padding."""
    if target.shape != array.shape:
        target.fill(INPUTS[name].padding)
    target[tuple(map(slice, array.shape))] = array
