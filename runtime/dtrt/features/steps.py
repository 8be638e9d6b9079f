"""What comes next: how often a node that had just met one of the source's last partners went on to the destination."""

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.features.scales import log_count
from dtrt.history import History, Views
from dtrt.history.steps import pace_of
from dtrt.history.views import Latest

_NOBODY = np.iinfo(np.int32).max
_SHARE_SCALE = 3  # Brings shares to the size of the other inputs.


def step_features(views: Views, latest: Latest, partners: int, source: Ints, dst: Ints) -> Floats:
    """(pairs, 4 * partners + 2), for the view of each pair's source and the node of its destination.

    For each partner, newest first: the steps from it to the destination and those back, and both as shares of the
    partner's edges. Then the steps from the newest that had the source's present pace, and their share of all paces.
    """
    history, cutoffs = views.history, views.distinct_cutoffs
    recent = latest.neighbours[:, :partners].T
    recent = np.where(np.arange(len(recent))[:, None] < views.count, recent, _NOBODY).take(source, axis=1)
    dst = dst.astype(np.int32)
    features = np.zeros((len(dst), 4 * partners + 2), np.float32)

    # A cell is one partner of one pair. Those with no step stay zero.
    maybe = [steps.filter.passing(recent, dst) for _, steps in history.steps]
    cells = maybe[0] if len(maybe) == 1 else np.unique(np.concatenate(maybe))
    back, pair = np.divmod(cells, len(dst))
    ends = np.array([recent.take(cells), dst[pair]])
    view = source[pair]
    column = views.column[view]

    newest = view[: back.searchsorted(1)]  # The cells of the newest partner come first.
    paces = pace_of(views.cutoff[newest] - latest.times[newest, 0])
    counts, at_pace = count_steps(history, ends, column, cutoffs, paces)

    if not counts.any():
        return features
    way, cell = counts.nonzero()
    edges = history.totals(ends[0, cell], column[cell], cutoffs[None])[0]
    place, found = pair[cell] * features.shape[1] + 4 * back[cell] + way, counts[way, cell]
    features.put(place, log_count(found))
    features.put(place + 2, _share(found, edges))
    cell = at_pace.nonzero()[0]
    features[pair[cell], -2] = log_count(at_pace[cell])
    features[pair[cell], -1] = _share(at_pace[cell], counts[0, cell])
    return features


def count_steps(history: History, ends: Ints, column: Ints, cutoffs: Ints, paces: Ints) -> tuple[Ints, Ints]:
    """For (2, n) nodes, each before its `column` of the cutoffs: the steps from the first to the second, and back.

    The first few may have `paces`, and it also gives their steps forward at that pace.
    """
    counts = np.zeros(ends.size, np.int64)
    at_pace = np.zeros(len(paces), np.int64)
    for sign, steps in history.steps:
        rows, groups = steps.find(ends.ravel(), ends[::-1].ravel())
        if not len(rows):
            continue
        own = steps.count(groups, column.take(rows, mode="wrap"), cutoffs)
        counts[rows] += sign * own
        if len(paced := rows[: rows.searchsorted(len(paces))]):
            at_pace[paced] += sign * steps.count_at_pace(
                groups[: len(paced)], own[: len(paced)], paces[paced]
            )
    return counts.reshape(ends.shape), at_pace


def _share(part: Ints, whole: Ints) -> Floats:
    share: Floats = np.sqrt(np.divide(part, whole + 1, dtype=np.float32)) * _SHARE_SCALE
    return share
