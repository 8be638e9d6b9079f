"""Edges and queries, as they pass between modules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Flags, Floats, Ints

type Selection = Ints | Flags | slice


class _Rows:
    """A dataclass of arrays that each have one row for each item."""

    ends: Ints

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, rows: Selection) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    def __setitem__(self, rows: Selection, other: Self) -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    def empty(self, count: int) -> Self:
        """Room for so many items like these."""
        return type(self)(*[np.empty((count, *one.shape[1:]), one.dtype) for one in vars(self).values()])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True, eq=False)
class Edges(_Rows):
    ends: Ints
    """(edges, 2) the index of each source and destination."""
    times: Ints
    """(edges,) ticks."""
    features: Floats
    """(edges, width), already encoded."""


@dataclass(frozen=True, eq=False)
class Queries(_Rows):
    ends: Ints
    """(pairs, 2) node indices. One that is past the last node is a stranger, with no edges."""
    cutoffs: Ints
    """(pairs,) the tick before which each pair sees edges, and from which their ages count back."""

    @property
    def is_one_moment(self) -> bool:
        cutoffs = self.cutoffs
        is_broadcast = not cutoffs.strides[0]
        return len(cutoffs) == 1 or is_broadcast or cutoffs.min() == cutoffs.max()

    @classmethod
    def at(cls, ends: Ints, cutoff: int) -> Self:
        """Pairs that all have one cutoff."""
        return cls(ends, np.broadcast_to(np.int64(cutoff), len(ends)))
