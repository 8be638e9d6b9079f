"""A history as a stack of segments, so that adding edges costs what is added and not what is there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.history.keys import pack
from dtrt.history.node_features import NodeFeatures
from dtrt.history.segment import Segment, pair_keys

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Contacts:
    """The pairs that have met."""

    rows: Ints
    totals: Ints
    """(limits, rows) their edges before each limit."""
    positions: Ints
    """(2, rows) of the last edge and the first."""
    times: Ints


@dataclass(frozen=True)
class Edges:
    ends: Ints
    times: Ints
    features: Floats
    positions: Ints


@dataclass(frozen=True, eq=False)
class History:
    """Every answer is the one that a single segment of all the edges would give.

    `limits` are (k, moments) times that fall by row and rise by column, and `moment` picks a column for each query.
    """

    segments: tuple[Segment, ...]
    """The edges of training, and then the observed ones. Their times may interleave."""
    node_features: NodeFeatures
    node_count: int
    revoked: tuple[Ints, ...]
    """For each segment, which of the first contacts in its tally a later segment has revoked, counting from 0."""

    @classmethod
    def of(cls, segments: tuple[Segment, ...], node_features: NodeFeatures, node_count: int) -> Self:
        revoked: tuple[Ints, ...] = ()
        for count in range(len(segments)):
            revoked = revoke(segments[: count + 1], revoked)
        return cls(segments, node_features, node_count, revoked)

    @classmethod
    def build(
        cls,
        ends: Ints,
        times: Ints,
        edge_features: Floats,
        node_features: Floats,
        *,
        undirected: bool = False,
    ) -> Self:
        """Index edges given in any order. Node indices must follow the order of the ids."""
        segment = Segment.build(ends, times, edge_features, len(node_features), undirected=undirected)
        return cls.of((segment,), NodeFeatures(node_features), len(node_features))

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    @cached_property
    def filled(self) -> list[tuple[int, Segment]]:
        """The segments that hold edges, with their places in the stack."""
        return [(level, segment) for level, segment in enumerate(self.segments) if len(segment)]

    @property
    def undirected(self) -> bool:
        return self.segments[0].undirected

    @property
    def feature_width(self) -> int:
        return int(self.segments[0].edge_features.shape[1])

    @cached_property
    def first_time(self) -> int:
        return min(int(segment.times[0]) for _, segment in self.filled)

    @cached_property
    def last_time(self) -> int:
        return max(int(segment.times[-1]) for _, segment in self.filled)

    @cached_property
    def survivors(self) -> list[Ints]:
        """For each revoked first contact, how many that still count come before it."""
        return [np.subtract(revoked, np.arange(len(revoked))) for revoked in self.revoked]

    def cut(self, moments: Ints) -> Ints:
        """How many edges are strictly earlier than each moment."""
        return _total(segment.cut(moments) for _, segment in self.filled)

    def positions(self, level: int, local: Ints) -> Ints:
        """The positions in the whole history of some of one segment's edges."""
        if self.segments[level].before is not None:
            local = self.segments[level].places.take(local)
        for newer in self.segments[level + 1 :]:
            local = local + newer.on_older[0].searchsorted(local, "right")
        return local

    def shares(self, cuts: Ints) -> Iterator[tuple[Segment, Ints]]:
        """How many of the first `cuts` edges lie in each segment."""
        for _, segment in reversed(self.filled):
            share = cuts if segment.before is None else segment.places.searchsorted(cuts)
            yield segment, share
            cuts = cuts - share

    def totals(self, nodes: Ints, moment: Ints, limits: Ints) -> Ints:
        """(k, n) entries of each node before each limit."""
        totals = np.zeros((len(limits), len(nodes)), np.int64)
        for _, segment in self.filled:
            runs, groups = segment.by_node, segment.find_nodes(nodes)
            if segment.nodes is None:
                totals += runs.stops(groups, moment, segment.cut(limits), len(segment)) - runs.start(groups)
            elif len(rows := (groups < len(segment.nodes)).nonzero()[0]):
                groups = groups[rows]
                totals[:, rows] += runs.stops(
                    groups, moment[rows], segment.cut(limits), len(segment)
                ) - runs.start(groups)
        return totals

    def totals_at(self, nodes: Ints, cuts: Ints) -> Ints:
        """Entries of each node among the first `cuts` edges."""
        return _total(
            segment.by_node.stop(groups := segment.find_nodes(nodes), share) - segment.by_node.start(groups)
            for segment, share in self.shares(cuts)
        )

    def contacts(self, src: Ints, dst: Ints, moment: Ints, limits: Ints) -> Contacts:
        """The edges from each source to its destination before the first limit."""
        keys, parts = pair_keys(src, dst, self.undirected), []
        for level, segment in self.filled:
            runs, (rows, groups) = segment.by_pair, segment.met(keys)
            if len(rows):
                start = runs.start(groups)
                totals = runs.stops(groups, moment[rows], segment.cut(limits), len(segment)) - start
                met = totals[0].nonzero()[0]
                totals, start = totals[:, met], start[met]
                local = runs.entries(np.array([start + totals[0] - 1, start])) >> 1
                parts.append(
                    Contacts(rows[met], totals, self.positions(level, local), segment.times.take(local))
                )
        if not parts:
            return Contacts(np.empty(0, np.int64), *(np.empty((k, 0), np.int64) for k in (len(limits), 2, 2)))
        return parts[0] if len(parts) == 1 else _joined(parts)

    def edges_of(self, nodes: Ints) -> Edges:
        """Every edge of a few nodes, in order."""
        parts = []
        for level, segment in self.filled:
            runs, groups = segment.by_node, segment.find_nodes(nodes)
            local = np.unique(runs.entries(ranges(runs.start(groups), runs.start(groups + 1))) >> 1)
            arrays = segment.ends, segment.times, segment.edge_features
            parts.append([*(array[local] for array in arrays), self.positions(level, local)])
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = columns[-1].argsort()
        return Edges(*(column[order] for column in columns))

    def at(self, positions: Ints) -> Edges:
        """The edges at some positions."""
        count = len(positions)
        ends, times = np.empty((count, 2), np.int32), np.empty(count, np.int64)
        features = np.empty((count, self.feature_width), np.float32)
        for segment, (local, after) in self.shares(np.array([positions, positions + 1])):
            rows = (after > local).nonzero()[0]
            local = local[rows]
            ends[rows], times[rows] = segment.ends[local], segment.times[local]
            features[rows] = segment.edge_features[local]
        return Edges(ends, times, features, positions)

    def flattened(self) -> "History":
        """The same history in one segment."""
        if len(self.segments) == 1:
            return self
        edges = self.at(np.arange(len(self)))
        segment = Segment.index(
            edges.ends, edges.times, edges.features, self.undirected, node_count=self.node_count
        )
        return History.of((segment,), self.node_features, self.node_count)


