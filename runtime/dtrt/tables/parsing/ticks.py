"""Times and spans that were passed in Python or on the command line, as a model's ticks."""

import re
from fractions import Fraction
from typing import Any

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.schema import Clock
from dtrt.schema.clock import (
    AMBIGUOUS,
    BAD,
    NANO,
    NOT_DATE,
    NUMBER,
    OTHER_ORDER,
    OTHER_UNIT,
    TICK_LIMIT,
    TOO_FAR,
    UNITS,
    Times,
    is_pattern,
)
from dtrt.tables.parsing.numbers import SPAN_COUNT
from dtrt.tables.parsing.values import as_column

_SPANS = UNITS | {"w": 7 * UNITS["d"]}
_SPAN_WORDS = {
    **{"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d", "week": "w"},
    **{"S": "s", "H": "h", "D": "d", "W": "w"},
}

PROBLEMS = {
    BAD: "is not a date or a number",
    AMBIGUOUS: "could have the day or the month first",
    TOO_FAR: "is outside the range of this model's times",
    OTHER_UNIT: "is not in the unit of this model's times",
    OTHER_ORDER: "has its day and month the other way round",
    NOT_DATE: "is a small number, and this model's times are dates",
}


def read_ticks(clock: Clock, values: Any, name: str = "time") -> Ints:
    """Ticks (n,) of one time or a column of times."""
    if not hasattr(values, "__arrow_c_stream__"):
        values = as_column(values, "time")
    times = None if is_pattern(clock.format) else _whole_numbers(values)
    if times is None:
        from dtrt.tables.parsing.times import parse_values

        times = parse_values(values, clock.format)
    ticks, kind = clock.convert(times)
    if len(kind) and kind.max() >= BAD:
        row = int(np.argmax(kind >= BAD))
        value = str(as_column(values, "time")[row])
        example = " Write it like 2024-01-31 09:30." if clock.dated else ""
        raise InputError(f"{name}[{row}]: {value!r:.60} {PROBLEMS[kind[row]]}.{example}")
    return ticks


def read_span(clock: Clock, text: str) -> int:
    """Ticks in a span such as "1d" or "1.5h", or in a bare number of the file's own unit."""
    match = re.fullmatch(rf"\s*(?P<count>{SPAN_COUNT})\s*(?P<word>[a-zA-Z]*)\s*", str(text))
    word = match["word"] if match else ""
    suffix = _SPAN_WORDS.get(word.removesuffix("s"), word)
    if not match or (suffix and suffix not in _SPANS):
        raise InputError(f"{text!r} is not a span of time. Write it like 90s, 15m, 6h, 1d, 2w or 30d.")
    if suffix and clock.unit is None:
        raise InputError(
            f"{text!r} has a unit, but the times are plain numbers. Drop it",
            Hint(", or pass {}", "time_unit"),
            ".",
        )
    ticks = int(Fraction(match["count"]) * _SPANS[suffix or clock.unit or "s"] * clock.resolution / NANO)
    if not 0 < ticks < TICK_LIMIT:
        raise InputError(f"{text!r} is too {'long' if ticks else 'short'} for a span of time.")
    return ticks


def _whole_numbers(values: Any) -> Times | None:
    """Whole numbers need no parsing, nor the import of Arrow."""
    if isinstance(values, list) and set(map(type, values)) <= {int, float}:
        values = np.array(values)
    if not isinstance(values, np.ndarray):
        return None
    if values.dtype.kind == "i" or (
        values.dtype.kind == "f" and (abs(values) < 2.0**53).all() and (values == np.floor(values)).all()
    ):
        return Times.of(values.astype(np.int64), NUMBER)
    return None
