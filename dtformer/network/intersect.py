"""The intersect channel: how often each slot's node appears in its own window and in the other end's.

Each mode takes (views, slots) inputs and the (pairs, 2) view of each end, and gives (pairs, 2, slots, width).
With no pairs there is no other window, and it gives (views, 1, slots, width).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from dtformer.network.ops import ends_of, gather

_GRU_STEPS_PER_CHUNK = 2**18


def matches(inputs: dict[str, Tensor], pairs: Tensor | None = None) -> Tensor:
    """Which slots hold the same node: (views, slots, slots) within a window, or (pairs, slots, slots) across two."""
    neighbours, present = inputs["neighbours"], inputs["present"]
    # Padding is -1 on one side of the comparison and -2 on the other, so it matches nothing.
    others = neighbours + present.to(neighbours.dtype) - 1
    if pairs is not None:
        neighbours, others = gather(neighbours, pairs[:, 0]), gather(others, pairs[:, 1])
    return (neighbours.unsqueeze(2) == others.unsqueeze(1)).to(present.dtype)


def sum_over_matches(
    values: Tensor, inputs: dict[str, Tensor], pairs: Tensor | None
) -> tuple[Tensor, Tensor]:
    """For each slot, the sum of (2, views, slots, width) values over its matches in its own window and the other."""
    own = ends_of(matches(inputs) @ values[0], pairs)
    if pairs is None:
        return own, torch.zeros_like(own)
    cross = matches(inputs, pairs)
    for_source = cross @ gather(values[1], pairs[:, 1])
    for_destination = cross.transpose(1, 2) @ gather(values[1], pairs[:, 0])
    return own, torch.stack([for_source, for_destination], dim=1)


class SumIntersect(nn.Module):
    """Each of the two counts through one shared MLP, added."""

    counts: Tensor

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(1, width), nn.ReLU(), nn.Linear(width, width))
        self.register_buffer("counts", torch.arange(window + 1.0).unsqueeze(1), persistent=False)

    def forward(self, inputs: dict[str, Tensor], pairs: Tensor | None) -> Tensor:
        # A count has few possible values, so the MLP runs once on each. Only padding has an own count of 0:
        # that row is set to cancel the other count's, which leaves padding at zero with no mask.
        table = self.mlp(self.counts)
        own_table = torch.cat([-table[:1], table[1:]])
        own = matches(inputs).sum(2).int()
        if pairs is None:
            return ends_of(gather(own_table + table[:1], own), None)
        cross = matches(inputs, pairs)
        other = torch.stack([cross.sum(2), cross.sum(1)], dim=1)
        return gather(gather(own_table, own), pairs) + gather(table, other.int())


class MlpIntersect(nn.Module):
    """An MLP on the whole 2 x ages matrix of counts."""

    def __init__(self, width: int, columns: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, columns, width) * 0.5)
        self.bias = nn.Parameter(torch.zeros(width))
        self.out = nn.Linear(width, width)

    def forward(self, inputs: dict[str, Tensor], pairs: Tensor | None) -> Tensor:
        present = inputs["present"]
        # The first layer is linear in the counts, so it is the sum of one weight row per match.
        rows = torch.stack([gather(weight, inputs["columns"]) for weight in self.weight])
        own, other = sum_over_matches(rows, inputs, pairs)
        encoded: Tensor = self.out(F.relu(own + other + self.bias))
        return encoded * ends_of(present, pairs).unsqueeze(3)


class GruIntersect(nn.Module):
    """A GRU over the 2 x ages matrix of counts, from the oldest column to the present."""

    oldest_first: Tensor

    def __init__(self, width: int, columns: int) -> None:
        super().__init__()
        self.gru = nn.GRU(2, width)
        self.register_buffer(
            "oldest_first", torch.arange(columns, dtype=torch.int32).flip(0), persistent=False
        )

    def forward(self, inputs: dict[str, Tensor], pairs: Tensor | None) -> Tensor:
        present = inputs["present"]
        one_hot = (inputs["columns"].unsqueeze(2) == self.oldest_first).to(present.dtype)
        counts = sum_over_matches(torch.stack([one_hot, one_hot]), inputs, pairs)
        sequences = torch.stack(counts, dim=4).flatten(0, 2)
        states = self._run_distinct(sequences) if self.training else self._run(sequences)
        mask = ends_of(present, pairs).unsqueeze(3)
        return states.view(*mask.shape[:3], self.gru.hidden_size) * mask

    def _run(self, sequences: Tensor) -> Tensor:
        state: Tensor = self.gru(sequences.transpose(0, 1))[1][0]
        return state

    def _run_distinct(self, sequences: Tensor) -> Tensor:
        """The same result in bounded memory: most sequences repeat, and states are recomputed for the gradient."""
        distinct, places = torch.unique(sequences, dim=0, return_inverse=True)  # type: ignore[no-untyped-call,unused-ignore]
        chunks = distinct.split(max(_GRU_STEPS_PER_CHUNK // sequences.shape[1], 1))
        return gather(
            torch.cat([checkpoint(self._run, chunk, use_reentrant=False) for chunk in chunks]), places
        )