def revoke(segments: tuple[Segment, ...], revoked: tuple[Ints, ...]) -> tuple[Ints, ...]:
    """`History.revoked` once the last of these segments has joined the others."""
    if len(segments) == 1:
        return (np.empty(0, np.int32),)
    result, revokes = list(revoked), segments[-1].on_older[2]
    for level in set(revokes[:, 0].tolist()):
        segment, local = segments[level], revokes[revokes[:, 0] == level, 1]
        entries = 2 * local[:, None] + np.arange(2)
        places = segment.by_node.keys.searchsorted(pack(segment.find_nodes(segment.ends[local]), entries))
        ordinals = np.sort(segment.tallies[-1][places.ravel()])
        result[level] = np.insert(result[level], result[level].searchsorted(ordinals), ordinals)
    return (*result, np.empty(0, np.int32))


def ranges(start: Ints, stop: Ints) -> Ints:
    """Every index from each start up to its stop, end to end."""
    lengths = stop - start
    indices: Ints = np.arange(lengths.sum()) + np.repeat(stop - lengths.cumsum(), lengths)
    return indices


def _total(parts: Iterator[Ints]) -> Ints:
    return sum(parts, next(parts))


def _joined(parts: list[Contacts]) -> Contacts:
    rows = np.unique(np.concatenate([part.rows for part in parts]))
    totals = np.zeros((len(parts[0].totals), len(rows)), np.int64)
    marks = np.empty((2, 2, len(rows)), np.int64)
    marks[:, 0], marks[:, 1] = -NEVER, NEVER
    for part in parts:
        at, own = rows.searchsorted(part.rows), np.array([part.positions, part.times])
        totals[:, at] += part.totals
        marks[:, 0, at] = np.maximum(marks[:, 0, at], own[:, 0])
        marks[:, 1, at] = np.minimum(marks[:, 1, at], own[:, 1])
    return Contacts(rows, totals, *marks)
