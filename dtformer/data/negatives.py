"""Draw the destinations that a real edge is set against."""

from dataclasses import dataclass

import numpy as np

from dtformer.data.dataset import Dataset
from dtrt.arrays import Flags, Floats, Ints
from dtrt.history import Queries, Segment, pack
from dtrt.history.entries import DESTINATION, entry_at, opposite
from dtrt.history.steps import Steps, can_step

_RECENT_PARTNERS = 32
_RECENT_EDGES = 2000
_NO_DRAW = 1e30  # A boost that takes a place out of the loss.


@dataclass(frozen=True)
class CandidateLists:
    """Real edges, each against other destinations for its source."""

    src: Ints
    candidates: Ints
    """(edges, 1 + negatives), with the real destination first."""
    cutoffs: Ints
    log_boost: Floats | float = 0.0
    """For each candidate, the log of how much likelier it was to be drawn than under a uniform draw."""

    def only(self, rows: slice | Ints) -> "CandidateLists":
        boost = self.log_boost if isinstance(self.log_boost, float) else self.log_boost[rows]
        return CandidateLists(self.src[rows], self.candidates[rows], self.cutoffs[rows], boost)

    def queries(self) -> Queries:
        """Every candidate with its source, list after list."""
        width = self.candidates.shape[1]
        return Queries(
            np.stack([self.src.repeat(width), self.candidates.ravel()], axis=1), self.cutoffs.repeat(width)
        )


