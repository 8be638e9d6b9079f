"""A view is one node's history at one moment. Pairs share views, so per-node work is done once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history.keys import distinct, search
from dtrt.history.segment import Segment
from dtrt.history.whole import NEVER, History


class Latest(NamedTuple):
    """(views, k) entries, newest first. Those past a view's count are arbitrary."""

    neighbours: Ints
    times: Ints
    entries: Ints
    """Odd where the node received the edge."""
    features: Floats


class Tallies(NamedTuple):
    """By kind of entry, as in `Segment.tallies`."""

    counts: Ints
    """(kinds, limits - 1, views) entries since each limit but the first."""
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
    moments: Ints
    """The distinct moments, sorted."""
    node: Ints
    moment: Ints
    """Index into moments."""
    count: Ints
    """Entries that the view can see."""
    _parts: list[_Part]

    @classmethod
    def of(cls, history: History, ends: Ints, now: Ints) -> Self:
        """The distinct views of (pairs, 2) nodes at (pairs,) moments, sorted by moment and then node."""
        if len(now) == 1 or not now.strides[0] or now.min() == now.max():
            moments, (moment, node, pairs) = now[:1], distinct_views(None, ends)
        else:
            moments, which = np.unique(now, return_inverse=True)
            moment, node, pairs = distinct_views(which[:, None], ends)

        parts: list[_Part] = []
        count = np.zeros(len(node), np.int64)
        for level, segment in history.filled:
            runs, groups = segment.by_node, segment.find_nodes(node)
            start = runs.start(groups)
            stop = runs.stops(groups, moment, segment.cut(moments[None]), len(segment))[0]
            count += stop - start
            if not parts:
                parts.append(_Part(level, segment, slice(None), groups, start, stop))
            elif len(rows := (stop > start).nonzero()[0]):
                parts.append(_Part(level, segment, rows, groups[rows], start[rows], stop[rows]))
        return cls(history, pairs, moments, node, moment, count, parts)

    @cached_property
    def now(self) -> Ints:
        return self.moments[self.moment]

    @cached_property
    def cut(self) -> Ints:
        return self.history.cut(self.moments)[self.moment]

    def latest(self, most: int) -> Latest:
        """Each view's last entries: `most` of them, or fewer if no view has that many."""
        back = np.arange(1, max(min(most, self.count.max()), 1) + 1)
        base, *newer = self._parts
        result = _latest(base, back)
        if newer:
            ranks, rows = np.empty(result.entries.shape, np.int64), np.concatenate([p.rows for p in newer])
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
        ranks = 2 * self.history.positions(level, entries >> 1) + (entries & 1)
        return np.where(np.arange(entries.shape[1]) < counts[:, None], ranks, -1)

    def tallies(self, limits: Ints) -> Tallies:
        """For limits that run from each moment back to the start of history."""
        base, *newer = self._parts
        result = self._tallies(base, limits)
        if newer:
            counts, marks = result.counts, (result.positions, result.times)
            for mark in marks:
                _blank(mark, result.seen)
            for part in newer:
                own = self._tallies(part, limits)
                counts[:, :, part.rows] += own.counts
                result.seen[:, part.rows] |= own.seen
                for mark, more in zip(marks, (own.positions, own.times), strict=True):
                    _blank(more, own.seen)
                    mark[:-1, part.rows] = np.maximum(mark[:-1, part.rows], more[:-1])
                    mark[-1, part.rows] = np.minimum(mark[-1, part.rows], more[-1])
            for mark in marks:
                mark *= result.seen
        return result

    def _tallies(self, part: _Part, limits: Ints) -> Tallies:
        segment, revoked = part.segment, self.history.revoked[part.level]
        stops = segment.by_node.stops(
            part.groups, self.moment[part.rows], segment.cut(limits[1:]), len(segment)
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
        local = segment.by_node.entries(places) >> 1
        return Tallies(
            totals[:, :1] - totals[:, 1:],
            self.history.positions(part.level, local),
            segment.times.take(local),
            (places >= part.start) & (places < part.stop),
        )


def distinct_views(moment: Ints | None, node: Ints) -> tuple[Ints, Ints, Ints]:
    """The different moments and nodes that go together, and each node's index among them. None is moment 0."""
    if moment is None:
        nodes, places = distinct(node)
        return np.zeros(len(nodes), np.int64), nodes.astype(np.int64, copy=False), places
    count = int(node.max()) + 1
    keys, places = distinct(moment * count + node)
    return *np.divmod(keys, count), places


def _latest(part: _Part, back: Ints) -> Latest:
    segment = part.segment
    # Repeating the oldest entry, and not straying into another node's, spares the cache.
    entries = segment.by_node.entries(np.maximum(part.stop[:, None] - back, part.start[:, None]))
    edges, features = entries >> 1, segment.edge_features
    return Latest(
        segment.ends.take(entries ^ 1),
        segment.times.take(edges),
        entries,
        features.take(edges, axis=0) if features.shape[1] else np.empty((*edges.shape, 0), np.float32),
    )


def _blank(marks: Ints, seen: Flags) -> None:
    """Make what was not seen lose every comparison."""
    marks[:-1][~seen[:-1]] = -NEVER
    marks[-1][~seen[-1]] = NEVER
