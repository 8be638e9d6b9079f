"""Decide which of an addition's edges are new, and refuse times that cannot be right."""

import time

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.history import History
from dtrt.history.keys import changes
from dtrt.history.segment import pair_keys
from dtrt.live.addition import Addition
from dtrt.live.applying import has_seen, number
from dtrt.stored import Stored

_DAY = 86400
_LONGEST_SILENCE = 300 * _DAY  # Short of a year, by enough to catch a mistyped one in a late edge.
_PRESENT = 2 * _DAY
_SILENT_SNAPSHOTS = 20
_LATE = 10  # An early time does less harm, so it may stray this many times as far.


def check_times(stored: Stored, addition: Addition) -> None:
    """One edge far ahead would move "now" there, and make all of history look long past."""
    clock, grid, last = stored.schema.clock, stored.features.grid, stored.history.last_time
    if clock.dated:
        allowed = max(_LONGEST_SILENCE * clock.resolution, 2 * grid.width)
    else:
        allowed = max(last - grid.origin, _SILENT_SNAPSHOTS * grid.width)
    if not len(addition):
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


def unseen(stored: Stored, addition: Addition) -> Addition:
    """The edges that no receipt covers. Those with ids count once, and not if training had them."""
    addition = addition.only(~has_seen(stored, addition.marks))
    if addition.has_edge_ids:
        first = np.zeros(len(addition), bool)
        first[np.unique(addition.marks, return_index=True)[1]] = True
        addition = addition.only(first)
        return addition.only(~in_training(stored, addition))
    return addition


def in_training(stored: Stored, addition: Addition) -> Flags:
    history = stored.history
    return matches(
        stored, addition, History.of(history.segments[:1], history.node_features, len(stored.nodes))
    )


def matches(stored: Stored, addition: Addition, history: History) -> Flags:
    """Which edges the history holds already, going by ends and time. Each of its edges stands for one of these."""
    matched = np.zeros(len(addition), bool)
    if not len(history) or not len(rows := (addition.times <= history.last_time).nonzero()[0]):
        return matched
    used, places = np.unique(addition.ends[rows], return_inverse=True)
    src, dst = number(stored.nodes, addition, used, {})[places].T
    moments, moment = np.unique(addition.times[rows], return_inverse=True)
    met = history.contacts(src, dst, moment, np.array([moments + 1, moments]))
    keys, moment = pair_keys(src, dst, history.undirected)[met.rows], moment[met.rows]
    order = np.lexsort((moment, keys))
    starts = (changes(keys[order]) | changes(moment[order])) * np.arange(len(order))
    copies_before = np.arange(len(order)) - np.maximum.accumulate(starts)
    matched[rows[met.rows[order]]] = copies_before < (met.totals[0] - met.totals[1])[order]
    return matched
