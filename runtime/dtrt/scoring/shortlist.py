"""The destinations that are worth the network's time: a source's partners, theirs, and the most active nodes.

It uses no weights and keeps nothing that an observation could outdate.
"""

from weakref import WeakKeyDictionary

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history import History, Views
from dtrt.history.keys import distinct

_RECENT_EDGES = 2**17
_FADING, _HEAD_START = 1.25, 100.0
_LATEST_ENTRIES = 256
_FIRST_HOP, _SECOND_HOP = 12, 16
NEAR = 1 + _LATEST_ENTRIES + _FIRST_HOP * _SECOND_HOP
"""The most nodes that `near` gives for one source."""

_last: "WeakKeyDictionary[History, tuple[int, Ints]]" = WeakKeyDictionary()


def most_active(history: History, cutoff: int) -> Ints:
    """The nodes of the latest edges before a cutoff, those with more and later edges first."""
    if (known := _last.get(history)) and known[0] == cutoff:
        return known[1]
    visible = history.count_before(np.array([cutoff]))
    edges = history.at(np.arange(max(visible[0] - _RECENT_EDGES, 0), visible[0]))
    nodes, places = distinct(edges.ends.ravel())
    weights = (np.arange(len(edges), 0, -1) + _HEAD_START) ** -_FADING
    ranked = nodes[np.argsort(-np.bincount(places, weights.repeat(2)), kind="stable")].astype(np.int64)
    _last[history] = cutoff, ranked
    return ranked


def near(history: History, sources: Ints, cutoff: int) -> tuple[Ints, Ints]:
    """Rows of the sources, and beside each the source itself or a node within two recent steps of it."""
    partners, real = _latest(history, sources, cutoff, _LATEST_ENTRIES)
    further, linked = _latest(history, partners[:, :_FIRST_HOP].ravel(), cutoff, _SECOND_HOP)
    linked &= real[:, :_FIRST_HOP].reshape(-1, 1)
    nodes = np.concatenate([sources[:, None], partners, further.reshape(len(sources), -1)], axis=1)
    kept = np.concatenate([np.ones((len(sources), 1), bool), real, linked.reshape(len(sources), -1)], axis=1)
    return kept.nonzero()[0], nodes[kept]


def _latest(history: History, nodes: Ints, cutoff: int, count: int) -> tuple[Ints, Flags]:
    views = Views.of_nodes(history, nodes, cutoff)
    neighbours = views.latest(count).neighbours
    view = views.pairs[:, 0]
    return neighbours[view], np.arange(neighbours.shape[1]) < views.count[view, None]
