"""Lay new edges on a history, and merge its newest segments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import lt

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history.keys import changes, distinct
from dtrt.history.segment import Segment, canonical_order, pair_keys
from dtrt.history.whole import NEVER, History, revoke

Names = Callable[[Ints], Sequence[str]]
"""For each node, a text that sorts as its id does."""
_PROBES = 48  # A few edges probe many places in each step of a search, and many edges one.


def extended(
    history: History, ends: Ints, times: Ints, features: Floats, names: Names, *, symmetric: bool
) -> History:
    """The history with one more segment, of edges given in any order. If `symmetric`, so are each edge's ends."""
    ends, times, features = _ordered(ends, times, features, symmetric, names)
    parts = [
        (level, part, _count_before(part, ends, times, features, names)) for level, part in history.filled
    ]
    before = sum((count for _, _, count in parts), np.zeros(len(times), np.int64))

    keys = pair_keys(ends[:, 0], ends[:, 1], history.undirected)
    order = keys.argsort(kind="stable")
    leading = order[changes(keys[order])]
    # The level, the local position and the position of each of these pairs' first edge so far.
    standing = np.full((3, len(leading)), NEVER)
    for level, part, _ in parts:
        rows, groups = part.met(keys[leading])
        if len(rows):
            local = part.by_pair.entries(part.by_pair.start(groups)) >> 1
            own = np.array([np.full(len(rows), level), local, history.positions(level, local)])
            standing[:, rows] = np.where(own[2] < standing[2, rows], own, standing[:, rows])
    first = before[leading] <= standing[2]
    firsts = np.zeros(len(times), bool)
    firsts[leading[first]] = True
    revokes = np.ascontiguousarray(standing[:2, first & (standing[2] < NEVER)].T)

    segment = Segment.index(
        ends, times, features, history.undirected, before=before, firsts=firsts, revokes=revokes
    )
    segments = (*history.segments, segment)
    return replace(history, segments=segments, revoked=revoke(segments, history.revoked))


def merged(history: History) -> History:
    """The same history, with its last two segments as one. Neither may be the first."""
    *rest, older, newer = history.segments
    old_before, old_firsts, old_revokes = older.on_older
    before, new_firsts, revokes = newer.on_older
    passed = older.places.searchsorted(before)
    order = np.empty(len(older) + len(newer), np.int64)
    from_older = np.ones(len(order), bool)
    from_older[slots := passed + np.arange(len(newer))] = False
    order[from_older], order[slots] = np.arange(len(older)), np.arange(len(older), len(order))

    firsts, settled = np.concatenate([old_firsts, new_firsts]), revokes[:, 0] == len(rest)
    firsts[revokes[settled, 1]] = False
    segment = Segment.index(
        np.concatenate([older.ends, newer.ends]).take(order, axis=0),
        np.concatenate([older.times, newer.times]).take(order),
        np.concatenate([older.edge_features, newer.edge_features]).take(order, axis=0),
        history.undirected,
        before=np.concatenate([old_before, before - passed]).take(order),
        firsts=firsts.take(order),
        revokes=np.concatenate([old_revokes, revokes[~settled]]),
    )
    return replace(history, segments=(*rest, segment), revoked=(*history.revoked[:-2], history.revoked[-1]))


def _ordered(
    ends: Ints, times: Ints, features: Floats, symmetric: bool, names: Names
) -> tuple[Ints, Ints, Floats]:
    if symmetric:
        swapped = _precedes(ends[:, 1], ends[:, 0], names)
        ends = np.where(swapped[:, None], ends[:, ::-1], ends)
    order = times.argsort()
    if not changes(times[order]).all():
        # New nodes are numbered as they come, so these stand in for numbers that follow the ids.
        nodes, places = distinct(ends)
        texts, ranks = names(nodes), np.empty(len(nodes), np.int64)
        ranks[sorted(range(len(texts)), key=texts.__getitem__)] = np.arange(len(nodes))
        order = canonical_order(ranks[places], times, features)
    return ends[order].astype(np.int32), times[order], features[order]


def _precedes(nodes: Ints, others: Ints, names: Names) -> Flags:
    return np.fromiter(map(lt, names(nodes), names(others)), bool, len(nodes))


def _count_before(segment: Segment, ends: Ints, times: Ints, features: Floats, names: Names) -> Ints:
    """How many of a segment's edges come before each new one, or equal it."""
    if not len(times) or times[0] > segment.times[-1]:
        return np.full(len(times), len(segment))
    low, high = segment.times.searchsorted(times), segment.times.searchsorted(times, "right")
    while len(rows := (low < high).nonzero()[0]):
        width = (high - low)[rows, None]
        count = min(max(_PROBES // len(rows), 1), width.max())
        probes = low[rows, None] + width * np.arange(1, count + 1) // (count + 1)
        each, flat = rows.repeat(count), probes.ravel()
        later = _is_earlier(
            ends[each], features[each], segment.ends[flat], segment.edge_features[flat], names
        )
        later = later.reshape(probes.shape)
        high[rows] = np.where(later, probes, high[rows, None]).min(axis=1)
        low[rows] = np.where(later, low[rows, None], probes + 1).max(axis=1)
    return low


def _is_earlier(
    ends: Ints, features: Floats, other_ends: Ints, other_features: Floats, names: Names
) -> Flags:
    """Whether each edge comes before another of the same time."""
    rows, side = np.arange(len(ends)), (ends[:, 0] == other_ends[:, 0]).astype(np.int64)
    nodes, others = ends[rows, side], other_ends[rows, side]
    earlier = _precedes(nodes, others, names)
    if features.shape[1]:
        column = (features != other_features).argmax(axis=1)
        earlier |= (nodes == others) & (features[rows, column] < other_features[rows, column])
    return earlier
