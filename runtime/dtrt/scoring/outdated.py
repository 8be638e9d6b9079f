"""Which nodes' states differ between two versions of a history, at a cost that follows what has changed."""

import numpy as np

from dtrt.arrays import Ints
from dtrt.features import FeatureBuilder
from dtrt.history import Edges, History
from dtrt.history.keys import distinct
from dtrt.storage.receipts import mixed


def is_same_training(one: FeatureBuilder, other: FeatureBuilder) -> bool:
    """Whether the two differ only in what they have observed. Forgetting, say, renumbers every node."""
    return (
        one.history.segments[0] is other.history.segments[0]
        and one.history.node_features.trained is other.history.node_features.trained
        and one.vectors is other.vectors
    )


def outdated(old: FeatureBuilder, new: FeatureBuilder, cutoff: int) -> Ints:
    """The nodes whose inputs at this cutoff may differ, for builders of the same training."""
    with_edges = _with_other_edges(old.history, new.history, cutoff)
    if len(with_edges) and new.settings.counts_edges_since:
        return np.arange(new.history.node_count)
    with_features = _with_other_features(old.history, new.history)
    # A window shows its neighbours' features, and under some settings their activity.
    shown = with_features
    if new.settings.occurrence in ("activity", "both"):
        shown = np.concatenate([with_features, with_edges])
    if not len(shown):
        return with_edges
    neighbours = new.history.at(new.history.positions_of(shown)).ends.ravel()
    return np.concatenate([with_edges, with_features, neighbours])


def _with_other_edges(old: History, new: History, cutoff: int) -> Ints:
    gone, come = (
        [
            segment.edges[: segment.times.searchsorted(cutoff)]
            for segment in one.segments
            if segment not in other.segments
        ]
        for one, other in ((old, new), (new, old))
    )
    edges = Edges.concatenate([old.segments[0].edges[:0], *gone, *come])
    # A merged segment holds the edges of those that it replaces, and their hashes cancel.
    columns = (*edges.ends.T, edges.times, *edges.features.view(np.int32).T)
    hashes = mixed(*(column.astype(np.uint64) for column in columns)).view(np.int64)
    hashes[: sum(map(len, gone))] *= -1
    nodes, places = distinct(edges.ends.ravel())
    sums = np.zeros(len(nodes), np.int64)
    np.add.at(sums, places, hashes.repeat(2))
    # The number of an observed node is another's once a refresh has put other processes' nodes before it.
    differing: Ints = nodes[(sums != 0) | (nodes >= len(old.node_features.trained))]
    return differing


def _with_other_features(old: History, new: History) -> Ints:
    one, other = ({id(values): nodes for nodes, values in each.node_features.updates} for each in (old, new))
    nodes = np.concatenate(
        [np.empty(0, np.int64), *((one | other)[key] for key in one.keys() ^ other.keys())]
    )
    differing: Ints = nodes[(old.node_features(nodes) != new.node_features(nodes)).any(axis=1)]
    return differing
