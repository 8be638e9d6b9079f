"""Each source's best destinations, in bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Flags, Floats, Ints
from dtrt.backends.split import SplitRunner
from dtrt.errors import InputError
from dtrt.history import Queries, pack, unpack
from dtrt.history.keys import changes, ranges, ranks, stretches
from dtrt.schema.nodes import Unknown
from dtrt.scoring import retrieval, shortlist
from dtrt.scoring.predictor import Predictor
from dtrt.tables.parsing.ids import find_nodes
from dtrt.tables.readers.queries import for_each_time

_ACTIVE, _ACTIVE_PER_RESULT = 500, 8
_RECENT_EDGES = 2**17
# Where the network can retrieve, it fills a share of those places, and fewer of the most active nodes are needed.
_FAVOURED_SHARE, _ACTIVE_SHARE, _RECENT_SHARE = 0.4, 0.15, 1 / 16
_WORTH_A_SHORTLIST = 4
_PAIRS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Recommendations:
    """Results for some sources, each source's best first."""

    rows: Ints
    ranks: Ints
    """From 0."""
    ids: list[str]
    scores: Floats
    queries: Queries


class Recommender:
    def __init__(
        self, predictor: Predictor, k: int, candidates: Any, *, exclude_seen: bool, exact: bool
    ) -> None:
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number from 1, not {k!r:.60}.")
        self._predictor = predictor
        self._nodes = predictor.state.nodes
        self._history = predictor.state.history
        self._exclude_seen = exclude_seen
        self._unknown: Unknown = {}
        self._given = None
        if candidates is not None:
            listed = sorted(candidates, key=str) if isinstance(candidates, set | frozenset) else candidates
            self._given = np.unique(find_nodes(self._nodes, listed, 1, self._unknown, "candidates"))
        self._strangers = [text for _, text in self._unknown]
        size = self._nodes.destinations if self._given is None else len(self._given)
        self.k = min(int(k), size)
        self._active = max(_ACTIVE, _ACTIVE_PER_RESULT * self.k)
        self._exact = exact or size <= _WORTH_A_SHORTLIST * self._active
        self._near = 1 + shortlist.PARTNERS + shortlist.FOLLOWERS + shortlist.LED * self._history.undirected
        self._favoured, self._recent = 0, _RECENT_EDGES
        if not isinstance(predictor.backend.runner, SplitRunner):
            self._near += shortlist.SECOND_HOPS
        else:
            self._near += retrieval.NEWCOMERS
            self._favoured = math.ceil(self._active * _FAVOURED_SHARE)
            self._active = math.ceil(self._active * _ACTIVE_SHARE)
            self._recent = int(_RECENT_EDGES * _RECENT_SHARE)
        self.pairs_per_source = size if self._exact else self._active + self._favoured + self._near

    def table(self, src: Any, time: Any) -> tuple[NDArray[np.object_], Floats]:
        """Ids and scores, one row for each source, as wide as the longest."""
        ticks = self._predictor.ticks(time)
        sources = self.sources(src, ticks)
        blocks = list(self.blocks(sources, ticks))
        shape = len(sources), max((int(block.ranks.max(initial=-1)) + 1 for block in blocks), default=0)
        ids, scores = np.full(shape, None, object), np.full(shape, np.nan)
        for block in blocks:
            ids[block.rows, block.ranks] = np.array(block.ids, object)
            scores[block.rows, block.ranks] = block.scores
        return ids, scores

    def sources(self, src: Any, ticks: Ints | None) -> Ints:
        return for_each_time(find_nodes(self._nodes, src, 0, dict(self._unknown)), ticks, src)

    def blocks(self, sources: Ints, ticks: Ints | None) -> Iterator[Recommendations]:
        """In order of source among those with the same cutoff."""
        cutoffs = self._predictor.state.features.cutoffs(ticks, len(sources))
        order = cutoffs.argsort(kind="stable")
        for rows in (order[same] for same in stretches(cutoffs[order])):
            cutoff = int(cutoffs[rows[0]])
            # A source passes over itself, and may have seen as many of the most active nodes as it has edges.
            skipped = np.ones(len(rows), np.int64)
            if self._exclude_seen:
                skipped += self._history.edge_counts(sources[rows], cutoff)
            pool = self._pool(cutoff, self._active + int(skipped.max()))
            widths = np.minimum(skipped + (len(pool) if self._exact else self._active), len(pool))
            block = (widths + self._favoured + self._near).cumsum() // _PAIRS_AT_ONCE
            for part in stretches(block):
                row, node = self._pairs(sources[rows[part]], cutoff, pool, widths[part], skipped[part])
                yield self._best(rows[part], sources[rows[part]], cutoff, row, node)

    def _pool(self, cutoff: int, wanted: int) -> Ints:
        """Every candidate if the search is exact, and otherwise at least the most active `wanted`, in that order."""
        active: Ints = np.empty(0, np.int64)
        if not self._exact:
            active = shortlist.most_active(self._history, cutoff, self._recent)
            active = active[self._eligible(active)]
            if len(active) >= wanted:
                return active
        every, edges = retrieval.destinations(self._predictor.state, cutoff, self._given)
        if self._exact:
            return every
        rest = every[np.argsort(-edges, kind="stable")]
        return np.concatenate([active, rest[~np.isin(rest, active)]])

    @cached_property
    def _is_item(self) -> Flags:
        return self._nodes.is_item()

    def _eligible(self, nodes: Ints) -> Flags:
        if self._given is not None:
            return np.isin(nodes, self._given)
        known = nodes < len(self._nodes)
        return known & self._is_item.take(nodes, mode="clip") if self._nodes.bipartite else known

    def _pairs(
        self, sources: Ints, cutoff: int, pool: Ints, widths: Ints, skipped: Ints
    ) -> tuple[Ints, Ints]:
        """The rows of the sources and their candidates, sorted."""
        every_row = np.arange(len(sources)).repeat(widths)
        row, node = self._allowed(sources, cutoff, every_row, pool[ranges(np.zeros_like(widths), widths)])
        if self._exact:
            return row, node
        leading = ranks(changes(row)) < self._active
        more_rows, more = map(np.concatenate, zip(*self._suggested(sources, cutoff, skipped), strict=True))
        eligible = self._eligible(more)
        more_rows, more = self._allowed(sources, cutoff, more_rows[eligible], more[eligible])
        keys = np.sort(np.concatenate([pack(row[leading], node[leading]), pack(more_rows, more)]))
        return unpack(keys[changes(keys)])

    def _suggested(self, sources: Ints, cutoff: int, skipped: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Each source's own part of the shortlist."""
        state = self._predictor.state
        around = shortlist.Around(self._history, sources, cutoff)
        yield around.partners()
        if last := state.features.settings.step_partners:
            yield around.followers(last)
            if self._history.undirected:
                yield around.led()
        runner = self._predictor.backend.runner_for(len(sources) * self.pairs_per_source)
        if isinstance(runner, SplitRunner):
            counts = self._favoured + np.minimum(skipped, shortlist.PARTNERS)
            yield retrieval.favoured(runner, state, sources, cutoff, counts, self._given)
        else:
            yield around.second_hops()

    def _allowed(self, sources: Ints, cutoff: int, row: Ints, node: Ints) -> tuple[Ints, Ints]:
        kept = (node != sources[row]) | (self._given is not None)
        if self._exclude_seen:
            seen = self._history.contacts(sources[row], node, np.zeros_like(row), np.array([[cutoff]]))
            kept[seen.rows] = False
        return row[kept], node[kept]

    def _best(self, rows: Ints, sources: Ints, cutoff: int, row: Ints, node: Ints) -> Recommendations:
        queries = Queries.at(np.stack([sources[row], node], axis=1), cutoff)
        logits = self._predictor.run(queries)
        place = ranks(changes(row))
        best = np.lexsort((-logits, row))[place < self.k]
        ids = self._nodes.names_with(self._strangers, node[best])
        scores = self._predictor.state.calibration(logits[best])
        return Recommendations(rows[row[best]], place[place < self.k], ids, scores, queries[best])
