"""The steps that edges make and break when they join a history.

An edge x that arrives late, between a node's edges a and b, makes the steps from a to x and from x to b, and breaks
the one from a to b.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history.entries import entry_at, opposite, position_of, side_of
from dtrt.history.keys import changes
from dtrt.history.records import Edges
from dtrt.history.segment import entries_by_node
from dtrt.history.steps import StepList, Steps, can_step

if TYPE_CHECKING:
    from dtrt.history.stack import History

SignedSteps = list[tuple[int, Steps]]
"""Indexes whose counts add up, each with 1 or -1."""


class _Entries(NamedTuple):
    """Those that are not `real` are arbitrary."""

    real: Flags
    neighbours: Ints
    times: Ints
    can_step: Flags


def spliced(history: "History", edges: Edges, before: Ints, after: Ints) -> SignedSteps:
    """For edges in canonical order, each after the history's first `before` edges and ahead of those from `after`."""
    nodes, entries = entries_by_node(edges.ends)
    rows = position_of(entries)
    new = _Entries(
        np.ones(len(nodes), bool),
        edges.ends.take(opposite(entries)),
        edges.times[rows],
        can_step(entries, history.undirected),
    )
    ranks, old_before = _nearest(history, nodes, before[rows], back=True)
    _, old_after = _nearest(history, nodes, after[rows], back=False)

    # A stretch is some new entries of one node with no old one among them.
    opens = changes(nodes) | changes(ranks)
    closes = np.append(opens[1:], True)
    previous = np.arange(len(nodes)) - 1
    new_before = _Entries(~opens, new.neighbours[previous], new.times[previous], new.can_step[previous])
    made = [_steps(old_before, new, opens), _steps(new_before, new, ~opens), _steps(new, old_after, closes)]
    lists = {
        1: StepList(*map(np.concatenate, zip(*made, strict=True))),
        -1: _steps(old_before, old_after, closes),
    }
    return [(sign, Steps.of(steps)) for sign, steps in lists.items() if len(steps.times)]


def _nearest(history: "History", nodes: Ints, visible: Ints, *, back: bool) -> tuple[Ints, _Entries]:
    """Each node's last entry among the first `visible` edges, or else its first entry after them, with its rank."""
    ranks = np.full(len(nodes), -1)
    neighbours, times = np.zeros((2, len(nodes)), np.int64)
    for (level, _), (segment, share) in zip(history.filled[::-1], history.shares(visible), strict=True):
        runs, groups = segment.by_node, segment.find_nodes(nodes)
        places = runs.stop(groups, share) - back
        entries = runs.entries(places)
        own = entry_at(history.positions(level, position_of(entries)), side_of(entries))
        nearer = own > ranks if back else (own < ranks) | (ranks < 0)
        rows = (nearer & (places >= runs.start(groups)) & (places < runs.start(groups + 1))).nonzero()[0]
        ranks[rows] = own[rows]
        neighbours[rows] = segment.ends.take(opposite(entries[rows]))
        times[rows] = segment.times[position_of(entries[rows])]
    return ranks, _Entries(ranks >= 0, neighbours, times, can_step(ranks, history.undirected))


def _steps(earlier: _Entries, later: _Entries, where: Flags) -> StepList:
    rows = (where & earlier.real & later.real & later.can_step).nonzero()[0]
    times = later.times[rows]
    return StepList(earlier.neighbours[rows], later.neighbours[rows], times, times - earlier.times[rows])
