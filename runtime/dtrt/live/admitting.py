"""Decide which of an addition's edges are new, and refuse times that cannot be right."""

import time

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.history import History
from dtrt.history.keys import changes, ranks
from dtrt.history.segment import pair_keys
from dtrt.history.whole import ranges
from dtrt.live.addition import Addition
from dtrt.live.applying import has_seen, number, without_seen
from dtrt.stored import Stored

_DAY = 86400
_LONGEST_SILENCE = 300 * _DAY  # Short of a year, by enough to catch a mistyped one in a late edge.
_PRESENT = 2 * _DAY
_SILENT_SNAPSHOTS = 20
_LATE = 10  # An early time does less harm, so it may stray this many times as far.


def check_times(stored: Stored, addition: Addition, allow_gap: bool) -> None:
    """One edge far ahead would move "now" there, and make all of history look long past."""
    clock, grid, last = stored.schema.clock, stored.features.grid, stored.history.last_time
    if clock.dated:
        allowed = max(_LONGEST_SILENCE * clock.resolution, 2 * grid.width)
    else:
        allowed = max(last - grid.origin, _SILENT_SNAPSHOTS * grid.width)
    if not len(addition):
        return
    if abs(addition.times).max() >= (end := clock.last_tick):
        src, dst = (addition.ids[at] for at in addition.ends[abs(addition.times).argmax()])
        raise InputError(
            f"The edge from {src!r:.60} to {dst!r:.60} has a time far ahead or far back, outside this model's range: "
            f"{clock.show(-end)} to {clock.show(end)}. Nothing was added. Fix the time."
        )
    if allow_gap:
        return
    if int(addition.times.max()) - last > allowed:
        for before, after in _silences(addition.times[addition.times > last], last, allowed):
            if not (clock.dated and abs(after / clock.resolution - time.time()) < _PRESENT):
                raise _stray(addition, after, f"far ahead of the one before it, {clock.show(before)}")
    if clock.dated and (first := stored.history.first_time) - int(addition.times.min()) > _LATE * allowed:
        for before, after in _silences(addition.times[addition.times < first], first, _LATE * allowed):
            raise _stray(addition, before, f"long before the one after it, {clock.show(after)}")


def _silences(times: Ints, known: int, allowed: int) -> list[list[int]]:
    times = np.sort(np.append(times, known))
    return [times[at : at + 2].tolist() for at in (np.diff(times) > allowed).nonzero()[0]]


def _stray(addition: Addition, tick: int, fault: str) -> InputError:
    src, dst = (addition.ids[end] for end in addition.ends[np.argmax(addition.times == tick)])
    return InputError(
        f"The edge from {src!r:.60} to {dst!r:.60} has the time {addition.schema.clock.show(tick)}, {fault}. "
        "Nothing was added. Fix the time, or pass --allow-gap."
    )


def unseen(stored: Stored, addition: Addition, skip_known: bool) -> Addition:
    """What has not been observed before. An edge with an id counts once, and not if training had it."""
    addition = without_seen(stored, addition)
    if addition.has_edge_ids:
        first = np.zeros(len(addition), bool)
        first[np.unique(addition.marks, return_index=True)[1]] = True
        addition = _unclaimed(stored, addition.only(first))
    return addition.passing_over(matches(stored, addition)) if skip_known else addition


def _unclaimed(stored: Stored, addition: Addition) -> Addition:
    """Training keeps no ids, so each of its edges is taken for the first id that comes with its ends and time."""
    held, rank = copies(stored, addition, trained(stored))
    if not held.any():
        return addition
    rows = np.arange(len(addition)).repeat(held)
    claimed = has_seen(stored, addition.claims(rows, ranges(0 * held, held)))
    rank = rank + np.bincount(rows[claimed], minlength=len(addition))
    matched = rank < held
    return addition.passing_over(matched, addition.claims(matched.nonzero()[0], rank[matched]))


def trained(stored: Stored) -> History:
    history = stored.history
    return History.of(history.segments[:1], history.node_features, history.node_count)


def matches(stored: Stored, addition: Addition, history: History | None = None) -> Flags:
    """Which edges the history holds already. Each of its edges stands for one of these."""
    held, rank = copies(stored, addition, stored.history if history is None else history)
    return rank < held


def carried(addition: Addition, old: Stored, beneath: History, new: Stored) -> Addition:
    """For a model that was trained anew: those edges, observed on top of `beneath`, that its log did not have."""
    moved = addition.translated(new.schema)
    held, rank = copies(new, moved, trained(new))
    return moved.passing_over(copies(old, addition, beneath)[0] + rank < held)


def copies(stored: Stored, addition: Addition, history: History) -> tuple[Ints, Ints]:
    """For each edge, how many with its ends and time the history holds. If any, also how many precede it here."""
    held, rank = np.zeros((2, len(addition)), np.int64)
    if not len(history) or not len(rows := (addition.times <= history.last_time).nonzero()[0]):
        return held, rank
    used, places = np.unique(addition.ends[rows], return_inverse=True)
    src, dst = number(stored.nodes, addition, used, {})[places].T
    moments, moment = np.unique(addition.times[rows], return_inverse=True)
    met = history.contacts(src, dst, moment, np.array([moments + 1, moments]))
    keys, moment = pair_keys(src, dst, history.undirected)[met.rows], moment[met.rows]
    order = np.lexsort((moment, keys))
    held[rows[met.rows]] = met.totals[0] - met.totals[1]
    rank[rows[met.rows[order]]] = ranks(changes(keys[order]) | changes(moment[order]))
    return held, rank
