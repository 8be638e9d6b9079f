"""From pairs and times to named arrays, in an order that makes batches cheap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.features.affinity import PARTNERS, NodeVectors
from dtrt.features.axes import table_rows
from dtrt.features.grid import Grid
from dtrt.features.settings import FeatureSettings
from dtrt.features.steps import step_features
from dtrt.features.summaries import Summaries
from dtrt.features.windows import Windows
from dtrt.history import History, Queries, Views
from dtrt.history.keys import distinct
from dtrt.history.views import Latest


@dataclass(frozen=True)
class Plan:
    order: Ints
    """One row for each distinct query, with similar queries side by side."""
    places: Ints
    """Each row's place in that order."""


class FeatureBuilder:
    """Reads the history and never changes it, so threads may share one."""

    def __init__(
        self,
        history: History,
        grid: Grid,
        settings: FeatureSettings,
        vectors: NodeVectors | None = None,
        blank_node: Sequence[float] = (),
    ) -> None:
        """`blank_node` is the features of a node that no table has, if those are not zeros."""
        self.history, self.grid, self.settings, self.vectors = history, grid, settings, vectors
        self.blank_node = blank_node
        self._windows = Windows(grid, settings)
        self._summaries = Summaries(grid, settings)

    def on(self, history: History) -> "FeatureBuilder":
        """The same features, of another history."""
        return FeatureBuilder(history, self.grid, self.settings, self.vectors, self.blank_node)

    def queries(self, ends: Ints, times: Ints | None = None) -> Queries:
        """Pairs at their times, at one time, or with none, just after the last edge."""
        return Queries(ends, self.cutoffs(times, len(ends)))

    def cutoffs(self, times: Ints | None, count: int) -> Ints:
        """The tick before which each of `count` queries sees edges."""
        if times is None:
            return np.broadcast_to(np.int64(self.history.last_time + 1), count)
        times = self.grid.start(times) if self.settings.history == "snapshot" else times - self.grid.slack
        # Nothing is visible up to the first edge, and stopping there keeps every gap within int64.
        return np.broadcast_to(np.maximum(times, self.history.first_time), count)

    def build(self, queries: Queries, padding: int = 0, *, windows: bool = True) -> Tensors:
        """The network's inputs for some queries, with `padding` more empty slots in each window."""
        views = Views.of(self.history, queries)
        latest = self._latest(views, windows)
        bounds = self._summaries.bounds(views)
        inputs: Tensors = {"pairs": views.pairs.astype(np.int32)}
        if not self.settings.joint:
            inputs["rows"] = table_rows(views.pairs, self.history.undirected)
        inputs |= self._of_nodes(views, latest, bounds, padding, windows)
        return inputs | self._of_pairs(views, latest, bounds, queries.ends)

    def build_nodes(self, nodes: Ints, cutoff: int) -> Tensors:
        """Only the inputs that depend on one node, for distinct nodes in order."""
        views = Views.of_nodes(self.history, nodes, cutoff)
        return self._of_nodes(views, self._latest(views, True), self._summaries.bounds(views), 0, True)

    def build_pairs(self, queries: Queries) -> Tensors:
        """Only the inputs that depend on both ends."""
        sources = queries if self.history.undirected else Queries(queries.ends[:, :1], queries.cutoffs)
        views = Views.of(self.history, sources)
        latest = views.latest(self.settings.step_partners)
        return self._of_pairs(views, latest, self._summaries.bounds(views), queries.ends)

    def _latest(self, views: Views, windows: bool) -> Latest:
        for_windows = self.settings.window - 1 if windows else 0
        for_vectors = PARTNERS if self.vectors else 0
        return views.latest(max(for_windows, for_vectors, self.settings.step_partners))

    def _of_nodes(self, views: Views, latest: Latest, bounds: Ints, padding: int, windows: bool) -> Tensors:
        inputs = self._windows.build(views, latest, padding) if windows else {}
        if self.settings.summary_spans:
            inputs["node_summary"] = self._summaries.of_nodes(views, bounds)
        # A stranger must look as it will once it has a later edge. Joint models were saved with zeros for one.
        if any(self.blank_node) and "node" in self.settings.channels and not self.settings.joint:
            strangers = views.node >= self.history.node_count
            if windows:
                inputs["node"][strangers, 0] = self.blank_node
            if self.settings.summary_spans:
                inputs["node_summary"][strangers, -len(self.blank_node) :] = self.blank_node
        if self.vectors:
            inputs["affinity"] = self.vectors.build(views, latest.neighbours)
        return inputs

    def _of_pairs(self, views: Views, latest: Latest, bounds: Ints, ends: Ints) -> Tensors:
        inputs: Tensors = {}
        if self.settings.summary_spans:
            inputs["pair_summary"] = self._summaries.of_pairs(views, bounds, ends)
        if partners := self.settings.step_partners:
            ways = 1 + self.history.undirected
            source, dst = views.pairs[:, :ways].ravel(), ends[:, ::-1][:, :ways].ravel()
            inputs["steps"] = step_features(views, latest, partners, source, dst).reshape(len(ends), ways, -1)
        return inputs

    def cold(self, queries: Queries) -> Flags:
        """(pairs, 2): which ends have no edge before their cutoff."""
        if not len(queries):
            return np.zeros((0, 2), bool)
        views = Views.of(self.history, queries)
        cold: Flags = (views.count == 0).take(views.pairs)
        return cold

    def plan(self, queries: Queries, batch_size: int) -> Plan:
        """Drop repeats, then group by window length (less padding) and by tiles of sources (more shared views)."""
        views = Views.of(self.history, queries)
        src, dst = views.pairs.T
        sources, src = distinct(src)
        length_classes = (self._windows.lengths(views) - 1) // max(4, self.settings.window // 8)
        length_class = np.maximum(length_classes[sources].take(src), length_classes.take(dst))
        # A batch needs the fewest views when it has as many sources as destinations.
        destinations = np.count_nonzero(np.bincount(dst))
        tile_size = int(np.sqrt(batch_size * len(sources) * destinations / len(queries))) + 1
        tile_size = min(tile_size, len(sources))
        tile = length_class * (len(sources) // tile_size + 1) + src // tile_size
        keys, places = distinct((tile * len(views.node) + dst) * tile_size + src % tile_size)
        order = np.empty(len(keys), np.int64)
        order[places] = np.arange(len(places))
        return Plan(order, places)
