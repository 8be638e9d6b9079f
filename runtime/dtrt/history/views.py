"""A view is one node's history at one cutoff. Pairs share views, so per-node work is done once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history.entries import entry_at, opposite, position_of, side_of
from dtrt.history.keys import distinct, search
from dtrt.history.records import Queries
from dtrt.history.segment import Segment
from dtrt.history.stack import NEVER, History


class Latest(NamedTuple):
    """(views, k) entries, newest first. Those past a view's count are arbitrary."""

    neighbours: Ints
    times: Ints
    entries: Ints
    """The node's own end of each edge."""
    features: Floats


class Tallies(NamedTuple):
    """By kind of entry, as in `Segment.tallies`."""

    counts: Ints
    """(kinds, boundaries - 1, views) entries since each boundary but the first."""
    positions: Ints
    """(kinds + 1, views) of the last entry of each kind, and then of the first of any."""
    times: Ints
    seen: Flags


class _Part(NamedTuple):
    """The views that have entries in one segment, where they are by_node[start:stop]."""

    level: int
    segment: Segment
    rows: Ints | slice
    groups: Ints
    start: Ints
    stop: Ints


@dataclass(frozen=True)
class Views:
    history: History
    pairs: Ints
    """(pairs, 2) the view of each end."""
    distinct_cutoffs: Ints
    """Sorted."""
    node: Ints
    column: Ints
    """Each view's index into distinct_cutoffs."""
    count: Ints
    """Entries that the view can see."""
    _parts: list[_Part]

    @classmethod
    def of(cls, history: History, queries: Queries) -> Self:
        """The distinct views of some queries' ends, sorted by cutoff and then by node."""
        cutoffs = queries.cutoffs
        if queries.is_one_moment:
            distinct_cutoffs = cutoffs[:1]
            column, node, pairs = distinct_views(None, queries.ends)
        else:
            distinct_cutoffs, columns = np.unique(cutoffs, return_inverse=True)
            column, node, pairs = distinct_views(columns[:, None], queries.ends)

        parts: list[_Part] = []
        count = np.zeros(len(node), np.int64)
        for level, segment in history.filled:
            runs = segment.by_node
            groups = segment.find_nodes(node)
            start = runs.start(groups)
            stop = runs.stops(groups, column, segment.count_before(distinct_cutoffs[None]), len(segment))[0]
            count += stop - start
            if not parts:
                parts.append(_Part(level, segment, slice(None), groups, start, stop))
            elif len(rows := (stop > start).nonzero()[0]):
                parts.append(_Part(level, segment, rows, groups[rows], start[rows], stop[rows]))
        return cls(history, pairs, distinct_cutoffs, node, column, count, parts)

    @classmethod
    def of_nodes(cls, history: History, nodes: Ints, cutoff: int) -> Self:
        """The views of single nodes, each of which is in `pairs[:, 0]`."""
        return cls.of(history, Queries.at(nodes[:, None], cutoff))

    @cached_property
    def cutoff(self) -> Ints:
        return self.distinct_cutoffs[self.column]

    @cached_property
    def visible(self) -> Ints:
        """How many edges of the whole history each view can see."""
        return self.history.count_before(self.distinct_cutoffs)[self.column]

    def latest(self, most: int) -> Latest:
        """Each view's last entries: `most` of them, or fewer if no view has that many."""
        back = np.arange(1, max(min(most, int(self.count.max())), 1) + 1)
        base, *newer = self._parts
        result = _latest(base, back)
        if newer:
            rows = np.concatenate([np.asarray(part.rows) for part in newer])
            ranks = np.empty(result.entries.shape, np.int64)
            ranks[rows] = self._ranks(base.level, result.entries[rows], (base.stop - base.start)[rows])
        for part in newer:
            own = _latest(part, back)
            own_ranks = self._ranks(part.level, own.entries, part.stop - part.start)
            order = np.concatenate([ranks[part.rows], own_ranks], axis=1).argsort(axis=1)[:, -back]
            each = np.arange(len(order))[:, None]
            for whole, more in zip((ranks, *result), (own_ranks, *own), strict=True):
                whole[part.rows] = np.concatenate([whole[part.rows], more], axis=1)[each, order]
        return result

    def _ranks(self, level: int, entries: Ints, counts: Ints) -> Ints:
        """Entries numbered as in the whole history, and -1 past each row's count."""
        ranks = entry_at(self.history.positions(level, position_of(entries)), side_of(entries))
        return np.where(np.arange(entries.shape[1]) < counts[:, None], ranks, -1)

    def tallies(self, boundaries: Ints) -> Tallies:
        """For boundaries that run from each cutoff back to the start of history."""
        base, *newer = self._parts
        result = self._tallies(base, boundaries)
        if not newer:
            return result
        extremes = (result.positions, result.times)
        for extreme in extremes:
            _blank(extreme, result.seen)
        for part in newer:
            own = self._tallies(part, boundaries)
            result.counts[:, :, part.rows] += own.counts
            result.seen[:, part.rows] |= own.seen
            for extreme, more in zip(extremes, (own.positions, own.times), strict=True):
                _blank(more, own.seen)
                extreme[:-1, part.rows] = np.maximum(extreme[:-1, part.rows], more[:-1])
                extreme[-1, part.rows] = np.minimum(extreme[-1, part.rows], more[-1])
        for extreme in extremes:
            extreme *= result.seen
        return result

    def _tallies(self, part: _Part, boundaries: Ints) -> Tallies:
        segment = part.segment
        revoked = self.history.revoked[part.level]
        stops = segment.by_node.stops(
            part.groups, self.column[part.rows], segment.count_before(boundaries[1:]), len(segment)
        )
        totals = segment.tallies.take(np.concatenate([part.stop[None], stops]), axis=1)
        reached = totals[:, :1]
        if len(revoked):
            totals[-1] -= revoked.searchsorted(totals[-1])
            reached = reached.copy()
            reached[-1] += self.history.survivors[part.level].searchsorted(reached[-1])
        lasts = [
            search(tally, part.start, part.stop, wanted) - 1
            for tally, wanted in zip(segment.tallies, reached, strict=True)
        ]
        places = np.concatenate([*lasts, part.start[None]])
        local = segment.by_node.positions(places)
        return Tallies(
            totals[:, :1] - totals[:, 1:],
            self.history.positions(part.level, local),
            segment.times.take(local),
            (places >= part.start) & (places < part.stop),
        )


def distinct_views(column: Ints | None, node: Ints) -> tuple[Ints, Ints, Ints]:
    """The different columns and nodes that go together, and each node's index among them. None is column 0."""
    if column is None:
        nodes, places = distinct(node)
        return np.zeros(len(nodes), np.int64), nodes.astype(np.int64, copy=False), places
    count = int(node.max()) + 1
    keys, places = distinct(column * count + node)
    return *np.divmod(keys, count), places


def _latest(part: _Part, back: Ints) -> Latest:
    segment = part.segment
    # Repeating the oldest entry, and not straying into another node's, saves cache misses.
    entries = segment.by_node.entries(np.maximum(part.stop[:, None] - back, part.start[:, None]))
    positions = position_of(entries)
    features = segment.edges.features
    return Latest(
        segment.ends.take(opposite(entries)),
        segment.times.take(positions),
        entries,
        features.take(positions, axis=0)
        if features.shape[1]
        else np.empty((*positions.shape, 0), np.float32),
    )


def _blank(extremes: Ints, seen: Flags) -> None:
    """Make what was not seen lose every comparison."""
    extremes[:-1][~seen[:-1]] = -NEVER
    extremes[-1][~seen[-1]] = NEVER
