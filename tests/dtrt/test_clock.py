import time
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtrt.errors import InputError
from dtrt.schema.clock import NANO, Clock
from dtrt.tables.parsing.ticks import read_span, read_ticks

MOMENT = datetime(2024, 1, 31, 13, 5, tzinfo=UTC)
NAIVE = MOMENT.replace(tzinfo=None)
SECONDS = 1706706300
STEPS = Clock(unit=None, dated=False)


@pytest.mark.parametrize(
    "value",
    [
        SECONDS,
        float(SECONDS),
        np.uint32(SECONDS),
        Decimal(SECONDS),
        f" {SECONDS} ",
        "1.7067063e9",
        MOMENT,
        NAIVE,
        MOMENT.astimezone(timezone(timedelta(hours=-7))),
        np.datetime64("2024-01-31T13:05"),
        pd.Timestamp(MOMENT),
        pd.Series([MOMENT]).dt.tz_convert("Asia/Tokyo"),
        pd.DatetimeIndex([NAIVE]),
        pd.Series([NAIVE], dtype=object),
        pd.Series(["2024-01-31 13:05"]),
        pl.Series([NAIVE]),
        pl.Series(["2024-01-31 13:05"]),
        pa.array([MOMENT]),
        pa.chunked_array([[SECONDS]]),
        "2024-01-31T13:05:00Z",
        "2024-01-31T18:35:00+05:30",
        "2024-01-31 08:05:00 -0500",
        "2024-01-31 13:05:00 UTC",
        "2024/01/31 13:05",
        "31.01.2024 13:05",
        "1/31/2024 1:05 PM",
        "31 Jan 2024 13:05",
        "January 31st, 2024 1:05pm",
        "Wed, 31 Jan 2024 13:05:00 GMT",
        "31/Jan/2024:14:05:00 +0100",
    ],
    ids=lambda value: type(value).__name__ + (value if isinstance(value, str) else ""),
)
def test_spellings_of_one_moment(value):
    ticks = read_ticks(Clock(), value)
    assert ticks.dtype == np.int64
    assert ticks.tolist() == [SECONDS * NANO]


def test_columns_may_mix_spellings():
    values = [date(1970, 1, 2), "1970-01-01T01:00:00.5+01:00", 3, "1969-12-31 23:59:59.000000001"]
    assert read_ticks(Clock(), values).tolist() == [86400 * NANO, NANO // 2, 3 * NANO, 1 - NANO]
    assert read_ticks(Clock(), []).shape == (0,)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.floats(-4e9, 4e9))
def test_a_float_is_its_shortest_text(value):
    expected = [int(Decimal(repr(value)) * NANO)]
    for form in (value, repr(value), np.array([value]), f"{Decimal(repr(value)):f}"):
        assert read_ticks(Clock(), form).tolist() == expected


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(-4 * 10**18, 4 * 10**18), st.sampled_from([Clock(), Clock("ms", dated=False), STEPS]))
def test_what_is_shown_reads_back(tick, clock):
    assert read_ticks(clock, clock.show(tick)).tolist() == [tick]


def test_units_are_exact():
    assert read_ticks(Clock("ns"), [1706706300123456789]).tolist() == [1706706300123456789]
    assert read_ticks(Clock("ms"), ["-1.5", 2]).tolist() == [-1_500_000, 2_000_000]
    assert read_ticks(Clock("d", dated=False), 1.25).tolist() == [108_000 * NANO]


def test_the_local_time_zone_changes_nothing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        ticks = read_ticks(Clock(), [NAIVE, "31 Jan 2024 13:05"]).tolist()
        shown = Clock().show(ticks[0])
    time.tzset()
    assert (ticks, shown) == ([SECONDS * NANO] * 2, "2024-01-31 13:05:00")


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("day-first", "01/02/2024"),
        ("month-first", "2/1/24"),
        ("day-first", "2024-02-01"),
        ("%d/%m/%Y", "01/02/2024 00:00"),
        ("%d/%m/%Y %H:%M", "2024-02-01"),
        ("%Y%m%d", 20240201),
        ("%Y%j", 2024032),
        ("%a %b %d %H:%M:%S %z %Y", "Thu Feb 01 01:00:00 +0100 2024"),
    ],
)
def test_formats(form, value):
    clock = Clock(format=form)
    assert clock.show(read_ticks(clock, value)[0]) == "2024-02-01"


@pytest.mark.parametrize(
    ("clock", "value", "message"),
    [
        *(
            (Clock(), bad, "not a date")
            for bad in (None, "", float("nan"), float("inf"), True, 10**30, pd.NaT)
        ),
        *((Clock(), bad, "not a date") for bad in ("2024-02-31", "2024-01-01 25:00", "2024-01-01 10:00 EST")),
        (Clock(), "01/02/2024", "day or the month first"),
        (Clock(), SECONDS * 1000, "this model's times"),
        (Clock(), -(2**63), "this model's times"),
        (Clock(resolution=10**6), SECONDS * 1000, "this model's times"),
        (Clock("ms", least=10**11), SECONDS, "this model's times"),
        (Clock(format="%Y%m%d"), 20240231, "not a date"),
        (STEPS, "2024-01-01", "unit"),
    ],
)
def test_bad_times_name_their_position(clock, value, message):
    with pytest.raises(InputError, match=rf"time\[1\].*{message}"):
        read_ticks(clock, [20240101, value])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1d", 86400), ("1.5h", 5400), ("2w", 1209600), ("90s", 90), ("3 days", 259200), ("7", 7)],
)
def test_durations(text, seconds):
    assert read_span(Clock(), text) == seconds * NANO
    assert read_span(Clock(), Clock().show_duration(seconds * NANO)) == seconds * NANO


def test_a_bare_duration_is_in_the_files_unit():
    assert read_span(Clock("ms"), "500") == read_span(Clock("ms"), "500ms") == NANO // 2
    assert STEPS.show_duration(read_span(STEPS, "2")) == "2"
    assert STEPS.second is None
    with pytest.raises(InputError, match="time_unit"):
        read_span(STEPS, "1d")


@pytest.mark.parametrize("text", ["", "0", "-1d", "1M", "1y", "nan", "1e99", "0.1ns"])
def test_bad_durations(text):
    with pytest.raises(InputError):
        read_span(Clock(), text)


@given(
    st.integers(-(4 * 10**18), 4 * 10**18),
    st.sampled_from([Clock(), STEPS, Clock("ms", dated=False), Clock(resolution=1000)]),
)
def test_a_shown_tick_is_read_back(tick, clock):
    tick = max(min(tick, clock.last_tick), -clock.last_tick)
    assert clock.tick_shown(clock.show(tick)) == tick


def test_a_date_means_nothing_to_a_clock_of_steps():
    assert STEPS.tick_shown("2026-01-01") is None
    assert Clock(resolution=1000).tick_shown("1970-01-02 00:00:00.5") == 86_400_500


@pytest.mark.parametrize("text", ["1E3", "1e100", "+1d"])
def test_a_span_has_no_sign_and_only_a_short_exponent(text):
    with pytest.raises(InputError, match="is not a span of time"):
        read_span(Clock(), text)
