"""What comes next: how often a node that had just met one of the source's last partners went on to the destination."""

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.features.scales import log_count
from dtrt.history import Views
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
    maybe = [steps.may_link(recent, dst) for _, steps in history.steps]
    cells = maybe[0] if len(maybe) == 1 else np.unique(np.concatenate(maybe))
    back, pair = np.divmod(cells, len(dst))
    ends = np.array([recent.take(cells), dst[pair]])
    view = source[pair]
    column = views.column[view]

    counts = np.zeros(ends.size, np.int64)
    at_pace = np.zeros(len(cells), np.int64)
    for sign, steps in history.steps:
        rows, groups = steps.find(ends.ravel(), ends[::-1].ravel())
        if not len(rows):
            continue
        own = steps.count(groups, column.take(rows, mode="wrap"), cutoffs)
        counts[rows] += sign * own
        # Steps from the newest partner come first.
        if newest := rows.searchsorted(back.searchsorted(1)):
            at = view[rows[:newest]]
            paces = pace_of(views.cutoff[at] - latest.times[at, 0])
            at_pace[rows[:newest]] += sign * steps.count_at_pace(groups[:newest], own[:newest], paces)

    if len(found := counts.nonzero()[0]):
        way, cell = np.divmod(found, len(cells))
        edges = history.totals(ends[0, cell], column[cell], cutoffs[None])[0]
        place = pair[cell] * features.shape[1] + 4 * back[cell] + way
        features.put(place, log_count(counts[found]))
        features.put(place + 2, _share(counts[found], edges))
        cell = at_pace.nonzero()[0]
        features[pair[cell], -2] = log_count(at_pace[cell])
        features[pair[cell], -1] = _share(at_pace[cell], counts[cell])
    return features


def _share(part: Ints, whole: Ints) -> Floats:
    share: Floats = np.sqrt(np.divide(part, whole + 1, dtype=np.float32)) * _SHARE_SCALE
    return share
