"""A history less one edge, as far as one pair can tell, at a cost that follows the pair's own edges."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dtrt.arrays import Ints
from dtrt.history import growing
from dtrt.history.records import Edges
from dtrt.history.segment import Segment
from dtrt.history.splicing import SignedSteps, spliced
from dtrt.history.stack import History


def without_each(
    whole: History, edges: Edges, positions: Ints, rows: Ints, cutoff: int, names: growing.Names
) -> Iterator[History]:
    """`edges` are a pair's before its cutoff, at these `positions`. For each of `rows`, a history without it."""
    rest = edges[~np.isin(np.arange(len(edges)), rows)]
    # A history needs an edge, so there is one more, just out of sight.
    unseen = replace(whole.at(np.zeros(1, np.int64)), times=np.array([cutoff]))
    segment = Segment.index(Edges.concatenate([rest, unseen]), whole.undirected)
    base = History.of((segment,), whole.node_features, whole.node_count)
    positions = np.append(positions, len(whole))
    for row in rows:
        local = growing.extended(base, edges[rows[rows != row]], names, symmetric=False)
        whole_positions = np.concatenate([positions[:row], positions[row + 1 :] - 1])
        yield _Without(
            local.segments,
            local.node_features,
            local.node_count,
            local.revoked,
            whole,
            edges[row[None]],
            int(positions[row]),
            whole_positions,
        )


@dataclass(frozen=True, eq=False)
class _Without(History):
    """Its segments hold only the two ends' edges. Whatever is counted over all edges comes from the whole."""

    whole: History
    removed: Edges
    removed_position: int
    whole_positions: Ints
    """The position in the whole, less that edge, of each edge here."""

    @cached_property
    def first_time(self) -> int:
        return self.whole.first_time

    @cached_property
    def steps(self) -> SignedSteps:
        position = np.array([self.removed_position])
        its_own = spliced(self.whole, self.removed, position, position + 1)
        return [*self.whole.steps, *((-sign, steps) for sign, steps in its_own)]

    def count_before(self, times: Ints) -> Ints:
        counts: Ints = self.whole.count_before(times) - (self.removed.times[0] < times)
        return counts

    def positions(self, level: int, local: Ints) -> Ints:
        return self.whole_positions.take(super().positions(level, local))

    def shares(self, visible: Ints) -> Iterator[tuple[Segment, Ints]]:
        return super().shares(self.whole_positions.searchsorted(visible))

    def totals(self, nodes: Ints, column: Ints, boundaries: Ints) -> Ints:
        entries = (nodes[:, None] == self.removed.ends[0]).sum(axis=1)
        was_counted = self.removed.times[0] < boundaries[:, column]
        totals: Ints = self.whole.totals(nodes, column, boundaries) - entries * was_counted
        return totals
