"""Destinations that the history alone points to: the most active nodes, a source's partners, and what came next.

Each function but the first gives rows of the sources, and a node beside each.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Flags, Ints
from dtrt.history import History, Views, pack, unpack
from dtrt.history.keys import changes, distinct, ranks

_FADING, _HEAD_START = 1.25, 100.0
PARTNERS = 256
_FIRST_HOP, _SECOND_HOP = 12, 16
SECOND_HOPS = _FIRST_HOP * _SECOND_HOP
FOLLOWERS = 96
_LEADS = 24
LED = _LEADS * _SECOND_HOP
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
        return self._partners_of(*self._last_partners(_FIRST_HOP))

    def followers(self, last: int) -> tuple[Ints, Ints]:
        """The nodes with the most steps from or to its `last` few partners, as shares of those partners' edges."""
        rows, partners = self._last_partners(last)
        edges = self._history.edge_counts(partners, self._cutoff)
        rows, partners, edges = (each[edges <= _BUSY] for each in (rows, partners, edges))
        partner, other, steps = self._steps_beside(partners)
        pairs, places = distinct(pack(rows[partner], other))
        return _best(*unpack(pairs), np.bincount(places, steps / edges[partner], len(pairs)), FOLLOWERS)

    def led(self) -> tuple[Ints, Ints]:
        """The nodes that it would follow: the latest partners of those with the most steps from it or to it.

        An undirected pair is also scored the other way, with the candidate's last partners.
        """
        rows, leads, steps = self._steps_beside(self._sources.astype(np.int64))
        shares = steps / self._history.edge_counts(leads, self._cutoff)
        return self._partners_of(*_best(rows, leads, shares, _LEADS))

    def _steps_beside(self, nodes: Ints) -> tuple[Ints, Ints, NDArray[np.number]]:
        """Sorted rows of `nodes`, each with a node that has steps from it or to it, and how many."""
        keys, counts = [], []
        for sign, steps in self._history.steps:
            row, other, count = steps.beside(nodes, self._cutoff)
            keys.append(pack(row, other))
            counts.append(sign * count)
        # Whole numbers are added first, so that a step which was made and broken leaves exactly nothing.
        pairs, places = distinct(np.concatenate(keys))
        totals = np.bincount(places, np.concatenate(counts), len(pairs))
        return *unpack(pairs[totals > 0]), totals[totals > 0]

    def _partners_of(self, rows: Ints, nodes: Ints) -> tuple[Ints, Ints]:
        if not len(rows):
            return rows, nodes
        further, real = self._latest(nodes, _SECOND_HOP)
        return rows[real.nonzero()[0]], further[real]

    def _last_partners(self, count: int) -> tuple[Ints, Ints]:
        real = self._real[:, :count]
        return real.nonzero()[0], self._partners[:, :count][real].astype(np.int64)

    def _latest(self, nodes: Ints, count: int) -> tuple[Ints, Flags]:
        views = Views.of_nodes(self._history, nodes, self._cutoff)
        neighbours = views.latest(count).neighbours
        view = views.pairs[:, 0]
        return neighbours[view], np.arange(neighbours.shape[1]) < views.count[view, None]


def _best(rows: Ints, nodes: Ints, worth: NDArray[np.number], count: int) -> tuple[Ints, Ints]:
    """For sorted rows, each one's best `count` nodes."""
    best = np.lexsort((-worth, rows))[ranks(changes(rows)) < count]
    return rows[best], nodes[best]