class Negatives:
    """Uniform draws, mixed with a `hard` share: the source's recent partners, the graph's recent destinations and, for
    a network that sees steps, the nodes that have followed the source's last partners.

    Most uniform draws are too easy to teach anything. Subtracting `log_boost` from the logits undoes the mixture's
    bias, so the network still learns the odds against a uniformly random destination.
    """

    def __init__(
        self, data: Dataset, split: range, count: int, hard: float = 0.0, growing: bool = False
    ) -> None:
        """With `growing`, an edge's uniform draws leave out the destinations that first appear long after it.

        Early edges would otherwise meet mostly nodes that do not exist yet, which no later query does.
        """
        self._data, self._count, self._hard, self._growing = data, count, hard, growing
        ends = data.arrivals(split)
        nodes, first = np.unique(ends, return_index=True)
        self._pool = nodes[first.argsort()]
        self._births = np.sort(first) // ends.shape[1]
        self._place = np.full(len(data.nodes), len(nodes))
        self._place[self._pool] = np.arange(len(nodes))

    def draw(self, positions: Ints, rng: np.random.Generator, shift_grid: bool = False) -> CandidateLists:
        real = self._data.queries(positions, rng, shift_grid)
        src = real.ends[:, 0]
        cutoffs = real.cutoffs
        sizes = np.full((len(src), 1), len(self._pool))
        if self._growing:
            sizes[:, 0] = self._births.searchsorted(positions + positions // 8, "right")
        drawn = self._pool[rng.integers(sizes, size=(len(src), self._count))]
        candidates = np.concatenate([real.ends[:, 1:], drawn], axis=1)
        boost = (
            self._harden(src, candidates, cutoffs, sizes, rng) if self._hard else np.ones(candidates.shape)
        )
        return CandidateLists(src, candidates, cutoffs, np.log(boost).astype(np.float32))

    def _harden(
        self, src: Ints, candidates: Ints, cutoffs: Ints, sizes: Ints, rng: np.random.Generator
    ) -> Floats:
        """Replace some of the negatives in place, and give every candidate's boost."""
        index, runs = self._data.index, self._data.index.by_node
        src = src[:, None]
        visible = index.count_before(cutoffs)[:, None]
        stop = runs.stop(src, visible)
        partner_count = np.minimum(stop - runs.start(src), _RECENT_PARTNERS)
        edge_count = np.minimum(visible, _RECENT_EDGES)
        partners = index.neighbours(stop - 1 - np.arange(_RECENT_PARTNERS))
        partners = np.where(np.arange(_RECENT_PARTNERS) < partner_count, partners, -1)
        last = min(self._data.features.settings.step_partners, _RECENT_PARTNERS)
        each = self._hard / (3 if last else 2)
        partner_share, edge_share = each * (partner_count > 0), each * (edge_count > 0)
        step_share = partner_share * bool(last)

        negatives = candidates[:, 1:]
        kind, place = rng.random((2, *negatives.shape))
        sides = 2 if self._data.schema.symmetric else 1
        side = DESTINATION - rng.integers(sides, size=place.shape)
        recent = entry_at(visible - 1 - (place * edge_count).astype(np.int64), side)
        np.copyto(negatives, index.ends.take(recent, mode="clip"), where=kind < partner_share + edge_share)
        partner = np.take_along_axis(partners, (place * partner_count).astype(np.int64), axis=1)
        np.copyto(negatives, partner, where=kind < partner_share)

        if last:
            followers = _Followers(index, partners[:, :last], visible)
            drawn, found = followers.draw(place, rng)
            stepped = kind > 1 - step_share
            np.copyto(negatives, drawn, where=stepped & found)

        as_partner = (candidates[:, :, None] == partners[:, None]).sum(axis=2) / np.maximum(partner_count, 1)
        received = index.received
        arrivals = (
            received[runs.stop(candidates, visible)] - received[runs.stop(candidates, visible - edge_count)]
        )
        as_recent = arrivals / np.maximum(edge_count * sides, 1)
        boost: Floats = (1 - partner_share - edge_share - step_share) * (self._place[candidates] < sizes)
        boost += sizes * (partner_share * as_partner + edge_share * as_recent)
        if last:
            boost += (
                sizes * step_share * followers.chance(self._data.features.history.steps[0][1], candidates)
            )
            boost[:, 1:][stepped & ~found] = _NO_DRAW
        return boost


class _Followers:
    """A walk: one of the source's last partners, one of that partner's edges, and where its other end went next."""

    def __init__(self, index: Segment, partners: Ints, visible: Ints) -> None:
        """`partners` is (edges, last), with -1 where a source has fewer."""
        self._index, self._visible = index, visible
        self._partners = np.maximum(partners, 0)
        self._start = index.by_node.start(self._partners)
        self._edges = (index.by_node.stop(self._partners, visible) - self._start) * (partners >= 0)
        self._count = np.maximum((partners >= 0).sum(axis=1, keepdims=True), 1)

    def draw(self, place: Floats, rng: np.random.Generator) -> tuple[Ints, Flags]:
        """For each number from 0 to 1, a node, and whether the walk got that far."""
        index, runs = self._index, self._index.by_node
        which = (rng.random(place.shape) * self._count).astype(np.int64)
        start, edges = (np.take_along_axis(each, which, axis=1) for each in (self._start, self._edges))
        entries = opposite(runs.entries(start + (place * edges).astype(np.int64)))
        walker = index.ends.take(entries)
        following = runs.keys.searchsorted(pack(walker, entries)) + 1
        found = (following < runs.stop(walker, self._visible)) & can_step(
            runs.entries(following), index.undirected
        )
        return index.neighbours(following), found

    def chance(self, steps: Steps, candidates: Ints) -> Floats:
        """That one walk ends at each of (edges, n) candidates."""
        partners, nodes, visible = np.broadcast_arrays(
            self._partners[:, None], candidates[:, :, None], self._visible[:, None]
        )
        rows, groups = steps.find(partners.ravel(), nodes.ravel())
        counts = np.zeros(partners.shape)
        counts.put(rows, steps.runs.stop(groups, visible.take(rows)) - steps.runs.start(groups))
        each_step = (self._edges > 0) / np.maximum(self._edges, 1) / self._count
        chance: Floats = (counts * each_step[:, None]).sum(axis=2)
        return chance
