"""From pairs and times to named arrays, in an order that makes batches cheap."""

from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.features.affinity import PARTNERS, NodeVectors
from dtrt.features.summaries import Summaries
from dtrt.features.windows import Windows
from dtrt.grid import Grid
from dtrt.history import History, Views
from dtrt.history.keys import distinct
from dtrt.settings import FeatureSettings


@dataclass(frozen=True)
class Plan:
    order: Ints
    """One row for each distinct query, with similar queries side by side."""
    places: Ints
    """Each row's place in that order."""


class FeatureBuilder:
    """Reads the history and never changes it, so threads may share one."""

    def __init__(
        self, history: History, grid: Grid, settings: FeatureSettings, vectors: NodeVectors | None = None
    ) -> None:
        self.history, self.grid, self.settings, self.vectors = history, grid, settings, vectors
        self._windows = Windows(grid, settings)
        self._summaries = Summaries(grid, settings) if settings.summary_spans else None

    def on(self, history: History) -> "FeatureBuilder":
        """The same features, of another history."""
        return FeatureBuilder(history, self.grid, self.settings, self.vectors)

    def moments(self, times: Ints | None, count: int) -> Ints:
        """The moment before which each of `count` queries sees edges, and from which ages count back."""
        if times is None:
            return np.full(count, self.history.last_time + 1)
        times = self.grid.start(times) if self.settings.history == "snapshot" else times - self.grid.slack
        # Nothing is visible up to the first edge, and stopping there keeps every gap within int64.
        return np.broadcast_to(np.maximum(times, self.history.first_time), count)

    def build(self, ends: Ints, now: Ints, padding: int = 0, *, windows: bool = True) -> Tensors:
        """The network's inputs for (pairs, 2) node indices at (pairs,) moments, with spare empty slots if asked."""
        views = Views.of(self.history, ends, now)
        latest = views.latest(max((self.settings.window - 1) * windows, PARTNERS * bool(self.vectors)))
        inputs: Tensors = {"pairs": views.pairs.astype(np.int32)}
        if windows:
            inputs |= self._windows.build(views, latest, padding)
        if self._summaries:
            inputs |= self._summaries.build(views)
        if self.vectors:
            inputs["affinity"] = self.vectors.build(views, latest.neighbours)
        return inputs

    def cold(self, ends: Ints, now: Ints) -> Flags:
        """(pairs, 2): which ends have no edge before the moment."""
        if not len(ends):
            return np.zeros((0, 2), bool)
        views = Views.of(self.history, ends, now)
        cold: Flags = (views.count == 0).take(views.pairs)
        return cold

    def plan(self, ends: Ints, now: Ints, batch_pairs: int) -> Plan:
        """Drop repeats, then group by window length (less padding) and by tiles of sources (more shared views)."""
        views = Views.of(self.history, ends, now)
        src, dst = views.pairs.T
        lengths = (self._windows.lengths(views) - 1) // max(4, self.settings.window // 8)
        count = len(views.node)
        # A batch needs the fewest views when it has as many sources as destinations.
        sources, src = distinct(src)
        side = int(np.sqrt(batch_pairs * len(sources) * np.count_nonzero(np.bincount(dst)) / len(ends))) + 1
        side = min(side, len(sources))
        tile = (
            np.maximum(lengths[sources].take(src), lengths.take(dst)) * (len(sources) // side + 1)
            + src // side
        )
        keys, places = distinct((tile * count + dst) * side + src % side)
        order = np.empty(len(keys), np.int64)
        order[places] = np.arange(len(places))
        return Plan(order, places)
