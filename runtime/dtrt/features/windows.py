"""Per-slot inputs. Slot 0 of a view's window is the node itself; the rest are its latest neighbours."""

import numpy as np

from dtrt.arrays import Flags, Floats, Ints, Tensors
from dtrt.features.axes import INPUTS
from dtrt.features.grid import Grid
from dtrt.features.scales import GAP_OCTAVES, boundaries, log_count, log_gap, span_ticks
from dtrt.features.settings import FeatureSettings
from dtrt.history import Views
from dtrt.history.entries import side_of
from dtrt.history.views import Latest, distinct_views

_STEPS_PER_OCTAVE = 8
_SIGNS = np.array([1, -1], np.float32)


def position_count(settings: FeatureSettings) -> int:
    """How many values `positions` can take."""
    return (settings.ages[-1] if settings.position == "age" else GAP_OCTAVES * _STEPS_PER_OCTAVE) + 2


def column_count(settings: FeatureSettings) -> int:
    """How many values `columns` can take: the node itself, one per age column, and the pooled oldest."""
    return len(settings.ages) + 2


class Windows:
    def __init__(self, grid: Grid, settings: FeatureSettings) -> None:
        self._grid, self._settings = grid, settings
        self._ages = np.array(settings.ages)

    def lengths(self, views: Views) -> Ints:
        return np.minimum(views.count + 1, self._settings.window)

    def build(self, views: Views, latest: Latest, padding: int = 0) -> Tensors:
        """Arrays shaped (views, slots, ...), zero in the slots past each window's end."""
        history, settings, channels = views.history, self._settings, self._settings.channels
        lengths = self.lengths(views)[:, None]
        slots = np.arange(lengths.max() + padding)
        present = slots < lengths
        linked = present.copy()
        linked[:, 0] = False

        width = latest.times.shape[1]
        back = slots - 1 if settings.newest_first else lengths - slots - 1
        picks = np.arange(0, latest.times.size, width)[:, None] + np.minimum(np.maximum(back, 0), width - 1)
        neighbours = np.where(linked, latest.neighbours.take(picks), INPUTS["neighbours"].padding)
        neighbours[:, 0] = views.node
        gaps = np.where(linked, views.cutoff[:, None] - latest.times.take(picks), 1)

        inputs: Tensors = {"present": present.astype(np.float32)}
        if "node" in channels and history.node_features.width:
            inputs["node"] = history.node_features(neighbours)
        if "edge" in channels and (edge := self._edge(views, latest, picks, linked)):
            inputs["edge"] = edge[0] if len(edge) == 1 else np.concatenate(edge, axis=2)
        if "position" in channels:
            inputs["positions"] = (self._positions(gaps) * linked).astype(np.int32, copy=False)
        if "occurrence" in channels and settings.occurrence == "window":
            inputs["occurrence"] = self._within_window(neighbours, gaps, linked)
        elif "occurrence" in channels:
            inputs["occurrence"] = self._occurrence(views, neighbours, present)
        if "intersect" in channels:
            inputs["neighbours"] = neighbours
            if settings.intersect != "sum":
                inputs["columns"] = ((self._ages.searchsorted(self._age(gaps)) + 1) * linked).astype(np.int32)
        return inputs

    def _age(self, gaps: Ints) -> Ints:
        """Snapshots ago: the one just before the cutoff has age 1."""
        return (gaps - 1) // self._grid.width + 1

    def _positions(self, gaps: Ints) -> Ints:
        if self._settings.position == "age":
            return self._age(gaps).clip(max=self._settings.ages[-1] + 1)
        return (log_gap(self._grid, gaps) * _STEPS_PER_OCTAVE).astype(np.int32) + 1

    def _edge(self, views: Views, latest: Latest, picks: Ints, linked: Flags) -> list[Floats]:
        parts: list[Floats] = []
        if self._settings.direction and not views.history.undirected:
            parts.append((_SIGNS.take(side_of(latest.entries.take(picks))) * linked)[:, :, None])
        if width := views.history.feature_width:
            parts.append(latest.features.reshape(-1, width).take(picks, axis=0) * linked[:, :, None])
        return parts

    def _within_window(self, neighbours: Ints, gaps: Ints, linked: Flags) -> Floats:
        """(views, slots, ages) log1p of the window's own edges with each slot's node. It needs no search."""
        # With the views last, each operation runs along a long axis.
        nodes = neighbours.T.copy()
        counted = (gaps.T.copy() <= span_ticks(self._grid, self._settings.ages)[1:, None]) & linked.T.copy()
        if not self._settings.cumulative:
            counted[1:] &= ~counted[:-1]
        same = nodes[:, None] == nodes
        counts = np.einsum("ijv,ajv->iav", same.view(np.int8), counted.view(np.int8), dtype=np.int16)
        return np.ascontiguousarray(log_count(counts).transpose(2, 0, 1))

    def _occurrence(self, views: Views, neighbours: Ints, present: Flags) -> Floats:
        history = views.history
        kind = self._settings.occurrence
        bounds = boundaries(views.history, views.distinct_cutoffs, self._grid, self._settings.ages)
        slots = present.ravel().nonzero()[0]
        view = slots // present.shape[1]
        node = neighbours.take(slots)
        parts = []
        if kind != "pair":
            # Windows share many neighbours, and each is counted once.
            column, nodes, rows = distinct_views(
                views.column[view] if len(views.distinct_cutoffs) > 1 else None, node
            )
            parts.append(self._columns(history.totals(nodes, column, bounds), rows, slots, present))
        if kind != "activity":
            own = views.node[view]
            totals = np.zeros((len(bounds), len(slots)), np.int64)
            met = history.contacts(own, node, views.column[view], bounds)
            totals[:, met.rows] = met.totals
            if not history.undirected:
                met = history.contacts(node, own, views.column[view], bounds)
                totals[:, met.rows] += met.totals * (own != node)[met.rows]  # A self-loop counts once.
            parts.append(self._columns(totals, np.arange(len(slots)), slots, present))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _columns(self, totals: Ints, rows: Ints, slots: Ints, present: Flags) -> Floats:
        """(views, slots, ages) log1p of the entries in each age column. Real `slots` have these `rows` of totals."""
        table = np.zeros((totals.shape[1] + 1, len(totals) - 1), np.float32)
        table[:-1] = log_count((totals[:1] if self._settings.cumulative else totals[:-1]) - totals[1:]).T
        every = np.full(present.shape, len(table) - 1)
        every.put(slots, rows)
        columns: Floats = table.take(every, axis=0)
        return columns
