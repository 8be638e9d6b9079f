"""Lay new edges on a history, and merge its newest segments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import lt

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history.keys import changes, distinct, pair_keys
from dtrt.history.records import Edges
from dtrt.history.segment import Segment, canonical_order
from dtrt.history.stack import NEVER, History, revoke

Names = Callable[[Ints], Sequence[str]]
"""For each node, a text that sorts as its id does."""
_PROBES = 48  # A few edges probe many places in each step of a search, and many edges one.


def extended(history: History, edges: Edges, names: Names, *, symmetric: bool) -> History:
    """The history with one more segment, of edges given in any order. If `symmetric`, so are each edge's ends."""
    edges = _ordered(edges, symmetric, names)
    before = np.zeros(len(edges), np.int64)
    for _, segment in history.filled:
        before += _count_before(segment, edges, names)
    firsts, revokes = _first_contacts(history, edges, before)
    segment = Segment.index(edges, history.undirected, before=before, firsts=firsts, revokes=revokes)
    segments = (*history.segments, segment)
    return replace(history, segments=segments, revoked=revoke(segments, history.revoked))


def _first_contacts(history: History, edges: Edges, before: Ints) -> tuple[Flags, Ints]:
    """Which new edges are their pair's first, and the (level, local position) of the old ones that no longer are."""
    keys = pair_keys(edges.ends[:, 0], edges.ends[:, 1], history.undirected)
    order = keys.argsort(kind="stable")
    leading = order[changes(keys[order])]
    # The level, the local position and the position of each of these pairs' first edge so far.
    standing = np.full((3, len(leading)), NEVER)
    src, dst = edges.ends[leading].T
    for level, segment in history.filled:
        rows, groups = segment.met(src, dst)
        if len(rows):
            local = segment.by_pair.positions(segment.by_pair.start(groups))
            own = np.array([np.full(len(rows), level), local, history.positions(level, local)])
            standing[:, rows] = np.where(own[2] < standing[2, rows], own, standing[:, rows])
    is_first = before[leading] <= standing[2]
    firsts = np.zeros(len(edges), bool)
    firsts[leading[is_first]] = True
    return firsts, np.ascontiguousarray(standing[:2, is_first & (standing[2] < NEVER)].T)


def merged(history: History) -> History:
    """The same history, with its last two segments as one. Neither may be the first."""
    *rest, older, newer = history.segments
    old_before, old_firsts, old_revokes = older.on_older
    before, new_firsts, revokes = newer.on_older
    passed = older.stacked_positions.searchsorted(before)
    slots = passed + np.arange(len(newer))
    from_older = np.ones(len(older) + len(newer), bool)
    from_older[slots] = False
    order = np.empty(len(from_older), np.int64)
    order[from_older] = np.arange(len(older))
    order[slots] = np.arange(len(older), len(order))

    # What the newer segment revoked in the older one is now simply no first contact.
    settled = revokes[:, 0] == len(rest)
    firsts = np.concatenate([old_firsts, new_firsts])
    firsts[revokes[settled, 1]] = False
    segment = Segment.index(
        Edges.concatenate([older.edges, newer.edges])[order],
        history.undirected,
        before=np.concatenate([old_before, before - passed]).take(order),
        firsts=firsts.take(order),
        revokes=np.concatenate([old_revokes, revokes[~settled]]),
    )
    return replace(history, segments=(*rest, segment), revoked=(*history.revoked[:-2], history.revoked[-1]))


def _ordered(edges: Edges, symmetric: bool, names: Names) -> Edges:
    ends = edges.ends.astype(np.int32)
    if symmetric:
        swapped = _precedes(ends[:, 1], ends[:, 0], names)
        ends = np.where(swapped[:, None], ends[:, ::-1], ends)
    order: Ints = edges.times.argsort()
    if not changes(edges.times[order]).all():
        # New nodes are numbered as they come, so these stand in for numbers that follow the ids.
        nodes, places = distinct(ends)
        texts = names(nodes)
        by_id = np.empty(len(nodes), np.int64)
        by_id[sorted(range(len(texts)), key=texts.__getitem__)] = np.arange(len(nodes))
        order = canonical_order(replace(edges, ends=by_id[places]))
    return replace(edges, ends=ends)[order]


def _precedes(nodes: Ints, others: Ints, names: Names) -> Flags:
    return np.fromiter(map(lt, names(nodes), names(others)), bool, len(nodes))


def _count_before(segment: Segment, edges: Edges, names: Names) -> Ints:
    """How many of a segment's edges come before each new one, or equal it."""
    times = edges.times
    if not len(times) or times[0] > segment.times[-1]:
        return np.full(len(times), len(segment))
    low, high = segment.times.searchsorted(times), segment.times.searchsorted(times, "right")
    # Edges of one time are in order of id, which NumPy cannot search.
    while len(rows := (low < high).nonzero()[0]):
        width = (high - low)[rows, None]
        count = min(max(_PROBES // len(rows), 1), int(width.max()))
        probes = low[rows, None] + width * np.arange(1, count + 1) // (count + 1)
        later = _is_earlier(edges[rows.repeat(count)], segment.edges[probes.ravel()], names)
        later = later.reshape(probes.shape)
        high[rows] = np.where(later, probes, high[rows, None]).min(axis=1)
        low[rows] = np.where(later, low[rows, None], probes + 1).max(axis=1)
    return low


def _is_earlier(edges: Edges, others: Edges, names: Names) -> Flags:
    """Whether each edge comes before another of the same time."""
    rows = np.arange(len(edges))
    side = (edges.ends[:, 0] == others.ends[:, 0]).astype(np.int64)  # The first end that may differ.
    nodes, other_nodes = edges.ends[rows, side], others.ends[rows, side]
    earlier = _precedes(nodes, other_nodes, names)
    if edges.features.shape[1]:
        column = (edges.features != others.features).argmax(axis=1)
        earlier |= (nodes == other_nodes) & (edges.features[rows, column] < others.features[rows, column])
    return earlier
