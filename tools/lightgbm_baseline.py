"""The opponent: LightGBM on 36 hand-made count and recency features."""

import lightgbm
import numpy as np

from dtformer.dataset import Dataset
from dtformer.negatives import Contest, Negatives
from dtrt.arrays import Floats, Ints
from dtrt.features.scales import limits
from dtrt.history import Runs, Segment

TRAINING_EDGES, NEGATIVES, TREES, LEAVES = 20_000, 40, 100, 31
SPANS = (1, 2, 4, 8, 16, 64)


class Baseline:
    def __init__(self, data: Dataset, seed: int = 0, threads: int = 0) -> None:
        self._data, self._threads = data, threads
        self._partners = Partners(data.edges)
        positions = np.array(data.training[-TRAINING_EDGES:])
        contest = Negatives(data, data.training, NEGATIVES).draw(positions, np.random.default_rng(seed))
        real = np.zeros(contest.candidates.shape)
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
        self.booster = lightgbm.train(
            parameters, lightgbm.Dataset(self.features(contest), real.ravel()), TREES
        )

    def score(self, contest: Contest) -> Floats:
        """(edges, candidates)."""
        scores = self.booster.predict(self.features(contest), raw_score=True, num_threads=self._threads)
        return scores.reshape(contest.candidates.shape)

    def features(self, contest: Contest) -> Floats:
        history, grid = self._data.edges, self._data.features.grid
        ends, now = contest.pairs()
        # "The last 0 snapshots" is the query's own so far, which is empty under snapshot history.
        back = limits(self._data.features.history, grid.start(contest.now), grid, SPANS)
        cuts = history.cut(np.column_stack([contest.now, back.T]))
        cuts = cuts.repeat(contest.candidates.shape[1], axis=0)
        src, dst = (_counts_and_gap(history.by_node, nodes, cuts) for nodes in ends.T)
        forward, backward = (
            _counts_and_gap(history.by_pair, groups, cuts)
            for groups in history.find_pairs(ends, ends[:, ::-1]).T
        )
        runs, received = history.by_node, history.received
        start, stop = runs.start(ends), runs.stop(ends, cuts[:, :1])
        born = history.times[runs.entries(start[:, 1]) >> 1]
        columns = [
            *src,
            *dst,
            *(forward[:-1] + backward[:-1]),
            np.fmin(forward[-1], backward[-1]),
            *forward[-2:],
            *backward[-2:],
            *(received[stop] - received[start]).T,
            np.where(stop[:, 1] > start[:, 1], (now - born) / grid.width, np.nan),
            self._partners.shared(contest).ravel(),
            ends[:, 0] == ends[:, 1],
        ]
        return np.stack(columns, axis=1, dtype=np.float32)


class Partners:
    """Each node's distinct neighbours, in the order that it first met them."""

    def __init__(self, history: Segment) -> None:
        self._history = history
        _, first = np.unique(np.sort(history.ends, axis=1), axis=0, return_index=True)
        entries = np.concatenate([2 * first, 2 * first + 1])
        self._runs = Runs.build(history.ends.take(entries), entries, len(history.by_node.starts) - 1)
        self._others = history.ends.take(self._runs.entries(np.arange(len(entries))) ^ 1)

    def shared(self, contest: Contest) -> Ints:
        """(edges, candidates): common neighbours over the whole visible history."""
        shared = np.empty_like(contest.candidates)
        for row, cut in enumerate(self._history.cut(contest.now)):
            two_steps = self._of(self._of(contest.src[row : row + 1], cut), cut)
            shared[row] = np.bincount(two_steps, minlength=len(self._runs.starts))[contest.candidates[row]]
        return shared

    def _of(self, nodes: Ints, cut: Ints) -> Ints:
        start = self._runs.start(nodes)
        counts = self._runs.stop(nodes, cut) - start
        return self._others[np.arange(counts.sum()) + (start - counts.cumsum() + counts).repeat(counts)]


def _counts_and_gap(runs: Runs, groups: Ints, cuts: Ints) -> Floats:
    """(spans + 3, pairs): entries since each earlier cut, and then edges since the last entry."""
    stops = runs.stop(groups[:, None], cuts)
    gap = np.where(stops[:, 0] > stops[:, -1], cuts[:, 0] - (runs.entries(stops[:, 0] - 1) >> 1), np.nan)
    return np.vstack([(stops[:, :1] - stops[:, 1:]).T, gap], dtype=np.float32)
