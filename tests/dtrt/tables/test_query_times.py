"""Times to score must mean what the training file's meant."""

import pandas as pd
import pytest

from dtrt.errors import InputError
from dtrt.tables import ReadOptions
from dtrt.tables.parsing.ticks import read_ticks
from dtrt.tables.readers.log import read_log
from dtrt.tables.readers.pairs import read_pairs


@pytest.fixture
def schema(save):
    return read_log(save("src,dst,time\na,b,25/01/2024\nb,c,02/03/2024\n", "log.csv")).layout


def ticks(path, schema, **options):
    with read_pairs(path, schema, ReadOptions(**options)) as chunks:
        return next(iter(chunks)).ticks.tolist()


@pytest.mark.parametrize("time", [20240301, "2024", 45352.427])
def test_a_small_number_is_not_seconds_to_a_model_of_dates(schema, time):
    with pytest.raises(InputError, match="times are dates"):
        read_ticks(schema.clock, time)


@pytest.mark.parametrize(
    ("cell", "options"),
    [("20240301", {"time_format": "%Y%m%d"}), ("19783", {"time_unit": "d"}), ("1709251200", {})],
)
def test_an_option_or_its_size_settles_a_number(save, schema, cell, options):
    assert ticks(save(f"src,dst,time\na,b,{cell}\n"), schema, **options) == [1709251200 * 10**9]


def test_the_other_order_of_day_and_month_is_named_and_never_skipped(save, schema):
    pairs = save("src,dst,time\na,b,03/04/2024\na,b,03/25/2024\n")
    with pytest.raises(InputError, match=r"line 3.*other way round"):
        ticks(pairs, schema, skip_bad_rows=True)
    assert (
        ticks(pairs, schema, time_format="month-first")
        == read_ticks(schema.clock, ["2024-03-04", "2024-03-25"]).tolist()
    )


@pytest.mark.parametrize(
    "times", [pd.period_range("2024-03-01", periods=2), pd.to_timedelta([10**9, 10**9], "s")]
)
def test_periods_and_spans_are_not_read_as_their_counts(schema, times):
    with pytest.raises(InputError, match="not a date or a number"):
        read_ticks(schema.clock, pd.Series(times))
    with pytest.raises(InputError, match="not a date or a number"):
        read_log(pd.DataFrame({"src": "a", "dst": "b", "time": times}))


def test_any_date_can_be_scored(schema):
    early, late = read_ticks(schema.clock, ["1600-01-01", "9999-12-31"])
    assert (
        early < read_ticks(schema.clock, "1850-01-01")[0] < read_ticks(schema.clock, "2100-01-01")[0] < late
    )
