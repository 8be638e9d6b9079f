"""Rules that need no training. A model that does not beat them is not worth deploying."""

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.history import History, Runs


def baseline_scores(history: History, ends: Ints, now: Ints) -> dict[str, Floats]:
    """Each rule's score for (pairs, 2) ends, from the edges before each pair's moment."""
    cut, dst = history.cut(now), ends[:, 1]
    forward, backward = (
        _last_seen(history, history.by_pair, groups, cut)
        for groups in history.find_pairs(ends, ends[:, ::-1]).T
    )
    contact = np.maximum(forward, backward)
    runs, received = history.by_node, history.tallies[-2]
    scores = {
        "EdgeBank": forward > 0,
        "Recency": np.where(contact > 0, len(history.times) + contact, _last_seen(history, runs, dst, cut)),
        "Popularity": received[runs.stop(dst, cut)] - received[runs.start(dst)],
    }
    return {name: score.astype(np.float64) for name, score in scores.items()}


def _last_seen(history: History, runs: Runs, groups: Ints, cut: Ints) -> Ints:
    """A number that rises with the time of each group's last visible edge, or 0 if it has none."""
    stop = runs.stop(groups, cut)
    return np.where(stop > runs.start(groups), history.cut(history.times[runs.entries(stop - 1) >> 1]) + 1, 0)
