"""Times as exact integer ticks, and back."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dtrt.arrays import Flags, Ints

NANO = 10**9
TICK_LIMIT = 4_300_000_000_000_000_000  # Just under 2**61.9, so that no difference of ticks overflows.
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": NANO, "m": 60 * NANO, "h": 3600 * NANO, "d": 86400 * NANO}
# Dates written as one number, and their digits.
COMPACT_FORMATS = {"%Y%m": 6, "%Y%m%d": 8, "%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}

_ROUNDING_NS = 700  # Half a microsecond, plus a float64's spacing at today's epoch seconds.
_YEAR_10000 = 253_402_300_800

# What became of a value. From BAD on, it has no tick.
NUMBER, DATE, BAD, AMBIGUOUS, TOO_FAR, OTHER_UNIT, OTHER_ORDER, NOT_DATE = range(8)


class Times(NamedTuple):
    """Parsed values, each `whole + nano / 1e9`: seconds since 1970 for a DATE, as written for a NUMBER."""

    whole: Ints
    nano: Ints
    kind: Ints

    @classmethod
    def of(cls, whole: Ints, kind: int) -> "Times":
        return cls(whole, np.zeros(len(whole), np.int32), np.full(len(whole), kind, np.int8))

    def put(self, rows: Ints | Flags, other: "Times") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


@dataclass(frozen=True)
class Clock:
    """How one model counts time. The fields are stored in its folder."""

    unit: str | None = "s"  # What a bare number counts: a key of UNITS, or None for plain steps.
    resolution: int = NANO  # Ticks in a second, or in a step.
    dated: bool = True  # Whether tick 0 is the start of 1970, UTC.
    format: str | None = None  # "day-first", "month-first", "year-first" or a strptime pattern.
    least: int = 0  # Numbers from 1e8 up to this are epoch times in a coarser unit, and are refused.
    from_dates: bool = False  # The log held dates, so a number such as 20240131 is surely not seconds.

    @property
    def second(self) -> int | None:
        """Ticks in a second, or None if times are plain numbers."""
        return None if self.unit is None else self.resolution

    @property
    def last_tick(self) -> int:
        """A date that lies further from tick 0 than this is moved in to it."""
        reach = TICK_LIMIT // self.resolution
        return ((min(reach, _YEAR_10000) if self.dated else reach) - 1) * self.resolution

    def rounding(self, times: Ints) -> int:
        """How many ticks one of a log's times can gain on its way through a float or a datetime."""
        gaps = np.diff(times)
        if self.unit not in ("s", "ms", "us") or self.from_dates or self.resolution != NANO:
            return 0
        # Whole numbers convert exactly, and a log that is finer than a float64 never passed through one.
        exact = not (times % UNITS[self.unit]).any() or ((gaps > 0) & (gaps < 100)).any()
        return 0 if exact else _ROUNDING_NS

    def convert(self, times: Times) -> tuple[Ints, Ints]:
        """Ticks, and each value's kind."""
        if self.format in COMPACT_FORMATS:
            times = compact_dates(times, self.format)
        seconds, nano = to_seconds(times, self.unit)
        kind = times.kind.copy()
        reach = self.last_tick // self.resolution + 1
        # A number that far out is in another unit. A date is just far, and the furthest tick scores the same.
        kind[(kind == NUMBER) & ((seconds >= reach) | (seconds <= -reach))] = TOO_FAR
        seconds = np.minimum(np.maximum(seconds, 1 - reach), reach - 1)
        if self.from_dates:
            kind[(kind == NUMBER) & (seconds > 0) & (seconds < 10**8)] = NOT_DATE
        if not self.dated:
            kind[kind == DATE] = OTHER_UNIT
        if self.least:
            kind[(kind == NUMBER) & (times.whole >= 10**8) & (times.whole < self.least)] = OTHER_UNIT
        return seconds * self.resolution + nano // (NANO // self.resolution), kind

    def show(self, tick: int) -> str:
        """A tick as a UTC date, or as a number in the file's unit."""
        if not self.dated:
            return self.show_number(tick)
        seconds, rest = divmod(int(tick), self.resolution)
        text = str(np.datetime64(seconds, "s")).replace("T", " ")
        if rest:
            return text + _decimal(Fraction(rest, self.resolution), 9).removeprefix("0")
        return text.removesuffix(" 00:00:00")

    def show_number(self, tick: int) -> str:
        """A tick in the file's unit."""
        return _decimal(Fraction(int(tick) * NANO, self.resolution * UNITS[self.unit or "s"]), 9)

    def tick_shown(self, shown: str) -> int | None:
        """The inverse of `show`, which may have been another clock's. None if this clock has no such time."""
        if "-" in shown[1:]:
            date, _, fraction = shown.partition(".")
            value = int(np.datetime64(date, "s").view(np.int64)) + Fraction(f"0.{fraction}")
            kind = DATE
        else:
            value = Fraction(shown)
            kind = NUMBER
        whole, nano = divmod(int(value * NANO), NANO)
        ticks, kinds = replace(self, format=None).convert(Times(*np.array([[whole], [nano], [kind]])))
        return int(ticks[0]) if kinds[0] < BAD else None

    def show_duration(self, ticks: int) -> str:
        """A span in the largest unit that it fills, to two decimals."""
        span = Fraction(int(ticks), self.resolution)
        if self.unit is None or not span:
            return _decimal(span, 9)
        unit = max((unit for unit in UNITS if UNITS[unit] <= abs(span) * NANO), key=UNITS.__getitem__)
        return _decimal(span * NANO / UNITS[unit], 2) + unit


def is_pattern(form: str | None) -> bool:
    """Whether a format is for strptime, and so applies to numbers as text too."""
    return form is not None and "%" in form and form not in COMPACT_FORMATS


def to_seconds(times: Times, unit: str | None) -> tuple[Ints, Ints]:
    """Whole seconds and nanoseconds, with each NUMBER counted in `unit`."""
    size = UNITS[unit or "s"]
    whole = times.whole
    nano = times.nano.astype(np.int64)
    if size == NANO:
        return whole, nano
    rest: Ints
    if size > NANO:
        factor = size // NANO
        carry, rest = np.divmod(nano * factor, NANO)
        seconds = np.clip(whole, -(2**63 // factor) + 2, 2**63 // factor - 2) * factor + carry
    else:
        seconds, part = np.divmod(whole, NANO // size)
        rest = part * size + nano // (NANO // size)
    is_date = times.kind == DATE
    return np.where(is_date, whole, seconds), np.where(is_date, nano, rest)


def compact_dates(times: Times, pattern: str) -> Times:
    """Read each NUMBER as a date such as 20240131."""
    digits = COMPACT_FORMATS[pattern]
    fits = (times.whole >= 10 ** (digits - 1)) & (times.whole < 10**digits) & (times.nano == 0)
    full = times.whole * fits * 10 ** (14 - digits) + (10**6 if digits == 6 else 0)
    month, day, hour, minute, second = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
    months = ((full // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    fits &= (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    fits &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = dates.view(np.int64) * 86400 + hour * 3600 + minute * 60 + second
    number = times.kind == NUMBER
    kind = np.where(number, np.where(fits, DATE, BAD), times.kind).astype(np.int8)
    return Times(np.where(number, seconds, times.whole), times.nano, kind)


def _decimal(value: Fraction, places: int) -> str:
    whole, rest = divmod(abs(round(value * 10**places)), 10**places)
    sign = "-" if value < 0 else ""
    return f"{sign}{whole}.{rest:0{places}}".rstrip("0").removesuffix(".")
