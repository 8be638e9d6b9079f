"""Parse columns of numbers and dates exactly."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrt.schema.clock import (
    AMBIGUOUS,
    BAD,
    DATE,
    NANO,
    NUMBER,
    OTHER_ORDER,
    UNITS,
    Times,
    is_pattern,
)
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.options import DAY_ORDERS
from dtrt.tables.parsing.numbers import BOUNDED, whole_cell
from dtrt.tables.parsing.values import as_column

_PARTS = r"^(?P<day>.*?)(?:[ T,_:]+(?P<minute>\d\d?:\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?P<tail>.*))?$"
_TAIL = re.compile(r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d?):?([0-5]\d)?(?: utc)?)?", re.I)
# Day patterns, once every run of punctuation is one space.
_NAMED_DAYS = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y")
_ORDERED_DAYS = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}
_SWAPPED = {"day-first": "month-first", "month-first": "day-first"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_TIME = -(2**62)


def parse_values(values: Any, form: str | None) -> Times:
    """Parse a column that Python code passed in."""
    if hasattr(values, "__arrow_c_stream__") and getattr(values, "dtype", None) != np.dtype(object):
        return parse_times(arrow.plain(pa.chunked_array(values)), form)[0]
    values = as_column(values, "time")
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        seconds = values.astype("M8[s]")
        nano = (values - seconds).astype("m8[ns]").view(np.int64)
        return Times(seconds.view(np.int64), nano, np.where(np.isnat(values), BAD, DATE))
    if isinstance(values, list) and set(map(type, values)) == {float}:
        values = np.array(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        values = arrow.from_numpy(values)
    elif isinstance(values, list | np.ndarray):
        if all(isinstance(value, date | np.datetime64) for value in values):
            form = None
        values = arrow.strings([str(value) for value in values])
    return parse_times(arrow.plain(values), form)[0]


def parse_times(column: Column, form: str | None) -> tuple[Times, str | None]:
    """Parse a column. Also gives `form`, or the order of day and month if the column settled it."""
    if pa.types.is_duration(column.type) or isinstance(column.type, pa.BaseExtensionType):
        # Spans and pandas periods are stored as counts, which would pass for times.
        return Times.of(np.zeros(len(column), np.int64), BAD), form
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        return _stamps(column), form
    if pa.types.is_floating(column.type):
        # The shortest text of a float32 drops digits of a whole number that it does hold.
        column = column.cast(pa.float64())
    pattern = form if is_pattern(form) else None
    if not pa.types.is_signed_integer(column.type):
        column = arrow.as_text(column)
    if pattern is None:
        if (integers := arrow.try_cast(column, pa.int64())) is not None:
            times = Times.of(arrow.to_numpy(integers, np.int64), NUMBER)
            times.kind[arrow.is_null(integers)] = BAD
            return times, form
        for zone in (None, "UTC"):
            if (stamps := arrow.try_cast(column, pa.timestamp("ns", zone))) is not None:
                return _stamps(stamps), form

    column = pc.utf8_trim_whitespace(arrow.as_text(column))
    times = Times.of(np.zeros(len(column), np.int64), BAD)
    if pattern is not None:
        times = _by_pattern(column, pattern)
    numeric = (times.kind == BAD) & arrow.matches(column, whole_cell(BOUNDED))
    # Under a pattern of digits alone, a number that does not fit it is a mistake and no epoch time.
    if numeric.any() and not (pattern and re.fullmatch(r"(%\w|\.)+", pattern)):
        times.put(numeric, _numbers(arrow.keep(column, numeric)))
    if (rest := (times.kind == BAD) & ~numeric).any():
        dates, order = _dates(arrow.keep(column, rest), form if form in DAY_ORDERS else None)
        times.put(rest, dates)
        form = form or order
    return times, form


def _stamps(column: Column) -> Times:
    size = UNITS[column.type.unit]
    seconds, rest = np.divmod(arrow.to_numpy(column, np.int64), NANO // size)
    kind = np.where(arrow.is_null(column), np.int8(BAD), np.int8(DATE))
    return Times(seconds, (rest * size).astype(np.int32), kind)


def _numbers(text: Column) -> Times:
    """Decimal text, cut after nine decimals."""
    times = Times.of(np.zeros(len(text), np.int64), NUMBER)
    done = 0
    for piece in arrow.pieces(text):
        size = abs(arrow.to_numpy(piece, np.float64))
        times.kind[done : done + len(piece)][size > 9.2e18] = BAD
        usable = (size >= 1e-9) & (size <= 9.2e18)
        piece = arrow.keep(piece, usable)
        if len(piece):
            if arrow.to_numpy(pc.binary_length(piece), np.int32).max() > 36:  # A decimal holds 38 digits.
                piece = pc.replace_substring_regex(piece, r"(\.\d{18})\d+", r"\1")
            exact = piece.cast(pa.decimal128(38, 9), safe=False)
            whole = arrow.to_numpy(exact, np.int64)
            # The low word of each decimal wraps around exactly as the product does.
            nano = np.frombuffer(exact.buffers()[1], np.int64)[: 2 * len(exact) : 2] - whole * NANO
            rows = done + np.flatnonzero(usable)
            times.whole[rows], times.nano[rows] = whole + nano // NANO, nano % NANO
        done += len(usable)
    return times


def _dates(text: Column, form: str | None) -> tuple[Times, str | None]:
    """Split dates into parts that have few different values, and read each of those once."""
    parts = pc.extract_regex(text, _PARTS)
    day, minute, second, tail = (arrow.as_text(pc.struct_field(parts, [field])) for field in range(4))
    days, codes = arrow.distinct(day)
    open_days = [text for text in days if _day(text, None) == _NO_TIME] if form is None else []
    fits = {order: sum(_day(text, order) != _NO_TIME for text in open_days) for order in DAY_ORDERS}
    best = [order for order in DAY_ORDERS if fits[order] and fits[order] == max(fits.values())]
    if len(best) == 1:
        form = best[0]
    times = Times.of(np.array([_day(text, form) for text in days], np.int64)[codes], DATE)
    bad = times.whole == _NO_TIME

    clocks, clock_codes = arrow.distinct(pc.binary_join_element_wise(minute, tail, arrow.literal("|")))
    offsets = np.array([_minute(*text.split("|", 1)) for text in clocks], np.int64)[clock_codes]
    padded = pc.binary_join_element_wise(arrow.literal("0"), second, arrow.literal(""))
    seconds = _numbers(pc.replace_substring(padded, ",", "."))
    times.whole[:] += offsets + seconds.whole
    times.nano[:] = seconds.nano
    times.kind[bad | (offsets == _NO_TIME) | (seconds.whole > 60)] = BAD
    if len(best) > 1:
        times.kind[bad & np.array([_day(text, best[0]) != _NO_TIME for text in days])[codes]] = AMBIGUOUS
    elif not best and (other := _SWAPPED.get(form or "")):
        times.kind[bad & np.array([_day(text, other) != _NO_TIME for text in days])[codes]] = OTHER_ORDER
    return times, form


def _by_pattern(text: Column, pattern: str) -> Times:
    day = re.sub(r"[ T]%H:%M(:%S(\.%f)?)?( ?%z|Z)?$", "", pattern)
    if not re.search("%[HIcX]", day):
        return _dates(text, day)[0]
    values, codes = arrow.distinct(text)
    micros = np.array([_strptime(value, pattern) for value in values], np.int64)[codes]
    return _stamps(arrow.from_numpy(micros, micros != _NO_TIME).cast(pa.timestamp("us")))


def _strptime(text: str, pattern: str) -> int:
    """Microseconds since 1970."""
    try:
        parsed = datetime.strptime(text, pattern)  # noqa: DTZ007
    except (ValueError, re.error):
        return _NO_TIME
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


@lru_cache(maxsize=1 << 16)
def _day(text: str, form: str | None) -> int:
    """The second at which a day starts."""
    if form is None or form in DAY_ORDERS:
        text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text)
        text = re.sub(r"[-/.,\s年月日]+", " ", text).strip()
        if not re.fullmatch(r"\w+ \w+ \d+|\d{4} \d\d", text):
            return _NO_TIME
        patterns = (*_ORDERED_DAYS.get(form or "", ()), *_NAMED_DAYS)
    else:
        patterns = (form,)
    for pattern in patterns:
        if (micros := _strptime(text, pattern)) != _NO_TIME:
            return micros // 10**6
    return _NO_TIME


@lru_cache(maxsize=1 << 14)
def _minute(clock: str, tail: str) -> int:
    """Seconds from the start of the UTC day to a minute such as "4:30" with the tail " PM +01:00"."""
    hour, minute = map(int, (clock or "0:0").split(":"))
    match = _TAIL.fullmatch(tail)
    if not match or minute > 59 or hour > (12 if match[1] else 23) or int(match[3] or 0) > 23:
        return _NO_TIME
    if match[1]:
        hour = hour % 12 + 12 * (match[1].lower() == "p")
    offset = int(match[3] or 0) * 60 + int(match[4] or 0)
    return 60 * (hour * 60 + minute + (offset if match[2] == "-" else -offset))
