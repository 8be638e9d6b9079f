"""An index of entries by group, where a group is a node or a pair."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Ints
from dtrt.history.entries import entry_at, position_of
from dtrt.history.keys import changes, is_large_search, low_half, pack, search


@dataclass(frozen=True)
class Runs:
    """Each group's entries lie side by side, oldest first. A *place* is an index into them all."""

    keys: Ints
    """pack(group, entry), sorted."""
    starts: Ints
    """Where each group begins, and then the total."""

    @classmethod
    def build(cls, groups: Ints, entries: Ints, count: int) -> Self:
        keys = pack(groups, entries)
        keys.sort()
        starts = np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(groups, minlength=count), out=starts[1:])
        return cls(keys, starts)

    @classmethod
    def by_key(cls, keys: Ints, entries: Ints) -> tuple[Ints, Self]:
        """The distinct keys, sorted, and the entries with a group for each. It sorts `keys` in place."""
        entries = entries[keys.argsort()]
        keys.sort()
        fresh = changes(keys)
        keys = keys[fresh]
        starts = np.concatenate([fresh.nonzero()[0], [len(fresh)]])
        packed = pack(fresh.cumsum(dtype=np.int32) - 1, entries)
        packed.sort()
        return keys, cls(packed, starts)

    def start(self, groups: Ints) -> Ints:
        # Clipping gives a group that was never indexed an empty run at the end.
        return self.starts.take(groups, mode="clip")

    def stop(self, groups: Ints, visible: Ints) -> Ints:
        """Where each group's run ends when only the first `visible` edges count."""
        wanted = pack(groups, entry_at(visible))
        if not is_large_search(self.keys, wanted):
            return self.keys.searchsorted(wanted)
        groups = wanted.ravel() >> 32
        stops = search(self.keys, self.start(groups), self.start(groups + 1), wanted.reshape(1, -1))
        return stops.reshape(wanted.shape)

    def stops(self, groups: Ints, column: Ints, visible: Ints, edges: int) -> Ints:
        """`stop` of n groups, (k, n). Each reads one `column` of `visible`.

        That is (k, cutoffs), falls down each column, and rises along each row. `edges` is how many are indexed.
        """
        start, end = self.start(groups), self.start(groups + 1)
        # A row that sees every edge or none needs no search, and most rows do.
        sees_all = np.count_nonzero(visible[:, 0] == edges)
        sees_any = np.count_nonzero(visible[:, -1])
        stops = np.empty((len(visible), len(groups)), np.int64)
        stops[:sees_all] = end
        stops[sees_any:] = start
        if sees_all < sees_any:
            between = visible[sees_all:sees_any]
            if visible.shape[1] > 1:
                between = between.take(column, axis=1)
            stops[sees_all:sees_any] = search(self.keys, start, end, pack(groups, entry_at(between)))
        return stops

    def entries(self, places: Ints) -> Ints:
        """The entry at each place. Places outside the index give arbitrary ones, for the caller to mask."""
        return low_half(self.keys.take(places, mode="clip"))

    def positions(self, places: Ints) -> Ints:
        """The position of the edge at each place."""
        return position_of(self.entries(places))
