"""Times that cannot be right. One edge far ahead would move the default cutoff there, and make all others look old."""

import time
from collections.abc import Callable

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.live.addition import Addition
from dtrt.schema import Clock
from dtrt.storage.state import ModelState

_DAY = 86400
_LONGEST_SILENCE = 300 * _DAY  # Short of a year, by enough to catch a mistyped one in a late edge.
_PRESENT = 2 * _DAY
_AHEAD = _DAY  # A local time that is read as UTC is up to 14 hours ahead.
_SILENT_SNAPSHOTS = 20
_LATE = 10  # An early time does less harm, so it may stray this many times as far.
_FRINGE = 20  # A log's first and last twentieth are judged by the rest.


def check_addition(state: ModelState, addition: Addition, allow_gap: bool) -> None:
    clock, history = state.schema.clock, state.history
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

    def usual() -> int:
        return int(history.at(np.array([len(history) - 1 - len(history) // _FRINGE])).times[0])

    grid = state.features.grid
    allowed = _longest_silence(clock, history.last_time - grid.origin, grid.width)
    stray = _after_silence(clock, times, history.first_time, history.last_time, allowed)
    _refuse(addition, stray or _in_the_future(clock, times, usual), " Nothing was added.")


def check_log(log: Addition) -> None:
    """Hold the two ends of a log to the same rules, as if its middle were the history."""
    clock = log.schema.clock
    times = np.sort(log.edges.times)
    fringe = max(len(times) // _FRINGE, 1)
    middle = times[fringe:-fringe]
    if not len(middle) or middle[0] == middle[-1]:
        return
    first, last = int(middle[0]), int(middle[-1])
    allowed = _longest_silence(clock, last - first, int(np.diff(middle).max()))
    stray = _after_silence(clock, times, first, last, allowed)
    _refuse(log, stray or _in_the_future(clock, times, lambda: last), "")


def _longest_silence(clock: Clock, span: int, step: int) -> int:
    if clock.dated:
        return max(_LONGEST_SILENCE * clock.resolution, 2 * step)
    return max(span, _SILENT_SNAPSHOTS * step)


def _after_silence(clock: Clock, times: Ints, first: int, last: int, allowed: int) -> tuple[int, str] | None:
    """A time that too long a gap parts from those between `first` and `last`, and words for that."""
    if int(times.max()) - last > allowed:
        for before, after in _silences(times[times > last], last, allowed):
            if not (clock.dated and abs(after / clock.resolution - time.time()) < _PRESENT):
                return after, f"far ahead of the one before it, {clock.show(before)}"
    if clock.dated and first - int(times.min()) > _LATE * allowed:
        for before, after in _silences(times[times < first], first, _LATE * allowed):
            return before, f"long before the one after it, {clock.show(after)}"
    return None


def _silences(times: Ints, known: int, allowed: int) -> list[list[int]]:
    times = np.sort(np.append(times, known))
    return [times[at : at + 2].tolist() for at in (np.diff(times) > allowed).nonzero()[0]]


def _in_the_future(clock: Clock, times: Ints, usual: Callable[[], int]) -> tuple[int, str] | None:
    """A log whose `usual` time is itself to come, as a simulation's may be, does not go by today's date."""
    latest = int(times.max())
    tomorrow = (time.time() + _AHEAD) * clock.resolution
    return (latest, "which is in the future") if clock.dated and latest > tomorrow >= usual() else None


def _refuse(addition: Addition, stray: tuple[int, str] | None, outcome: str) -> None:
    if stray is None:
        return
    tick, fault = stray
    src, dst = (addition.ids[end] for end in addition.edges.ends[np.argmax(addition.edges.times == tick)])
    raise InputError(
        f"The edge from {src!r:.60} to {dst!r:.60} has the time {addition.schema.clock.show(tick)}, {fault}."
        f"{outcome} Fix the time",
        Hint(", or pass {}", "allow_gap", True),
        ".",
    )
