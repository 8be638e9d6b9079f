"""An index of which partner follows which.

When a node's edge with p is followed by its own edge to v, that is a *step* from p to v. The step has the time of
the later edge. Its *pace* is the number of binary digits in the ticks between the two.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.history.bloom import BloomFilter
from dtrt.history.entries import SOURCE, entry_at, opposite, position_of, side_of
from dtrt.history.keys import locate, low_half, pack, ranges, search, unpack
from dtrt.history.runs import Runs
from dtrt.history.segment import Segment

_PACES = 65


def pace_of(gaps: Ints) -> Ints:
    paces: Ints = np.frexp(gaps.astype(np.float64))[1].astype(np.int8)
    return paces


def can_step(entries: Ints, undirected: bool) -> Flags:
    """Which entries are a node's own doing. An edge that arrives may begin a step, but not end one."""
    own: Flags = (side_of(entries) == SOURCE) | undirected
    return own


class StepList(NamedTuple):
    earlier: Ints
    later: Ints
    times: Ints
    gaps: Ints


@dataclass(frozen=True, eq=False)
class Steps:
    times: Ints
    """Sorted. Each entry of `runs` has a position among these."""
    pairs: Ints
    """pack(p, v) of each group in `runs`, sorted."""
    runs: Runs
    paced: Ints
    """Each group's steps once more, by pace and then by time, as `_paced_keys` numbers them."""

    @classmethod
    def within(cls, segment: Segment) -> Self:
        """The steps of a segment that lies on no other."""
        entries = segment.by_node.keys.astype(np.int32)  # The low half of each key.
        ends_step = can_step(entries, segment.undirected)
        starts = segment.by_node.starts
        ends_step[starts[starts < len(entries)]] = False  # Nothing comes before a node's first entry.
        earlier, later = entries[:-1][ends_step[1:]], entries[ends_step]
        del entries
        paces = pace_of(segment.times[position_of(later)] - segment.times[position_of(earlier)])
        keys = pack(segment.ends.take(opposite(earlier)), segment.ends.take(opposite(later)))
        return cls._index(segment.times, keys, later, paces)

    @classmethod
    def of(cls, steps: StepList) -> Self:
        order = steps.times.argsort()
        keys = pack(steps.earlier, steps.later)[order]
        entries = entry_at(np.arange(len(order)))
        return cls._index(steps.times[order], keys, entries, pace_of(steps.gaps[order]))

    @classmethod
    def _index(cls, times: Ints, keys: Ints, entries: Ints, paces: Ints) -> Self:
        pace_by_entry = np.zeros(2 * len(times), np.int8)
        pace_by_entry[entries] = paces
        keys, runs = Runs.by_key(keys, entries)
        groups = runs.keys >> 32
        paces = pace_by_entry[low_half(runs.keys)]
        paced = _paced_keys(runs.starts[groups], runs.starts[groups + 1], paces, np.arange(len(groups)))
        paced.sort()
        return cls(times, keys, Runs(runs.keys, runs.starts.astype(np.int32)), paced)

    @cached_property
    def filter(self) -> BloomFilter:
        """Passes the pairs that may have a step one way or the other."""
        return BloomFilter(self.pairs, either_way=True)

    def find(self, earlier: Ints, later: Ints) -> tuple[Ints, Ints]:
        """Which of these steps were ever taken, and their groups."""
        groups = locate(self.pairs, pack(earlier, later))
        rows = (groups < len(self.pairs)).nonzero()[0]
        return rows, groups[rows]

    def count(self, groups: Ints, column: Ints, cutoffs: Ints) -> Ints:
        """Each group's steps before its `column` of the sorted cutoffs."""
        stops = self.runs.stops(groups, column, self.times.searchsorted(cutoffs[None]), len(self.times))
        counts: Ints = stops[0] - self.runs.start(groups)
        return counts

    def count_at_pace(self, groups: Ints, counts: Ints, paces: Ints) -> Ints:
        """How many of each group's first `counts` steps have this pace."""
        start, stop = (self.runs.start(each).astype(np.int64) for each in (groups, groups + 1))
        wanted = _paced_keys(start, stop, paces, np.array([start, start + counts]))
        low, high = search(self.paced, start, stop, wanted)
        between: Ints = high - low
        return between

    def beside(self, nodes: Ints, cutoff: int) -> tuple[Ints, Ints, Ints]:
        """Rows of `nodes`, each with a node that has steps from it or to it, and how many lie before the cutoff."""
        rows, others, groups = [], [], []
        for keys in (self.pairs, self._reversed_pairs):
            start, stop = keys.searchsorted(np.array([nodes, nodes + 1], np.int64) << 32)
            places = ranges(start, stop)
            rows.append(np.arange(len(nodes)).repeat(stop - start))
            others.append(low_half(keys[places]))
            groups.append(
                places if keys is self.pairs else self.pairs.searchsorted(pack(others[-1], nodes[rows[-1]]))
            )
        every = np.concatenate(groups)
        counts = self.count(every, np.zeros_like(every), np.array([cutoff]))
        return np.concatenate(rows), np.concatenate(others), counts

    @cached_property
    def _reversed_pairs(self) -> Ints:
        earlier, later = unpack(self.pairs)
        return np.sort(pack(later, earlier))

    def arrays(self) -> Tensors:
        """Everything to store, by its name in the folder. The times are the segment's."""
        return {"pairs": self.pairs, "keys": self.runs.keys, "starts": self.runs.starts, "paced": self.paced}

    @classmethod
    def from_arrays(cls, arrays: Tensors, times: Ints) -> Self:
        return cls(times, arrays["pairs"], Runs(arrays["keys"], arrays["starts"]), arrays["paced"])


def _paced_keys(start: Ints, stop: Ints, paces: Ints, places: Ints) -> Ints:
    """Numbers that sort by group, pace and place. A group with its pace and position would not fit in 64 bits."""
    return start * _PACES + (stop - start) * paces + (places - start)
