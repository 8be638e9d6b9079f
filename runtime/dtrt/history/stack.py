"""A history as a stack of segments, so that adding edges costs what is added and not what is there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.history.entries import entry_at
from dtrt.history.keys import changes, pack, ranges
from dtrt.history.node_features import NodeFeatures
from dtrt.history.records import Edges
from dtrt.history.segment import Segment
from dtrt.history.splicing import SignedSteps, spliced
from dtrt.history.steps import StepList, Steps

NEVER = np.iinfo(np.int64).max

STEPS: "WeakKeyDictionary[Segment, SignedSteps]" = WeakKeyDictionary()
"""What each segment adds to the steps, once that has been loaded or asked for. The edges below it never change."""


@dataclass(frozen=True)
class Contacts:
    """The pairs that have met."""

    rows: Ints
    totals: Ints
    """(boundaries, rows) their edges before each boundary."""
    positions: Ints
    """(2, rows) of the last edge and the first."""
    times: Ints


@dataclass(frozen=True, eq=False)
class History:
    """Every answer is the one that a single segment of all the edges would give.

    `boundaries` are (k, cutoffs) times to count up to. They fall down each column, and rise along each row.
    Each node or pair that is asked about reads one `column` of them.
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
    def build(cls, edges: Edges, node_features: Floats, *, undirected: bool = False) -> Self:
        """Index edges given in any order. Node indices must follow the order of the ids."""
        segment = Segment.build(edges, len(node_features), undirected=undirected)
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
        return int(self.segments[0].edges.features.shape[1])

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

    @cached_property
    def steps(self) -> SignedSteps:
        for level, segment in self.filled:
            if segment in STEPS:
                continue
            if segment.before is None:
                STEPS[segment] = [(1, Steps.within(segment))]
            else:
                older = replace(self, segments=self.segments[:level])
                STEPS[segment] = spliced(older, segment.edges, segment.before, segment.before)
        every = [signed for _, segment in self.filled for signed in STEPS[segment]]
        return every or [(1, Steps.of(StepList(*np.empty((4, 0), np.int64))))]

    def count_before(self, times: Ints) -> Ints:
        """How many edges are strictly earlier than each time."""
        counts = (segment.count_before(times) for _, segment in self.filled)
        return sum(counts, next(counts))

    def positions(self, level: int, local: Ints) -> Ints:
        """The positions in the whole history of some of one segment's edges."""
        if self.segments[level].before is not None:
            local = self.segments[level].stacked_positions.take(local)
        for newer in self.segments[level + 1 :]:
            before, _, _ = newer.on_older
            local = local + before.searchsorted(local, "right")
        return local

    def shares(self, visible: Ints) -> Iterator[tuple[Segment, Ints]]:
        """How many of the first `visible` edges lie in each segment."""
        for _, segment in reversed(self.filled):
            share = visible if segment.before is None else segment.stacked_positions.searchsorted(visible)
            yield segment, share
            visible = visible - share

    def totals(self, nodes: Ints, column: Ints, boundaries: Ints) -> Ints:
        """(k, n) entries of each node before each boundary."""
        totals = np.zeros((len(boundaries), len(nodes)), np.int64)
        for _, segment in self.filled:
            runs = segment.by_node
            groups = segment.find_nodes(nodes)
            rows: Ints | slice = slice(None)
            if segment.nodes is not None:
                rows = (groups < len(segment.nodes)).nonzero()[0]
            if len(groups := groups[rows]):
                stops = runs.stops(groups, column[rows], segment.count_before(boundaries), len(segment))
                totals[:, rows] += stops - runs.start(groups)
        return totals

    def edge_counts(self, nodes: Ints, cutoff: int) -> Ints:
        """Entries of each node before one cutoff."""
        counts: Ints = self.totals(nodes, np.zeros(len(nodes), np.int64), np.array([[cutoff]]))[0]
        return counts

    def totals_at(self, nodes: Ints, visible: Ints) -> Ints:
        """Entries of each node among the first `visible` edges."""
        totals = np.zeros(len(nodes), np.int64)
        for segment, share in self.shares(visible):
            groups = segment.find_nodes(nodes)
            totals += segment.by_node.stop(groups, share) - segment.by_node.start(groups)
        return totals

    def contacts(self, src: Ints, dst: Ints, column: Ints, boundaries: Ints) -> Contacts:
        """The edges from each source to its destination before the first boundary."""
        parts = []
        for level, segment in self.filled:
            rows, groups = segment.met(src, dst)
            if not len(rows):
                continue
            runs = segment.by_pair
            start = runs.start(groups)
            totals = runs.stops(groups, column[rows], segment.count_before(boundaries), len(segment)) - start
            met = totals[0].nonzero()[0]
            totals, start = totals[:, met], start[met]
            local = runs.positions(np.array([start + totals[0] - 1, start]))
            parts.append(Contacts(rows[met], totals, self.positions(level, local), segment.times.take(local)))
        if not parts:
            nothing = np.empty((2, 0), np.int64)
            return Contacts(nothing[0], np.empty((len(boundaries), 0), np.int64), nothing, nothing)
        return parts[0] if len(parts) == 1 else _joined(parts)

    def positions_of(self, nodes: Ints) -> Ints:
        """The position of every edge of a few nodes, in order."""
        parts = []
        for level, segment in self.filled:
            runs = segment.by_node
            groups = segment.find_nodes(nodes)
            local = runs.positions(ranges(runs.start(groups), runs.start(groups + 1)))
            parts.append(self.positions(level, local))
        positions = np.sort(np.concatenate(parts))
        return positions[changes(positions)]

    def at(self, positions: Ints) -> Edges:
        """The edges at some positions."""
        edges = self.segments[0].edges.empty(len(positions))
        for segment, (local, after) in self.shares(np.array([positions, positions + 1])):
            rows = (after > local).nonzero()[0]
            edges[rows] = segment.edges[local[rows]]
        return edges

    def flattened(self) -> "History":
        """The same history in one segment."""
        if len(self.segments) == 1:
            return self
        segment = Segment.index(self.at(np.arange(len(self))), self.undirected, node_count=self.node_count)
        return History.of((segment,), self.node_features, self.node_count)


