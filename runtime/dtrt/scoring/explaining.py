"""Why one pair has its score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.features.affinity import PARTNERS
from dtrt.features.steps import count_steps
from dtrt.history import Edges, History, Views
from dtrt.history.without import without_each
from dtrt.scoring.percentiles import is_reached
from dtrt.scoring.predictor import Predictor
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ids import read_ids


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
class Step:
    partner: str
    """One of the source's last few or, in an undirected graph, of either end's."""
    end: str
    """The pair's other end."""
    forward: int
    """How often a node went on from that partner to that end."""
    back: int


@dataclass(frozen=True)
class Explanation:
    """`str` gives it as text, and `dataclasses.asdict` ready for JSON."""

    src: str
    dst: str
    sees_before: str | None
    """None if the pair sees all of history."""
    score: float
    percentile: float | None
    """None if the pair is later than the history, and so may lack edges that real ones saw."""
    src_edges: int
    dst_edges: int
    contact_count: int
    first_contact: str | None
    contacts: list[Edge]
    """The latest, newest first."""
    shared_count: int
    shared_neighbours: list[Neighbour]
    influences: list[Influence]
    steps: list[Step]
    """Of the newest partner first, and only of those that have any. Empty if the model does not count steps."""

    def __str__(self) -> str:
        def edge(one: Edge) -> str:
            return f"{_shown(one.src)} -> {_shown(one.dst)} at {one.time}"

        src, dst = _shown(self.src), _shown(self.dst)
        place = "" if self.percentile is None else f", at percentile {self.percentile:.1f} of real edges"
        lines = [
            f"{src} -> {dst} scores {self.score:.4f}{place}.",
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
            *(["\nWhat came next after the last partners, in anyone's edges:"] if self.steps else []),
            *(
                f"  {_shown(one.partner)} then {_shown(one.end)}: {one.forward:,}, and {one.back:,} the other way"
                for one in self.steps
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


def explain(predictor: Predictor, src: Any, dst: Any, time: Any, top: int) -> Explanation:
    state = predictor.state
    clock, features = state.schema.clock, state.features
    query = predictor.queries(src, dst, time)
    if len(query) != 1 or top < 1:
        raise InputError("explain takes one pair, and a `top` of at least 1.")
    ends = query.ends[0]
    cutoff = int(query.cutoffs[0])
    positions = state.history.positions_of(ends)
    positions = positions[positions < state.history.count_before(query.cutoffs)]
    edges = state.history.at(positions)
    touches = (edges.ends[None] == ends[:, None, None]).any(axis=2)
    contacts = (np.sort(edges.ends, axis=1) == np.sort(ends)).all(axis=1).nonzero()[0]

    def edge(row: int) -> tuple[str, str, str]:
        first, second = state.nodes.names(edges.ends[row])
        return first, second, clock.show(edges.times[row])

    def score_on(history: History) -> float:
        return float(predictor.on(history).scores(query)[0])

    # The network sees each end's latest edges one by one, and older ones only in counts and in first and last times.
    reach = max(features.settings.window - 1, features.settings.step_partners, PARTNERS)
    latest = [one.nonzero()[0][-reach:] for one in touches]
    tried = np.unique(np.concatenate([*latest, contacts[-top:], contacts[:1]]))
    score = float(predictor.scores(query)[0])
    without = map(score_on, without_each(state.history, edges, positions, tried, cutoff, state.nodes.names))
    strongest = sorted(zip(without, tried.tolist(), strict=True), key=lambda one: -abs(one[0] - score))[:top]
    shared = _shared(edges, touches, ends)
    is_both_ways = state.history.undirected and ends[0] != ends[1]
    slack = features.grid.slack if features.settings.history == "event" else 0
    percentile = float(state.calibration.percentile(np.array([score]))[0])
    return Explanation(
        src=read_ids(src, "src")[0][0],
        dst=read_ids(dst, "dst")[0][0],
        sees_before=None if time is None else clock.show(cutoff + slack),
        score=score,
        percentile=percentile if is_reached(state, query.cutoffs) else None,
        src_edges=int(touches[0].sum()),
        dst_edges=int(touches[1].sum()),
        contact_count=len(contacts),
        first_contact=clock.show(edges.times[contacts[0]]) if len(contacts) else None,
        contacts=[Edge(*edge(row)) for row in contacts[::-1][:top]],
        shared_count=len(shared),
        shared_neighbours=[
            Neighbour(state.nodes.ids[node], *counts) for node, *counts in shared[:top].tolist()
        ],
        influences=[Influence(*edge(row), other, other - score) for other, row in strongest],
        steps=_steps(state, ends, cutoff) + (_steps(state, ends[::-1], cutoff) if is_both_ways else []),
    )


def _steps(state: ModelState, pair: Ints, cutoff: int) -> list[Step]:
    last = state.features.settings.step_partners
    if not last:
        return []
    views = Views.of_nodes(state.history, pair[:1], cutoff)
    partners = np.array(
        list(dict.fromkeys(views.latest(last).neighbours[0, : views.count[0]].tolist())), np.int64
    )
    ends = np.array([partners, np.full(len(partners), pair[1])])
    counts, _ = count_steps(state.history, ends, np.zeros_like(partners), np.array([cutoff]), partners[:0])
    found = zip(state.nodes.names(partners), counts[0].tolist(), counts[1].tolist(), strict=True)
    return [Step(partner, state.nodes.ids[pair[1]], on, back) for partner, on, back in found if on or back]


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
