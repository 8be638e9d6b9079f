"""Rules that need no training. A model that does not beat them is not worth deploying."""

import numpy as np

from dtformer.data.negatives import CandidateLists
from dtrt.arrays import Floats, Ints
from dtrt.history import History, Runs, Segment, Views


def baseline_scores(whole: History, lists: CandidateLists) -> dict[str, Floats]:
    """Each rule's (edges, candidates) scores, from the edges before each edge's cutoff."""
    queries = lists.queries()
    (history,) = whole.segments
    views = Views.of(whole, queries)
    start = history.by_node.start(views.node)
    stop = start + views.count
    dst = views.pairs[:, 1]
    groups = history.find_pairs(queries.ends, queries.ends[:, ::-1])
    row, side = np.nonzero(groups < len(history.pairs))
    met, runs = groups[row, side], history.by_pair
    contacts = np.zeros(groups.shape, np.int64)
    contacts[row, side] = _last_seen(history, runs, runs.start(met), runs.stop(met, views.visible[dst[row]]))
    contact = np.maximum(*contacts.T)
    active = _last_seen(history, history.by_node, start, stop)[dst]
    scores = {
        "EdgeBank": contacts[:, 0] > 0,
        "Recency": np.where(contact > 0, len(history.times) + contact, active),
        "Popularity": (history.received[stop] - history.received[start])[dst],
    }
    return {name: score.astype(np.float64).reshape(lists.candidates.shape) for name, score in scores.items()}


def _last_seen(history: Segment, runs: Runs, start: Ints, stop: Ints) -> Ints:
    """A number that rises with the time of each run's last edge, or 0 if the run is empty."""
    return np.where(stop > start, history.count_before(history.times[runs.positions(stop - 1)]) + 1, 0)