def revoke(segments: tuple[Segment, ...], revoked: tuple[Ints, ...]) -> tuple[Ints, ...]:
    """`History.revoked` once the last of these segments has joined the others."""
    if len(segments) == 1:
        return (np.empty(0, np.int32),)
    result = list(revoked)
    _, _, revokes = segments[-1].on_older
    for level in set(revokes[:, 0].tolist()):
        segment, local = segments[level], revokes[revokes[:, 0] == level, 1]
        entries = entry_at(local[:, None], np.arange(2))
        places = segment.by_node.keys.searchsorted(pack(segment.find_nodes(segment.ends[local]), entries))
        ordinals = np.sort(segment.tallies[-1][places.ravel()])
        result[level] = np.insert(result[level], result[level].searchsorted(ordinals), ordinals)
    return (*result, np.empty(0, np.int32))


def _joined(parts: list[Contacts]) -> Contacts:
    rows = np.unique(np.concatenate([part.rows for part in parts]))
    totals = np.zeros((len(parts[0].totals), len(rows)), np.int64)
    last = np.full((2, len(rows)), -NEVER)  # Positions, and then times.
    first = np.full((2, len(rows)), NEVER)
    for part in parts:
        at = rows.searchsorted(part.rows)
        totals[:, at] += part.totals
        last[:, at] = np.maximum(last[:, at], [part.positions[0], part.times[0]])
        first[:, at] = np.minimum(first[:, at], [part.positions[1], part.times[1]])
    positions, times = np.stack([last, first], axis=1)
    return Contacts(rows, totals, positions, times)
