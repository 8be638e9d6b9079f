"""The opponent: LightGBM on 36 hand-made count and recency features."""

import lightgbm
import numpy as np

from dtformer.data.dataset import Dataset
from dtformer.data.negatives import CandidateLists, Negatives
from dtrt.arrays import Floats, Ints
from dtrt.features.scales import boundaries
from dtrt.history import Runs, Segment
from dtrt.history.entries import DESTINATION, SOURCE, entry_at, opposite

TRAINING_EDGES, NEGATIVES, TREES, LEAVES = 20_000, 40, 100, 31
SPANS = (1, 2, 4, 8, 16, 64)


class Baseline:
    def __init__(self, data: Dataset, seed: int = 0, threads: int = 0) -> None:
        self._data, self._threads = data, threads
        self._partners = Partners(data.index)
        positions = np.array(data.training[-TRAINING_EDGES:])
        lists = Negatives(data, data.training, NEGATIVES).draw(positions, np.random.default_rng(seed))
        real = np.zeros(lists.candidates.shape)
        real[:, 0] = 1
        parameters = {
            "objective": "binary",
            "num_leaves": LEAVES,
            "seed": seed,
            "verbose": -1,
            "num_threads": threads,
        }
        parameters |= {
            "lambda_l2": 10
        }  # Without it, nearly pure leaves take huge steps and ruin the top ranks.
        self.booster = lightgbm.train(parameters, lightgbm.Dataset(self.features(lists), real.ravel()), TREES)

    def score(self, lists: CandidateLists) -> Floats:
        """(edges, candidates)."""
        scores = self.booster.predict(self.features(lists), raw_score=True, num_threads=self._threads)
        return scores.reshape(lists.candidates.shape)

    def features(self, lists: CandidateLists) -> Floats:
        index, grid = self._data.index, self._data.features.grid
        queries = lists.queries()
        ends, cutoffs = queries.ends, queries.cutoffs
        # "The last 0 snapshots" is the query's own so far, which is empty under snapshot history.
        back = boundaries(self._data.features.history, grid.start(lists.cutoffs), grid, SPANS)
        visible = index.count_before(np.column_stack([lists.cutoffs, back.T]))
        visible = visible.repeat(lists.candidates.shape[1], axis=0)
        src, dst = (_counts_and_gap(index.by_node, nodes, visible) for nodes in ends.T)
        forward, backward = (
            _counts_and_gap(index.by_pair, groups, visible)
            for groups in index.find_pairs(ends, ends[:, ::-1]).T
        )
        runs, received = index.by_node, index.received
        start, stop = runs.start(ends), runs.stop(ends, visible[:, :1])
        born = index.times[runs.positions(start[:, 1])]
        columns = [
            *src,
            *dst,
            *(forward[:-1] + backward[:-1]),
            np.fmin(forward[-1], backward[-1]),
            *forward[-2:],
            *backward[-2:],
            *(received[stop] - received[start]).T,
            np.where(stop[:, 1] > start[:, 1], (cutoffs - born) / grid.width, np.nan),
            self._partners.shared(lists).ravel(),
            ends[:, 0] == ends[:, 1],
        ]
        return np.stack(columns, axis=1, dtype=np.float32)


class Partners:
    """Each node's distinct neighbours, in the order that it first met them."""

    def __init__(self, index: Segment) -> None:
        self._index = index
        _, first = np.unique(np.sort(index.ends, axis=1), axis=0, return_index=True)
        entries = np.concatenate([entry_at(first, SOURCE), entry_at(first, DESTINATION)])
        self._runs = Runs.build(index.ends.take(entries), entries, len(index.by_node.starts) - 1)
        self._others = index.ends.take(opposite(self._runs.entries(np.arange(len(entries)))))

    def shared(self, lists: CandidateLists) -> Ints:
        """(edges, candidates): common neighbours over the whole visible history."""
        shared = np.empty_like(lists.candidates)
        for row, edges_before in enumerate(self._index.count_before(lists.cutoffs)):
            two_steps = self._of(self._of(lists.src[row : row + 1], edges_before), edges_before)
            shared[row] = np.bincount(two_steps, minlength=len(self._runs.starts))[lists.candidates[row]]
        return shared

    def _of(self, nodes: Ints, edges_before: Ints) -> Ints:
        start = self._runs.start(nodes)
        counts = self._runs.stop(nodes, edges_before) - start
        return self._others[np.arange(counts.sum()) + (start - counts.cumsum() + counts).repeat(counts)]


def _counts_and_gap(runs: Runs, groups: Ints, visible: Ints) -> Floats:
    """(spans + 3, pairs): entries since each earlier cut, and then edges since the last entry."""
    stops = runs.stop(groups[:, None], visible)
    gap = np.where(stops[:, 0] > stops[:, -1], visible[:, 0] - runs.positions(stops[:, 0] - 1), np.nan)
    return np.vstack([(stops[:, :1] - stops[:, 1:]).T, gap], dtype=np.float32)
