"""Destinations that the history alone points to: the most active nodes, a source's partners, and what came next.

Each function but the first gives rows of the sources, and a node beside each.
"""

from weakref import WeakKeyDictionary

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history import History, Views, pack, unpack
from dtrt.history.keys import changes, distinct, ranks

_FADING, _HEAD_START = 1.25, 100.0
PARTNERS = 256
_FIRST_HOP, _SECOND_HOP = 12, 16
SECOND_HOPS = _FIRST_HOP * _SECOND_HOP
FOLLOWERS = 96
_BUSY = 4096  # Edges. What follows a busier partner is mostly what is popular anyway.

_last: "WeakKeyDictionary[History, tuple[tuple[int, int], Ints]]" = WeakKeyDictionary()


def most_active(history: History, cutoff: int, recent: int) -> Ints:
    """The nodes of so many `recent` edges before a cutoff, those with more and later edges first."""
    visible = int(history.count_before(np.array([cutoff]))[0])
    if (known := _last.get(history)) and known[0] == (visible, recent):
        return known[1]
    edges = history.at(np.arange(max(visible - recent, 0), visible))
    nodes, places = distinct(edges.ends.ravel())
    weights = (np.arange(len(edges), 0, -1) + _HEAD_START) ** -_FADING
    ranked = nodes[np.argsort(-np.bincount(places, weights.repeat(2)), kind="stable")].astype(np.int64)
    _last[history] = (visible, recent), ranked
    return ranked


class Around:
    """What lies near some sources at one moment."""

    def __init__(self, history: History, sources: Ints, cutoff: int) -> None:
        self._history, self._sources, self._cutoff = history, sources, cutoff
        self._partners, self._real = self._latest(sources, PARTNERS)

    def partners(self) -> tuple[Ints, Ints]:
        """The source itself, and its latest partners."""
        rows = np.concatenate([np.arange(len(self._sources)), self._real.nonzero()[0]])
        return rows, np.concatenate([self._sources, self._partners[self._real]])

    def second_hops(self) -> tuple[Ints, Ints]:
        """The latest partners of its latest partners."""
        rows, partners = self._last_partners(_FIRST_HOP)
        if not len(rows):
            return rows, partners
        further, real = self._latest(partners, _SECOND_HOP)
        return rows[real.nonzero()[0]], further[real]

    def followers(self, last: int) -> tuple[Ints, Ints]:
        """The nodes with the most steps from or to its `last` few partners, as shares of those partners' edges."""
        rows, partners = self._last_partners(last)
        edges = self._history.edge_counts(partners, self._cutoff)
        rows, partners, edges = (each[edges <= _BUSY] for each in (rows, partners, edges))
        keys, counts = [], []
        for sign, steps in self._history.steps:
            partner, other, count = steps.beside(partners, self._cutoff)
            keys.append(pack(partner, other))
            counts.append(sign * count)
        # Whole numbers are added first, so that a step which was made and broken leaves exactly nothing.
        steps_to, places = distinct(np.concatenate(keys))
        totals = np.bincount(places, np.concatenate(counts), len(steps_to))
        partner, other = unpack(steps_to[totals > 0])
        pairs, places = distinct(pack(rows[partner], other))
        shares = np.bincount(places, totals[totals > 0] / edges[partner], len(pairs))
        row, node = unpack(pairs)
        best = np.lexsort((-shares, row))[ranks(changes(row)) < FOLLOWERS]
        return row[best], node[best]

    def _last_partners(self, count: int) -> tuple[Ints, Ints]:
        real = self._real[:, :count]
        return real.nonzero()[0], self._partners[:, :count][real].astype(np.int64)

    def _latest(self, nodes: Ints, count: int) -> tuple[Ints, Flags]:
        views = Views.of_nodes(self._history, nodes, self._cutoff)
        neighbours = views.latest(count).neighbours
        view = views.pairs[:, 0]
        return neighbours[view], np.arange(neighbours.shape[1]) < views.count[view, None]
