"""Why one pair has its score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.features.affinity import PARTNERS
from dtrt.history import History, Segment, growing
from dtrt.history.whole import Edges
from dtrt.model import Model
from dtrt.nodes import read_ids


@dataclass(frozen=True)
class Edge:
    src: str
    dst: str
    time: str


@dataclass(frozen=True)
class Influence(Edge):
    score_without: float
    change: float
    """What removing the edge would add to the score."""


@dataclass(frozen=True)
class Neighbour:
    id: str
    edges_with_src: int
    edges_with_dst: int


@dataclass(frozen=True)
class Explanation:
    """`str` gives it as text, and `dataclasses.asdict` ready for JSON."""

    src: str
    dst: str
    sees_before: str | None
    """None if the pair sees all of history."""
    score: float
    percentile: float
    src_edges: int
    dst_edges: int
    contact_count: int
    first_contact: str | None
    contacts: list[Edge]
    """The latest, newest first."""
    shared_count: int
    shared_neighbours: list[Neighbour]
    influences: list[Influence]

    def __str__(self) -> str:
        def edge(one: Edge) -> str:
            return f"{_shown(one.src)} -> {_shown(one.dst)} at {one.time}"

        src, dst = _shown(self.src), _shown(self.dst)
        lines = [
            f"{src} -> {dst} scores {self.score:.4f}, at percentile {self.percentile:.1f} of real edges.",
            f"It sees {f'the history before {self.sees_before}' if self.sees_before else 'all of history'}, "
            f"with {self.src_edges:,} edges of {src} and {self.dst_edges:,} of {dst}.",
            f"\nPast contacts: {self.contact_count:,}"
            + (f", since {self.first_contact}" if self.contacts else ""),
            *(f"  {edge(one)}" for one in self.contacts),
            f"\nShared neighbours: {self.shared_count:,}",
            *(
                f"  {_shown(one.id)}: {one.edges_with_src:,} with {src}, {one.edges_with_dst:,} with {dst}"
                for one in self.shared_neighbours
            ),
            "\nEdges whose removal moves the score most:" + ("" if self.influences else " none"),
            *(
                f"  {one.change:+.2e} to {one.score_without:.4f} without {edge(one)}"
                for one in self.influences
            ),
        ]
        return "\n".join(lines)


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)


def explain(model: Model, src: Any, dst: Any, time: Any, top: int) -> Explanation:
    stored, clock = model.stored, model.stored.schema.clock
    ends, now = model.queries(src, dst, time)
    if len(ends) != 1 or top < 1:
        raise InputError("explain takes one pair, and a `top` of at least 1.")
    edges = stored.history.edges_of(ends[0])
    edges = _only(edges, edges.times < now[0])
    touches = (edges.ends[None] == ends[0, :, None, None]).any(axis=2)
    contacts = (np.sort(edges.ends, axis=1) == np.sort(ends[0])).all(axis=1).nonzero()[0]

    def edge(row: int) -> tuple[str, str, str]:
        first, second = stored.nodes.names(edges.ends[row])
        return first, second, clock.show(edges.times[row])

    # The network sees each end's latest edges one by one, and older ones only in counts and in first and last times.
    reach = max(stored.features.settings.window - 1, PARTNERS)
    tried = np.unique(
        np.concatenate([*(one.nonzero()[0][-reach:] for one in touches), contacts[-top:], contacts[:1]])
    )
    score = float(model.scores(ends, now)[0])
    without = [
        float(
            replace(model, stored=replace(stored, features=stored.features.on(history))).scores(ends, now)[0]
        )
        for history in _without_each(model, edges, tried, int(now[0]))
    ]
    strongest = sorted(zip(without, tried.tolist(), strict=True), key=lambda one: -abs(one[0] - score))[:top]
    shared = _shared(edges, touches, ends[0])
    return Explanation(
        read_ids(src, "src")[0][0],
        read_ids(dst, "dst")[0][0],
        None
        if time is None
        else clock.show(now[0] + stored.features.grid.slack * (stored.features.settings.history == "event")),
        score,
        float(stored.calibration.percentile(np.array([score]))[0]),
        int(touches[0].sum()),
        int(touches[1].sum()),
        len(contacts),
        edge(contacts[0])[2] if len(contacts) else None,
        [Edge(*edge(row)) for row in contacts[::-1][:top]],
        len(shared),
        [Neighbour(stored.nodes.ids[node], *counts) for node, *counts in shared[:top].tolist()],
        [Influence(*edge(row), other, other - score) for other, row in strongest],
    )


def _shared(edges: Edges, touches: Flags, ends: Ints) -> Ints:
    """(neighbours, 3): each shared neighbour and its edges with each end, those closest to both first."""
    (ones, one_counts), (others, other_counts) = (
        np.unique(edges.ends[rows].sum(axis=1, dtype=np.int64) - end, return_counts=True)
        for rows, end in zip(touches, ends, strict=True)
    )
    nodes, one, other = np.intersect1d(ones, others, assume_unique=True, return_indices=True)
    table = np.column_stack([nodes, one_counts[one], other_counts[other]])[~np.isin(nodes, ends)]
    closest: Ints = table[np.argsort(-table[:, 1:].min(axis=1), kind="stable")]
    return closest


def _only(edges: Edges, rows: Flags | Ints) -> Edges:
    return Edges(edges.ends[rows], edges.times[rows], edges.features[rows], edges.positions[rows])


@dataclass(frozen=True, eq=False)
class _Without(History):
    """A history less one edge, as far as the two ends can tell. Its segments hold only their edges."""

    whole: History
    removed: Edges
    places: Ints
    """The position in the whole, less that edge, of each edge here."""

    @cached_property
    def first_time(self) -> int:
        return self.whole.first_time

    def cut(self, moments: Ints) -> Ints:
        cuts: Ints = self.whole.cut(moments) - (self.removed.times[0] < moments)
        return cuts

    def positions(self, level: int, local: Ints) -> Ints:
        return self.places.take(super().positions(level, local))

    def shares(self, cuts: Ints) -> Iterator[tuple[Segment, Ints]]:
        return super().shares(self.places.searchsorted(cuts))

    def totals(self, nodes: Ints, moment: Ints, limits: Ints) -> Ints:
        entries = (nodes[:, None] == self.removed.ends[0]).sum(axis=1)
        totals: Ints = self.whole.totals(nodes, moment, limits) - entries * (
            self.removed.times[0] < limits[:, moment]
        )
        return totals


def _without_each(model: Model, edges: Edges, tried: Ints, moment: int) -> Iterator[History]:
    whole, stored = model.stored.history, model.stored
    rest = _only(edges, ~np.isin(np.arange(len(edges.times)), tried))
    # A history needs an edge, so there is one more, just out of sight.
    unseen = whole.at(np.zeros(1, np.int64))
    segment = Segment.index(
        np.concatenate([rest.ends, unseen.ends]),
        np.append(rest.times, moment),
        np.concatenate([rest.features, unseen.features]),
        whole.undirected,
    )
    base, positions = (
        History.of((segment,), whole.node_features, whole.node_count),
        np.append(edges.positions, len(whole)),
    )
    for row in tried:
        others = _only(edges, tried[tried != row])
        local = growing.extended(
            base, others.ends, others.times, others.features, stored.nodes.names, symmetric=False
        )
        places = np.concatenate([positions[:row], positions[row + 1 :] - 1])
        yield _Without(
            local.segments,
            local.node_features,
            local.node_count,
            local.revoked,
            whole,
            _only(edges, row[None]),
            places,
        )
