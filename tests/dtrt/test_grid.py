import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtformer.settings import Settings
from dtrt import InputError
from dtrt.features.grid import Grid, long_gaps
from tests.support import models

SECOND = 10**9
DAY = 86400 * SECOND


@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, unique=True), st.integers(4, 3000))
def test_the_last_edge_is_inside_the_last_of_n_snapshots(seconds, count):
    times = np.sort(seconds) * SECOND
    assert Grid.fit(times, count=count).index(times[[0, -1]]).tolist() == [0, count - 1]


def test_snapshot_numbers_get_one_snapshot_each():
    steps = np.arange(1, 30) * SECOND
    assert Grid.fit(steps, count=29) == Grid.fit(steps) == Grid(SECOND, SECOND, SECOND)


@pytest.mark.parametrize(("days", "width"), [(1, 600), (30, 6 * 3600), (193, 86400), (2350, 7 * 86400)])
def test_the_default_width_is_round(days, width):
    assert Grid.fit(np.array([0, SECOND, days * DAY]), second=SECOND).width == width * SECOND


def test_the_default_width_is_no_finer_than_the_log():
    assert Grid.fit(np.arange(20) * DAY, second=SECOND).width == DAY


@pytest.mark.parametrize("options", [{"count": 0}, {"count": 10**10}, {"width": 1}, {"width": 2**62}])
def test_absurd_grids_are_refused(options):
    with pytest.raises(InputError, match="snapshot"):
        Grid.fit(np.array([0, DAY]), **options)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_with_no_time_a_log_of_whole_days_is_scored_as_on_its_next_day(preset):
    log = [(day % 3, 3, day * DAY, 0) for day in range(9)]
    features = models.builder(log, Settings.of(preset), grid=Grid(0, DAY, DAY))
    ends = np.array([[2, 3]])
    untimed, timed = (features.build(features.queries(ends, times)) for times in (None, np.array([9 * DAY])))
    np.testing.assert_equal(untimed, timed)


def test_with_no_time_ages_count_back_from_the_last_edge():
    features = models.builder([(0, 1, time, 0) for time in (0, 11, 12, 21)], Settings.of("paper"))
    positions = features.build(features.queries(np.array([[0, 0]]), None))["positions"]
    assert positions.tolist() == [[0, 3, 2, 1, 1]]


@pytest.mark.parametrize("strays", [[-20_000 * DAY], [9000 * DAY], [-20_000 * DAY, 2000 * DAY, 9000 * DAY]])
def test_stray_times_do_not_set_the_default_width(strays):
    times = np.sort(np.r_[np.arange(0, 10 * DAY, 421 * SECOND), strays])
    assert Grid.fit(times, second=SECOND).width == 3600 * SECOND
    assert len(long_gaps(times)) == len(strays)


def test_months_are_not_cut_into_weeks():
    months = np.arange("2020-01", "2022-01", dtype="M8[M]").astype("M8[ns]").view(np.int64)
    assert Grid.fit(months, second=SECOND).width == 28 * DAY
