"""Per-slot inputs. Slot 0 of a view's window is the node itself; the rest are its latest neighbours."""

import numpy as np

from dtrt.arrays import Flags, Floats, Ints, Tensors
from dtrt.features.views import GAP_OCTAVES, Lookback, Views, log_count, log_gap
from dtrt.grid import Grid
from dtrt.history import History, Runs, pack, unpack
from dtrt.settings import FeatureSettings

_STEPS_PER_OCTAVE = 8


def position_count(settings: FeatureSettings) -> int:
    """How many values `positions` can take."""
    return (settings.ages[-1] if settings.position == "age" else GAP_OCTAVES * _STEPS_PER_OCTAVE) + 2


def column_count(settings: FeatureSettings) -> int:
    """How many values `columns` can take: the node itself, one per age column, and the pooled oldest."""
    return len(settings.ages) + 2


class Windows:
    def __init__(self, history: History, grid: Grid, settings: FeatureSettings) -> None:
        self._history, self._grid, self._settings = history, grid, settings
        self._ages = np.array(settings.ages)
        self._lookback = Lookback(history, grid, settings.ages)

    def lengths(self, views: Views) -> Ints:
        return np.minimum(views.stop - views.start + 1, self._settings.window)

    def build(self, views: Views, padding: int = 0) -> Tensors:
        """Arrays shaped (views, slots, ...), zero in the slots past each window's end."""
        history, settings, channels = self._history, self._settings, self._settings.channels
        lengths = self.lengths(views)[:, None]
        slots = np.arange(lengths.max() + padding)
        present = slots < lengths
        linked = present & (slots > 0)

        back = slots if settings.newest_first else lengths - slots
        entries = history.by_node.entries(views.stop[:, None] - back)
        neighbours = np.where(linked, history.ends.take(entries ^ 1), -1)
        neighbours[:, 0] = views.node
        gaps = np.where(linked, views.now[:, None] - history.times.take(entries >> 1), 1)

        inputs: Tensors = {"present": present.astype(np.float32)}
        if "node" in channels and history.node_features.shape[1]:
            inputs["node"] = node_features(history, neighbours)
        if "edge" in channels and (edge := self._edge(entries, linked)):
            inputs["edge"] = edge[0] if len(edge) == 1 else np.concatenate(edge, axis=2)
        if "position" in channels:
            inputs["positions"] = (self._positions(gaps) * linked).astype(np.int32)
        if "occurrence" in channels:
            inputs["occurrence"] = self._occurrence(views, neighbours, present)
        if "intersect" in channels:
            inputs["neighbours"] = neighbours
            if settings.intersect != "sum":
                inputs["columns"] = ((self._ages.searchsorted(self._age(gaps)) + 1) * linked).astype(np.int32)
        return inputs

    def _age(self, gaps: Ints) -> Ints:
        """Snapshots ago: the one just before the moment has age 1."""
        return (gaps - 1) // self._grid.width + 1

    def _positions(self, gaps: Ints) -> Ints:
        if self._settings.position == "age":
            return self._age(gaps).clip(max=self._settings.ages[-1] + 1)
        return (log_gap(self._grid, gaps) * _STEPS_PER_OCTAVE).astype(np.int32) + 1

    def _edge(self, entries: Ints, linked: Flags) -> list[Floats]:
        parts = []
        if self._settings.direction and not self._history.undirected:
            parts.append(((1 - 2 * (entries & 1)) * linked).astype(np.float32)[:, :, None])
        if self._history.edge_features.shape[1]:
            parts.append(self._history.edge_features.take(entries >> 1, axis=0) * linked[:, :, None])
        return parts

    def _occurrence(self, views: Views, neighbours: Ints, present: Flags) -> Floats:
        history, kind = self._history, self._settings.occurrence
        cuts = self._lookback.cuts(views.moments)
        parts = []
        if kind != "pair":
            groups = np.where(present, neighbours, len(history.node_features))
            parts.append(self._columns(history.by_node, groups[None], views.moment, cuts))
        if kind != "activity":
            ends = np.stack(np.broadcast_arrays(views.node[:, None], neighbours))
            groups = np.where(present, history.find_pairs(ends, ends[::-1]), len(history.pairs))
            # The second direction would count a self-loop, or any undirected edge, again.
            groups[1, groups[0] == groups[1]] = len(history.pairs)
            parts.append(self._columns(history.by_pair, groups, views.moment, cuts))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _columns(self, runs: Runs, groups: Ints, moment: Ints, cuts: Ints) -> Floats:
        """log1p of the entries in each age column, summed over axis 0 of (n, views, slots) groups."""
        keys, rows = np.unique(pack(groups, moment[:, None]), return_inverse=True)
        group, moment = unpack(keys)
        # A cut at the start of history needs no search, and with one column per age most are.
        live = max(np.count_nonzero(cuts[-1]), 1)
        stops = np.empty((len(keys), cuts.shape[1]), np.int64)
        stops[:, :live] = runs.stop(group[:, None], cuts[moment, :live])
        stops[:, live:] = runs.start(group)[:, None]
        counts = (stops[:, :1] if self._settings.cumulative else stops[:, :-1]) - stops[:, 1:]
        columns: Floats = (
            log_count(counts).take(rows[0], axis=0) if len(rows) == 1 else log_count(counts[rows].sum(axis=0))
        )
        return columns


def node_features(history: History, nodes: Ints) -> Floats:
    """The features of each node; zeros for padding and for nodes that the model has never heard of."""
    known = (nodes >= 0) & (nodes < len(history.node_features))
    features: Floats = history.node_features.take(nodes, axis=0, mode="clip") * known[..., None]
    return features
