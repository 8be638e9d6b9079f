"""A view is one node's history at one moment. Pairs share views, so per-node work is done once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.grid import Grid
from dtrt.history import History, pack, unpack

_FINEST_GAP = 2.0**-20  # In snapshot widths.
GAP_OCTAVES = 32


@dataclass(frozen=True)
class Views:
    pairs: Ints
    """(pairs, 2) the view of each end."""
    moments: Ints
    """The distinct moments, sorted."""
    node: Ints
    moment: Ints
    """Index into moments."""
    cut: Ints
    start: Ints
    stop: Ints
    """The view's entries are by_node[start:stop]."""

    @classmethod
    def of(cls, history: History, ends: Ints, now: Ints) -> Self:
        """The distinct views of (pairs, 2) nodes at (pairs,) moments, sorted by moment and then node."""
        if now.min() == now.max():
            moments, keys = now[:1], ends.astype(np.int64, copy=False)
        else:
            moments, which = np.unique(now, return_inverse=True)
            keys = pack(which[:, None], ends)
        keys, pairs = np.unique(keys, return_inverse=True)
        moment, node = unpack(keys)
        cut = history.cut(moments)[moment]
        return cls(
            pairs, moments, node, moment, cut, history.by_node.start(node), history.by_node.stop(node, cut)
        )

    @property
    def now(self) -> Ints:
        return self.moments[self.moment]


class Lookback:
    """A list of spans, in snapshot widths, to count back over."""

    def __init__(self, history: History, grid: Grid, spans: Sequence[float]) -> None:
        self._history = history
        exact = (span.as_integer_ratio() for span in map(float, spans))
        # No span is shorter than the log's own step, or it could hold an edge only at cuts unlike training's.
        ticks = [max(grid.width * top // bottom, grid.resolution) for top, bottom in exact]
        self._ticks = np.array([0, *(min(span, 2**63 - 1) for span in ticks), 2**63 - 1])

    def cuts(self, moments: Ints) -> Ints:
        """(moments, spans + 2) cuts: at each moment, one per span back from it, and at the start of history."""
        reach = np.minimum(self._ticks, (moments - self._history.times[0])[:, None])
        return self._history.cut(moments[:, None] - reach)


def log_gap(grid: Grid, gaps: Ints) -> Floats:
    """Positive gaps in ticks, as octaves from 0 to GAP_OCTAVES."""
    # Rounding up to the log's own step keeps "just after the last edge" among the gaps that training saw.
    steps = (gaps - 1) // grid.resolution + 1
    octaves = np.log2(1 + steps * (grid.resolution / grid.width / _FINEST_GAP))
    return np.minimum(octaves, GAP_OCTAVES)


def log_count(counts: Ints) -> Floats:
    return np.log1p(counts, dtype=np.float32)
