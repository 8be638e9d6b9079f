"""The rules for observing: which of an addition's edges are new, and which times cannot be right."""

import time

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import Hint, InputError
from dtrt.history import History
from dtrt.history.keys import changes, ranges, ranks
from dtrt.history.segment import pair_keys
from dtrt.live.addition import Addition
from dtrt.live.applying import has_seen, number, without_seen
from dtrt.live.tombstones import surviving, was_trained_on
from dtrt.storage.manifest import Tombstone
from dtrt.storage.state import ModelState

_DAY = 86400
_LONGEST_SILENCE = 300 * _DAY  # Short of a year, by enough to catch a mistyped one in a late edge.
_PRESENT = 2 * _DAY
_SILENT_SNAPSHOTS = 20
_LATE = 10  # An early time does less harm, so it may stray this many times as far.


def admitted(
    state: ModelState, forgotten: list[Tombstone], addition: Addition, *, allow_gap: bool, skip_known: bool
) -> Addition:
    """The part of an addition that the history is to take."""
    if addition.has_key and (_is_trained(state, addition) or was_trained_on(addition, forgotten)):
        # It is the training log over again. Only node features can be news, and none may revive a forgotten node.
        addition = surviving(addition.only(np.zeros(len(addition), bool)), forgotten)
    fresh = _unseen(state, addition, skip_known)
    _check_times(state, fresh, allow_gap)
    return fresh


def _is_trained(state: ModelState, addition: Addition) -> bool:
    if not len(addition) or len(addition) != len(state.history.segments[0]):
        return False
    return bool(matches(state, addition, trained(state)).all())


def _check_times(state: ModelState, addition: Addition, allow_gap: bool) -> None:
    """One edge far ahead would move the default cutoff there, and make all of history look long past."""
    clock = state.schema.clock
    grid = state.features.grid
    last = state.history.last_time
    if clock.dated:
        allowed = max(_LONGEST_SILENCE * clock.resolution, 2 * grid.width)
    else:
        allowed = max(last - grid.origin, _SILENT_SNAPSHOTS * grid.width)
    if not len(addition):
        return
    times = addition.edges.times
    if abs(times).max() >= (end := clock.last_tick):
        src, dst = (addition.ids[at] for at in addition.edges.ends[abs(times).argmax()])
        raise InputError(
            f"The edge from {src!r:.60} to {dst!r:.60} has a time far ahead or far back, outside this model's range: "
            f"{clock.show(-end)} to {clock.show(end)}. Nothing was added. Fix the time."
        )
    if allow_gap:
        return
    if int(times.max()) - last > allowed:
        for before, after in _silences(times[times > last], last, allowed):
            if not (clock.dated and abs(after / clock.resolution - time.time()) < _PRESENT):
                raise _stray(addition, after, f"far ahead of the one before it, {clock.show(before)}")
    first = state.history.first_time
    if clock.dated and first - int(times.min()) > _LATE * allowed:
        for before, after in _silences(times[times < first], first, _LATE * allowed):
            raise _stray(addition, before, f"long before the one after it, {clock.show(after)}")


def _silences(times: Ints, known: int, allowed: int) -> list[list[int]]:
    times = np.sort(np.append(times, known))
    return [times[at : at + 2].tolist() for at in (np.diff(times) > allowed).nonzero()[0]]


def _stray(addition: Addition, tick: int, fault: str) -> InputError:
    src, dst = (addition.ids[end] for end in addition.edges.ends[np.argmax(addition.edges.times == tick)])
    return InputError(
        f"The edge from {src!r:.60} to {dst!r:.60} has the time {addition.schema.clock.show(tick)}, {fault}. "
        "Nothing was added. Fix the time",
        Hint(", or pass {}", "allow_gap", True),
        ".",
    )


def _unseen(state: ModelState, addition: Addition, skip_known: bool) -> Addition:
    """What has not been observed before. An edge with an id counts once, and not if training had it."""
    addition = without_seen(state, addition)
    if addition.has_edge_ids:
        first = np.zeros(len(addition), bool)
        first[np.unique(addition.fingerprints, return_index=True)[1]] = True
        addition = _unclaimed(state, addition.only(first))
    return addition.passing_over(matches(state, addition)) if skip_known else addition


def _unclaimed(state: ModelState, addition: Addition) -> Addition:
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


def trained(state: ModelState) -> History:
    history = state.history
    return History.of(history.segments[:1], history.node_features, history.node_count)


def matches(state: ModelState, addition: Addition, history: History | None = None) -> Flags:
    """Which edges the history holds already. Each of its edges stands for one of these."""
    held, rank = copies(state, addition, state.history if history is None else history)
    return rank < held


def carried(addition: Addition, old: ModelState, beneath: History, new: ModelState) -> Addition:
    """For a model that was trained anew: those edges, observed on top of `beneath`, that its log did not have."""
    moved = addition.translated(new.schema)
    held, rank = copies(new, moved, trained(new))
    return moved.passing_over(copies(old, addition, beneath)[0] + rank < held)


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
