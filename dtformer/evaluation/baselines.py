"""Rules that need no training. A model that does not beat them is not worth deploying."""

import numpy as np

from dtformer.data.negatives import CandidateLists
from dtrt.arrays import Floats, Ints
from dtrt.history import History, Runs, Segment, Views


def baseline_scores(history: History, lists: CandidateLists) -> dict[str, Floats]:
    """Each rule's (edges, candidates) scores, from the edges before each edge's cutoff."""
    queries = lists.queries()
    (index,) = history.segments
    views = Views.of(history, queries)
    start = index.by_node.start(views.node)
    stop = start + views.count
    dst = views.pairs[:, 1]
    groups = index.find_pairs(queries.ends, queries.ends[:, ::-1])
    row, side = np.nonzero(groups < len(index.pairs))
    met = groups[row, side]
    runs = index.by_pair
    contacts = np.zeros(groups.shape, np.int64)
    contacts[row, side] = _last_seen(index, runs, runs.start(met), runs.stop(met, views.visible[dst[row]]))
    contact = np.maximum(*contacts.T)
    active = _last_seen(index, index.by_node, start, stop)[dst]
    scores = {
        "EdgeBank": contacts[:, 0] > 0,
        "Recency": np.where(contact > 0, len(index.times) + contact, active),
        "Popularity": (index.received[stop] - index.received[start])[dst],
    }
    return {name: score.astype(np.float64).reshape(lists.candidates.shape) for name, score in scores.items()}


def _last_seen(index: Segment, runs: Runs, start: Ints, stop: Ints) -> Ints:
    """A number that rises with the time of each run's last edge, or 0 if the run is empty."""
    return np.where(stop > start, index.count_before(index.times[runs.positions(stop - 1)]) + 1, 0)
