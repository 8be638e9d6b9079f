"""Which of an addition's edges a history holds already, going by their ends and time."""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.errors import Hint, InputError
from dtrt.history import Edges, History, Segment
from dtrt.history.keys import changes, pair_keys, ranges, ranks
from dtrt.live.addition import Addition
from dtrt.live.applying import has_seen, number, number_all
from dtrt.schema import encoders
from dtrt.storage.receipts import Hashes, mixed
from dtrt.storage.state import ModelState

SHORTEST_STRETCH = 3  # A first time, a last, and one between.
_MANY = 10
_FEATURE_STEPS = 10_000  # Converting features for a new model changes their last digits.


def repeats(state: ModelState, addition: Addition) -> Flags:
    """The edges that surely come again. Raises if some might, and might as well be new events."""
    if len(addition) == 1 and not addition.is_export:  # As below, with no search.
        return np.zeros(1, bool)
    matched = matches(state, addition)
    if not matched.any() or _repeat_a_stretch(state, addition, matched):
        return matched
    if not addition.is_export and _coincide(state, addition, matched):
        return np.zeros_like(matched)
    if _differ_in_features(state, addition.only(matched).compacted()):
        return np.zeros_like(matched)
    raise InputError(
        f"Edges with the ends and time of a stored one: {matched.sum():,} of {len(addition):,}, such as the one "
        f"{addition.describe(int(matched.argmax()))}. They may be repeats or new events, so nothing was added. "
        "Give each edge an id",
        Hint(", or pass {} to count them once", "skip_known", True),
        Hint(", or {} to add them", "again", True),
        ".",
    )


def in_a_stretch(state: ModelState, addition: Addition) -> Flags:
    """The edges that the history holds, if they repeat a stretch of it."""
    matched = matches(state, addition)
    return matched & (matched.any() and _repeat_a_stretch(state, addition, matched))


def _repeat_a_stretch(state: ModelState, addition: Addition, matched: Flags) -> bool:
    """Whether these edges include every stored one between their first time and their last. Chance does not do that."""
    times = addition.edges.times[matched]
    first, last = int(times.min()), int(times.max())
    if first < last and len(times) >= _MANY and _count(state.history, first, last) == len(times):
        return True  # On a coarse clock, two whole times are enough.
    between = np.count_nonzero((first < times) & (times < last))
    # Late edges may have been observed among training's, and an export of the same rows would lack them.
    stored = (_count(one, first + 1, last - 1) for one in (state.history, state.history.segments[0]))
    return any(0 < count <= between for count in stored)


def _coincide(state: ModelState, addition: Addition, matched: Flags) -> bool:
    """Whether these look like chance among new events on a coarse clock."""
    history, edges = state.history, addition.edges[matched]
    first, last = int(edges.times.min()), int(edges.times.max())
    pairs = len({(addition.ids[src], addition.ids[dst]) for src, dst in edges.ends.tolist()})
    if addition.key and pairs < _MANY:
        return True
    if pairs > 1 and len(edges) == _count(history, first, history.last_time):
        return False  # The end of the history, with more to it.
    are_few = 2 * len(edges) < np.count_nonzero(addition.edges.times <= history.last_time)
    return bool(are_few or (first == last and pairs < _MANY))


def _count(edges: History | Segment, first: int, last: int) -> int:
    """How many lie from one time to another."""
    return int(np.diff(edges.count_before(np.array([first, last + 1])))[0])


def _differ_in_features(state: ModelState, addition: Addition) -> bool:
    """Whether every edge has other features than the stored ones with its ends and time. Missing ones prove nothing."""
    history, chosen = state.history, state.schema.edge_encoders
    times = np.unique(addition.edges.times)
    stored = history.at(ranges(history.count_before(times), history.count_before(times + 1)))
    new = replace(
        addition.edges,
        ends=number_all(state.nodes, addition, {})[addition.edges.ends],
    )
    blank = encoders.apply(chosen, [encoders.missing(one, 1) for one in chosen], 1)

    def keys(edges: Edges, features: Floats) -> Hashes:
        pairs = pair_keys(edges.ends[:, 0], edges.ends[:, 1], history.undirected)
        rounded = (np.broadcast_to(features, edges.features.shape) * _FEATURE_STEPS).round().astype(np.int64)
        return mixed(pairs.view(np.uint64), edges.times.view(np.uint64), *rounded.view(np.uint64).T)

    alike = np.isin([keys(new, new.features), keys(new, blank)], keys(stored, stored.features))
    return not alike.any() and bool((new.features != blank).any(axis=1).all())


def without_overlap_since(earlier: ModelState, state: ModelState, addition: Addition) -> Addition:
    """An addition that `earlier` admitted, less any stretch of it that another process has saved since."""
    held, rank = copies(state, addition, state.history)
    if not held.any():
        return addition
    matched = copies(earlier, addition, earlier.history)[0] + rank < held
    if matched.any() and _repeat_a_stretch(state, addition, matched):
        return addition.passing_over(matched)
    return addition


def matches(state: ModelState, addition: Addition) -> Flags:
    """Which edges the history holds already. Each of its edges stands for one of these."""
    held, rank = copies(state, addition, state.history)
    return rank < held


def unclaimed(state: ModelState, addition: Addition) -> Addition:
    """Training keeps no edge ids. So an edge with a training edge's ends and time is taken to be that edge.

    It leaves a claim on it, so that another id with the same ends and time counts as new.
    """
    held, rank = copies(state, addition, trained(state))
    if not held.any():
        return addition
    rows = np.arange(len(addition)).repeat(held)
    claimed = has_seen(state, addition.claims(rows, ranges(np.zeros_like(held), held)))
    rank = rank + np.bincount(rows[claimed], minlength=len(addition))
    matched = rank < held
    return addition.passing_over(matched, addition.claims(matched.nonzero()[0], rank[matched]))


def carried(addition: Addition, old: ModelState, beneath: History, new: ModelState) -> Addition:
    """For a model that was trained anew: those edges, observed on top of `beneath`, that its log did not have."""
    moved = addition.translated(new.schema)
    held, rank = copies(new, moved, trained(new))
    return moved.passing_over(copies(old, addition, beneath)[0] + rank < held)


def trained(state: ModelState) -> History:
    history = state.history
    return History.of(history.segments[:1], history.node_features, history.node_count)


def copies(state: ModelState, addition: Addition, history: History) -> tuple[Ints, Ints]:
    """For each edge, how many with its ends and time the history holds. If any, also how many precede it here."""
    held, rank = np.zeros((2, len(addition)), np.int64)
    if not len(history) or not len(rows := (addition.edges.times <= history.last_time).nonzero()[0]):
        return held, rank
    used, places = np.unique(addition.edges.ends[rows], return_inverse=True)
    src, dst = number(state.nodes, addition, used, {})[places].T
    times, column = np.unique(addition.edges.times[rows], return_inverse=True)
    met = history.contacts(src, dst, column, np.array([times + 1, times]))
    keys = pair_keys(src, dst, history.undirected)[met.rows]
    column = column[met.rows]
    order = np.lexsort((column, keys))
    held[rows[met.rows]] = met.totals[0] - met.totals[1]
    rank[rows[met.rows[order]]] = ranks(changes(keys[order]) | changes(column[order]))
    return held, rank
