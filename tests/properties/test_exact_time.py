"""7. Times are exact, wherever the machine is."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtrt import Scorer
from dtrt.features.grid import Grid
from dtrt.tables.readers.log import read_log
from tests.support import models


@given(st.integers(-(2**61), 2**61), st.sampled_from(["snapshot", "event"]))
def test_one_tick_decides_what_is_seen_at_any_magnitude(start, history):
    grid = Grid(origin=start, width=1, resolution=1)
    features = models.builder(
        [(0, 1, start, 0), (2, 3, start + 1, 0)], Settings.of("default", {"history": history}), grid=grid
    )
    queries = features.queries(np.array([[0, 2]] * 3), start + np.arange(3))
    assert features.cold(queries).tolist() == [[True, True], [False, True], [False, False]]
    assert features.build(queries)["present"].sum(axis=1).tolist() == [1, 1, 2, 1, 2, 2]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_widest_gaps_do_not_overflow(preset):
    far = 2**61 + 2**60
    grid = Grid.fit(np.array([-far, far]), count=4)
    features = models.builder([(0, 1, -far, 0), (0, 2, far, 0)], Settings.of(preset), grid=grid)
    inputs = features.build(features.queries(np.array([[0, 1]]), None))
    assert inputs["occurrence"][0].max(axis=1).tolist() == pytest.approx(np.log1p([preset == "paper", 1, 1]))
    assert all(np.isfinite(array).all() for array in inputs.values())


def test_nanoseconds_stay_distinct_from_the_table_to_the_history():
    times = 1_700_000_000_123_456_789 + np.arange(10)
    log = read_log(pd.DataFrame({"src": range(10), "dst": range(1, 11), "time": times}))
    assert prepare(log, Settings.of()).index.times.tolist() == times.tolist()


def test_the_local_time_zone_changes_nothing(model):
    script = "import sys, datetime, dtrt; print(dtrt.Scorer.load(sys.argv[1], 'cpu').score(1, 2, {})[0])"
    # Three hours into a snapshot, so reading it as local time would move it into the one before.
    moments = ["'2026-03-29 03:00:00'", "datetime.datetime(2026, 3, 29, 3)"]
    expected = Scorer.load(model, "cpu").score(1, 2, 1_774_753_200)[0]
    assert expected != Scorer.load(model, "cpu").score(1, 2, 1_774_753_200 - 14 * 3600)[0]
    for moment in moments:
        command = [sys.executable, "-c", script.format(moment), model]
        assert float(subprocess.check_output(command, env=os.environ | {"TZ": "EAST-14"})) == expected
