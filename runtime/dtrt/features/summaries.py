"""Counts and recency over the whole history, of each node and of the pair. They go straight to the head."""

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.features.grid import Grid
from dtrt.features.scales import GAP_OCTAVES, boundaries, log_count, log_gap
from dtrt.features.settings import FeatureSettings
from dtrt.history import Views

# These keep every column within a few units of zero, which is what a small head learns from fastest.
_COUNT_SCALE = np.float32(0.5)
_RECENCY_SCALE = 0.2
_MAX_LOG_EDGES = 16


class Summaries:
    def __init__(self, grid: Grid, settings: FeatureSettings) -> None:
        self._grid, self._settings = grid, settings

    def bounds(self, views: Views) -> Ints:
        return boundaries(views.history, views.distinct_cutoffs, self._grid, self._settings.summary_spans)

    def of_nodes(self, views: Views, bounds: Ints) -> Floats:
        """(views, width): each tally over each span, and the recency of its last entry and of the node's first."""
        tallies = views.tallies(bounds)
        count = len(views.node)
        gaps = views.cutoff - tallies.times
        if self._settings.counts_edges_since:
            recency = self._recency(gaps, views.visible - tallies.positions) * tallies.seen[:, None]
        else:
            recency = self._nearness(gaps).astype(np.float32) * _RECENCY_SCALE * tallies.seen
        parts = [(log_count(tallies.counts) * _COUNT_SCALE).reshape(-1, count), recency.reshape(-1, count)]
        if "node" in self._settings.channels and views.history.node_features.width:
            parts.append(views.history.node_features(views.node).T)
        return np.ascontiguousarray(np.concatenate(parts).T)

    def of_pairs(self, views: Views, bounds: Ints, ends: Ints) -> Floats:
        """(pairs, 2, width): the edges from each end to the other. Only the sources need be among the views."""
        history = views.history
        src, dst = ends.T.ravel(), ends.T[::-1].ravel()
        column = np.tile(views.column.take(views.pairs[:, 0]), 2)
        summary = np.zeros((len(ends), 2, len(bounds) + 6), np.float32)
        summary[(ends[:, 0] == ends[:, 1]).nonzero()[0], :, 0] = 1

        # Most candidates have never met, and their rows stay zero.
        met = history.contacts(src, dst, column, bounds)
        if len(met.rows):
            src, column = src[met.rows], column[met.rows]
            since = history.totals(src, column, bounds[:1])[0] - history.totals_at(src, met.positions[0] + 1)
            columns = np.empty((summary.shape[2] - 1, len(src)), np.float32)
            columns[0] = 1
            columns[1] = 1 / (1 + log_count(since))
            columns[2:6] = self._recency(
                bounds[0, column] - met.times, history.count_before(bounds[0])[column] - met.positions
            ).reshape(4, -1)
            columns[6:] = log_count(met.totals[:1] - met.totals[1:]) * _COUNT_SCALE
            way, pair = np.divmod(met.rows, len(ends))
            summary[pair, way, 1:] = columns.T
        return summary

    def _nearness(self, gaps: Ints) -> Floats:
        return GAP_OCTAVES - log_gap(self._grid, np.maximum(gaps, 1))

    def _recency(self, gaps: Ints, edges: Ints) -> Floats:
        """(k, 2, rows) nearness, from (k, rows) ticks and edges since. It fades to 0, which means never."""
        recency = np.empty((len(gaps), 2, gaps.shape[1]), np.float32)
        recency[:, 0] = self._nearness(gaps)
        recency[:, 1] = np.maximum(_MAX_LOG_EDGES - log_count(np.maximum(edges, 0)), 0)
        recency *= _RECENCY_SCALE
        return recency
