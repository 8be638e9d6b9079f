"""Counts and recency over the whole history, of each node and of the pair. They go straight to the head."""

import numpy as np

from dtrt.arrays import Floats, Ints, Tensors
from dtrt.features.views import GAP_OCTAVES, Lookback, Views, log_count, log_gap
from dtrt.features.windows import node_features
from dtrt.grid import Grid
from dtrt.history import History
from dtrt.settings import FeatureSettings

# These keep every column within a few units of zero, which is what a small head learns from fastest.
_COUNT_SCALE = np.float32(0.5)
_RECENCY_SCALE = 0.2
_MAX_LOG_EDGES = 16


class Summaries:
    def __init__(self, history: History, grid: Grid, settings: FeatureSettings) -> None:
        self._history, self._grid = history, grid
        self._lookback = Lookback(history, grid, settings.summary_spans)
        self._with_features = "node" in settings.channels and history.node_features.shape[1] > 0

    def build(self, views: Views) -> Tensors:
        cuts = self._lookback.cuts(views.moments)
        return {"node_summary": self._nodes(views, cuts), "pair_summary": self._pairs(views, cuts)}

    def _nodes(self, views: Views, cuts: Ints) -> Floats:
        """(views, width): each tally over each span, and the recency of its last entry and of the node's first."""
        history, runs = self._history, self._history.by_node
        totals = history.tallies.take(runs.stop(views.node[:, None], cuts[views.moment]), axis=1)
        counts = totals[:, :, :1] - totals[:, :, 1:]
        lasts = [
            tally.searchsorted(total[:, 0]) - 1 for tally, total in zip(history.tallies, totals, strict=True)
        ]
        places = np.stack([*lasts, views.start], axis=1)
        seen = (places >= views.start[:, None]) & (places < views.stop[:, None])
        recency = self._recency(runs.entries(places) >> 1, views.now, views.cut) * seen[:, :, None]
        parts = [*(log_count(counts) * _COUNT_SCALE), recency.reshape(len(seen), -1)]
        if self._with_features:
            parts.append(node_features(history, views.node))
        return np.concatenate(parts, axis=1)

    def _pairs(self, views: Views, cuts: Ints) -> Floats:
        """(pairs, 2, width): the edges from each end to the other."""
        history, runs = self._history, self._history.by_pair
        ends = views.node[views.pairs]
        groups = history.find_pairs(ends, ends[:, ::-1]).ravel()
        spans = cuts.shape[1] - 1
        summary = np.zeros((len(groups), spans + 7), np.float32)
        summary[:, 0] = (ends[:, 0] == ends[:, 1]).repeat(2)

        # Most candidates have never met, and their rows stay zero.
        rows = np.flatnonzero(groups < len(history.pairs))
        if len(rows):
            view = views.pairs.ravel()[rows]
            stops = runs.stop(groups[rows, None], cuts[views.moment[view]])
            met = stops[:, 0] > stops[:, -1]
            rows, view, stops = rows[met], view[met], stops[met]
            last_and_first = runs.entries(np.stack([stops[:, 0] - 1, stops[:, -1]], axis=1)) >> 1
            since = views.stop[view] - history.by_node.stop(views.node[view], last_and_first[:, 0] + 1)
            summary[rows, 1] = 1
            summary[rows, 2] = 1 / (1 + log_count(since))
            summary[rows, 3:7] = self._recency(last_and_first, views.now[view], views.cut[view]).reshape(
                -1, 4
            )
            summary[rows, 7:] = log_count(stops[:, :1] - stops[:, 1:]) * _COUNT_SCALE
        return summary.reshape(len(ends), 2, -1)

    def _recency(self, positions: Ints, now: Ints, cut: Ints) -> Floats:
        """(rows, k, 2) nearness of (rows, k) edges, in time and in edges since. It fades to 0, which means never."""
        gaps = np.maximum(now[:, None] - self._history.times.take(positions), 1)
        recency = np.empty((*positions.shape, 2), np.float32)
        recency[..., 0] = GAP_OCTAVES - log_gap(self._grid, gaps)
        recency[..., 1] = np.maximum(_MAX_LOG_EDGES - log_count(np.maximum(cut[:, None] - positions, 0)), 0)
        recency *= _RECENCY_SCALE
        return recency
