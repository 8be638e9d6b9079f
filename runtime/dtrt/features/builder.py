"""From pairs and times to named arrays, in an order that makes batches cheap."""

from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.features.affinity import PARTNERS, NodeVectors
from dtrt.features.grid import Grid
from dtrt.features.settings import FeatureSettings
from dtrt.features.summaries import Summaries
from dtrt.features.windows import Windows
from dtrt.history import History, Queries, Views
from dtrt.history.keys import distinct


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

    def queries(self, ends: Ints, times: Ints | None = None) -> Queries:
        """Pairs at their times, at one time, or with none, just after the last edge."""
        return Queries(ends, self.cutoffs(times, len(ends)))

    def cutoffs(self, times: Ints | None, count: int) -> Ints:
        """The tick before which each of `count` queries sees edges."""
        if times is None:
            return np.full(count, self.history.last_time + 1)
        times = self.grid.start(times) if self.settings.history == "snapshot" else times - self.grid.slack
        # Nothing is visible up to the first edge, and stopping there keeps every gap within int64.
        return np.broadcast_to(np.maximum(times, self.history.first_time), count)

    def build(self, queries: Queries, padding: int = 0, *, windows: bool = True) -> Tensors:
        """The network's inputs for some queries, with `padding` more empty slots in each window."""
        views = Views.of(self.history, queries)
        for_windows = self.settings.window - 1 if windows else 0
        for_vectors = PARTNERS if self.vectors else 0
        latest = views.latest(max(for_windows, for_vectors))
        inputs: Tensors = {"pairs": views.pairs.astype(np.int32)}
        if windows:
            inputs |= self._windows.build(views, latest, padding)
        if self._summaries:
            inputs |= self._summaries.build(views)
        if self.vectors:
            inputs["affinity"] = self.vectors.build(views, latest.neighbours)
        return inputs

    def cold(self, queries: Queries) -> Flags:
        """(pairs, 2): which ends have no edge before their cutoff."""
        if not len(queries):
            return np.zeros((0, 2), bool)
        views = Views.of(self.history, queries)
        cold: Flags = (views.count == 0).take(views.pairs)
        return cold

    def plan(self, queries: Queries, batch_pairs: int) -> Plan:
        """Drop repeats, then group by window length (less padding) and by tiles of sources (more shared views)."""
        views = Views.of(self.history, queries)
        src, dst = views.pairs.T
        sources, src = distinct(src)
        length_classes = (self._windows.lengths(views) - 1) // max(4, self.settings.window // 8)
        length_class = np.maximum(length_classes[sources].take(src), length_classes.take(dst))
        # A batch needs the fewest views when it has as many sources as destinations.
        destinations = np.count_nonzero(np.bincount(dst))
        tile_size = int(np.sqrt(batch_pairs * len(sources) * destinations / len(queries))) + 1
        tile_size = min(tile_size, len(sources))
        tile = length_class * (len(sources) // tile_size + 1) + src // tile_size
        keys, places = distinct((tile * len(views.node) + dst) * tile_size + src % tile_size)
        order = np.empty(len(keys), np.int64)
        order[places] = np.arange(len(places))
        return Plan(order, places)
