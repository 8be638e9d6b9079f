"""Choose the clock that fits a log's times."""

from collections.abc import Callable

import numpy as np

from dtrt.errors import Hint, InputError
from dtrt.schema import Clock
from dtrt.schema.clock import (
    BAD,
    COMPACT_FORMATS,
    DATE,
    NANO,
    NUMBER,
    TICK_LIMIT,
    UNITS,
    Times,
    compact_dates,
    to_seconds,
)


def fit_clock(times: Times, unit: str | None, form: str | None, place: Callable[[int], str]) -> Clock:
    """The clock for times that are all dates or all numbers, apart from bad ones. `place` names a value."""
    low, high = _span(times)
    if unit is None and form is None and NUMBER in times.kind:
        form = _compact_format(times, low, high)
    if form in COMPACT_FORMATS:
        times = compact_dates(times, form)
        low, high = _span(times)
    kind = NUMBER if NUMBER in times.kind else DATE
    if kind == DATE:
        unit = unit if unit in UNITS else "s"
        dated = True
        least = 0
    else:
        unit = None if unit == "steps" else unit or _guess_unit(times, low, high, place)
        start = 10**8 * NANO // UNITS[unit or "s"]  # March 1973.
        dated = unit in ("s", "ms", "us", "ns") and (low >= start or low <= -start or high >= 3 * start)
        least = start if dated and low >= start else 0
    seconds, _ = to_seconds(Times.of(np.array([low, high]), kind), unit)
    reach = max(-int(seconds[0]), int(seconds[1])) * 1.1  # Leave room to ask about the future.
    resolution = next((ticks for ticks in (NANO, 10**6, 10**3) if reach * ticks < TICK_LIMIT), 1)
    return Clock(unit, resolution, dated, form, least, from_dates=kind == DATE)


def _span(times: Times) -> tuple[int, int]:
    good = times.whole[times.kind < BAD]
    return (int(good.min()), int(good.max())) if len(good) else (0, 0)


def _compact_format(times: Times, low: int, high: int) -> str | None:
    for pattern, digits in COMPACT_FORMATS.items():
        if 1900 <= low // 10 ** (digits - 4) <= high // 10 ** (digits - 4) <= 2100:
            fit = np.mean(compact_dates(times, pattern).kind[times.kind == NUMBER] == DATE)
            return pattern if fit > 0.9 else None
    return None


def _guess_unit(times: Times, low: int, high: int, place: Callable[[int], str]) -> str | None:
    """Epoch times from 1973 to 2286 have a size that gives their unit away."""
    size = max(-low, high)
    if size < 10**5:
        return None
    if size < 10**10:
        return "s"
    for unit in ("ms", "us", "ns"):
        start = 10**8 * NANO // UNITS[unit]
        if start <= size < 100 * start and not -start // 100 < low < start:
            return unit
    usual = int(np.median(times.whole[times.kind == NUMBER]))
    odd = low if abs(usual) ** 2 > abs(low * high) else high
    raise InputError(
        f"{place(int(np.argmax((times.whole == odd) & (times.kind == NUMBER))))} leaves the unit in doubt: "
        f"times run from {low} to {high}. Fix the row if units are mixed",
        Hint(", or pass {} with s, ms, us, ns or steps", "time_unit"),
        ".",
    )
