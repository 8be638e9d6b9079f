"""Node ids, which are text, and their indices."""

import copy
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history.keys import distinct

Unknown = dict[tuple[bool, str], int]
"""By whether it is an item and by its id, the index that an unknown node was given."""


class Nodes:
    """The ids that a model knows. In a bipartite graph, sources and items have separate ids.

    `extended` appends to the same list and tables, so each version heeds only its own first `len(self)` ids.
    """

    def __init__(self, ids: list[str], is_item: Flags | None = None) -> None:
        self.ids = ids
        self.bipartite = is_item is not None
        self._count = len(ids)
        self._sides = bytearray(len(ids) if is_item is None else is_item.tobytes())
        # Each of these has a table for sources and one for destinations, which are the same unless it is bipartite.
        cache_size = 8 * len(ids) + 2**16
        if is_item is None:
            self._index = (dict(zip(ids, range(len(ids)), strict=True)),) * 2
            self._by_integer = (np.zeros(cache_size, np.int32),) * 2
        else:
            sources, items = ({ids[i]: i for i in np.flatnonzero(on).tolist()} for on in (~is_item, is_item))
            self._index = (sources, items)
            self._by_integer = (np.zeros(cache_size, np.int32), np.zeros(cache_size, np.int32))

    def __len__(self) -> int:
        return self._count

    @property
    def destinations(self) -> int:
        """How many nodes can be a destination."""
        return self._sides.count(1, 0, len(self)) if self.bipartite else len(self)

    def is_item(self, start: int = 0, stop: int | None = None) -> Flags:
        return np.frombuffer(self._sides[start : len(self) if stop is None else stop], bool)

    def names(self, nodes: Ints) -> list[str]:
        return list(map(self.ids.__getitem__, nodes.tolist()))

    def names_with(self, strangers: list[str], nodes: Ints) -> list[str]:
        """`names`, where the indices past the last node stand for these strangers."""
        known, count = self.ids, len(self)
        return [known[node] if node < count else strangers[node - count] for node in nodes.tolist()]

    def only(self, nodes: Ints) -> "Nodes":
        """These nodes, numbered anew from 0."""
        return Nodes(self.names(nodes), self.is_item()[nodes] if self.bipartite else None)

    def sample(self) -> list[str]:
        """Up to 200 ids, evenly spread, to show what they look like."""
        return self.ids[: len(self) : len(self) // 200 + 1]

    def first(self, count: int) -> "Nodes":
        fewer = copy.copy(self)
        fewer._count = count
        return fewer

    def extended(self, ids: list[str], is_item: Flags) -> "Nodes":
        """These nodes and some new ones."""
        start = len(self)
        sides = bytearray(is_item.tobytes())
        there = min(len(self.ids) - start, len(ids))
        shared = slice(start, start + there)
        if self.ids[shared] != ids[:there] or self._sides[shared] != sides[:there]:
            # Another version has appended other nodes, so this one needs tables of its own.
            every = np.concatenate([self.is_item(), is_item]) if self.bipartite else None
            return Nodes(self.ids[:start] + ids, every)
        self.ids += ids[there:]
        self._sides += sides[there:]
        for at in range(len(ids)):  # All, in case an earlier try was interrupted here.
            self._index[sides[at]][ids[at]] = start + at
        return self.first(start + len(ids))

    def knows(self, text: str) -> bool:
        """Whether either side has a node with this id."""
        return any(index.get(text, len(self)) < len(self) for index in self._index)

    def indices(self, texts: Iterable[Any], side: int) -> Ints:
        """Indices of ids that are already text, as sources (0) or destinations (1); -1 if unknown."""
        found = np.fromiter(map(self._index[side].get, texts, repeat(-1)), np.int64)
        if len(self.ids) > len(self):
            found[found >= len(self)] = -1
        return found

    def number(self, texts: list[str], side: int, unknown: Unknown) -> Ints:
        """Like `indices`, but unknown ids get indices from `len(self)` up, which are noted in `unknown`."""
        found = self.indices(texts, side)
        if len(missed := (found < 0).nonzero()[0]):
            item = side == 1 and self.bipartite
            start = len(self)
            found[missed] = [
                unknown.setdefault((item, texts[at]), start + len(unknown)) for at in missed.tolist()
            ]
        return found

    def number_integers(self, integers: Ints, side: int, unknown: Unknown) -> Ints:
        """`number` for ids that are the digits of these integers.

        Making and hashing each one's text adds a tenth to the time to score on a large graph. So small integers are
        cached, each as its index plus one.
        """
        cache = self._by_integer[side]
        if integers.min() < 0 or integers.max() >= len(cache):
            return self._number_digits(*np.unique(integers, return_inverse=True), side, unknown)
        integers = integers.astype(np.int64, copy=False)
        found: Ints = cache.take(integers).astype(np.int64) - 1
        missed = ((found < 0) | (found >= len(self))).nonzero()[0]
        if len(missed):
            found[missed] = self._number_digits(*distinct(integers[missed]), side, unknown)
            known = missed[found[missed] < len(self)]
            cache[integers[known]] = found[known] + 1
        return found

    def _number_digits(self, integers: Ints, places: Ints, side: int, unknown: Unknown) -> Ints:
        return self.number(list(map(str, integers.tolist())), side, unknown).take(places)
