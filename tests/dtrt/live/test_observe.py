import json
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dtrt import InputError, Scorer
from dtrt.cli import main
from dtrt.history import Edges, Segment
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from tests.support.commands import assert_one_line_error
from tests.support.live import DAY, assert_same_scores, from_scratch, joined, later_edges
from tests.support.models import fingerprint


@pytest.fixture
def observe(own_model, tmp_path):
    def observe(text, *options):
        (file := tmp_path / "new.csv").write_bytes(text.encode())
        return CliRunner().invoke(main, ["observe", str(file), "--model", str(own_model), "--json", *options])

    return observe


def counts(result):
    assert result.exit_code == 0, result.output
    reply = json.loads(result.stdout)
    return reply["added"], reply["skipped"]


def test_late_and_unordered_edges_and_new_nodes_give_the_scores_of_a_history_built_at_once(own_model, log):
    scorer, more = Scorer.load(own_model, "cpu"), later_edges(log, 1500)
    before, untouched = scorer.score(*more), fingerprint(own_model)
    for rows in np.split(np.arange(1500), [900, 901, 902, 1400, 1490]):
        assert scorer.observe(*(column[rows] for column in more)).added == len(rows)
    assert np.abs(scorer.score(*more) - before).max() > 0.1
    assert fingerprint(own_model) == untouched

    whole = from_scratch(scorer, *joined(log, more))
    assert_same_scores(scorer, whole, *more)
    scorer.save()
    assert_same_scores(Scorer.load(own_model, "cpu"), whole, *more)
    facts = describe(Folder.open(own_model))
    assert (facts["edges"], facts["observed_edges"]) == (4500, 1500)
    assert facts["nodes"] == len(whole.state.nodes)


def test_the_work_of_observing_does_not_follow_the_history(own_model, log, monkeypatch):
    scorer, index, indexed = Scorer.load(own_model, "cpu"), Segment.index, []
    scorer.observe(*later_edges(log, 40_000), save=True)
    written = fingerprint(own_model)
    monkeypatch.setattr(
        Segment, "index", lambda ends, *a, **k: indexed.append(len(ends)) or index(ends, *a, **k)
    )
    for edge in zip(*later_edges(log, 300, seed=1), strict=True):
        scorer.observe(*edge)
    scorer.save()
    assert max(indexed) == 300
    changed = fingerprint(own_model).items() - written.items()
    assert sorted(name.split(".")[0] for name, _ in changed) == ["manifest", "observed_01"]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (([1, None], [2, 3], 0), r"src\[1\] is missing"),
        (([1, 2], [2, 3, 4], 0), "src has 2 ids and dst has 3"),
        (([1, 2], [2, 3], [0, 1, 2]), "3 times for a list of 2"),
        (([1, 2], [2, 3], ["2026-05-01", "soon"]), r"time\[1\]"),
        ((1, 2, None), "needs its time"),
        (
            ([1, "new"], [2, 3], ["2026-05-01", "2062-05-01"]),
            "'new' to '3' has the time 2062-05-01, far ahead",
        ),
        ((1, 2, "2027-04-30"), "far ahead"),
        ((1, 2, "9026-05-01"), "far ahead"),
    ],
)
def test_a_bad_batch_adds_nothing(model, edges, message, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_777_600_000)
    scorer = Scorer.load(model, "cpu")
    before = scorer.state
    with pytest.raises(InputError, match=message):
        scorer.observe(*edges)
    assert scorer.state is before


def test_a_long_silence_is_accepted_up_to_the_present_or_when_asked(model, log, monkeypatch):
    scorer, last = Scorer.load(model, "cpu"), int(log[1][-1])
    monkeypatch.setattr(time, "time", lambda: last + 900 * DAY)
    assert scorer.observe(1, 2, last + 900 * DAY).added == 1
    monkeypatch.setattr(time, "time", lambda: last + 2000 * DAY)
    assert scorer.observe([1] * 3, 2, last + DAY * np.array([1500, 1100, 1300])).added == 3
    assert scorer.observe(1, 2, last + 9000 * DAY, allow_gap=True).added == 1


def test_calls_count_each_time_unless_they_have_a_key_or_edge_ids(model):
    scorer, edges = Scorer.load(model, "cpu"), ([1, 1], [2, 2], "2026-05-01")
    assert [scorer.observe(*edges).added for _ in range(2)] == [2, 2]
    assert [scorer.observe(*edges, key=key).added for key in "aab"] == [2, 0, 2]
    assert scorer.observe(1, 3, "2026-05-01", key="a").added == 1
    assert [scorer.observe(*edges, edge_id=ids).added for ids in ([7, 7], ["7", 8], [8, 7])] == [1, 1, 0]
    assert scorer.observe(5, 6, "2026-05-01", edge_id=7).added == 1


def test_the_same_file_is_recognised_however_it_is_saved(observe, log_file):
    text = "src,dst,time\n1,2,2026-05-01\nnew,2,2026-05-02\n1,2,2026-05-01\n"
    assert counts(observe(text)) == (3, 0)
    assert counts(observe(text)) == (0, 3)
    assert counts(
        observe("\ufefftime;src;dst\r\n1777680000;new;2\r\n1777593600;1;2\r\n1777593600;1;2\r\n")
    ) == (0, 3)
    assert counts(observe(log_file.read_text())) == (0, 3000)
    assert counts(observe(text, "--again")) == (3, 0)


def test_overlapping_exports_are_counted_once_by_edge_id_also_where_they_overlap_training(observe, log):
    ends, times = log
    rows = [f"{src},{dst},{time}" for (src, dst), time in zip(ends[-5:], times[-5:], strict=True)]
    rows += ["1,2,1777680000"] * 7

    def export(start, stop, name):
        return f"src,dst,time,{name}\n" + "".join(f"{rows[at]},t{at}\n" for at in range(start, stop))

    assert counts(observe(export(0, 8, "txn"), "--edge-id", "txn")) == (3, 5)
    assert counts(observe(export(3, 12, "edge_id"))) == (4, 5)
    assert counts(observe(export(0, 12, "edge_id"))) == (0, 12)


def test_an_overlap_that_may_be_real_repeats_stops_before_the_write(observe, own_model):
    assert counts(observe("1,2,1777680000\n3,4,1777680000\n")) == (2, 0)
    before, overlap = fingerprint(own_model), "3,4,1777680000\n7,8,1777680000\n"
    assert_one_line_error(
        observe(overlap), "1 of 2, such as the one from '3' to '4' at 2026-05-02", alone=True
    )
    assert fingerprint(own_model) == before
    assert counts(observe("1,2,1777680000\n1,2,1777680000\n5,6,1777680000\n", "--skip-known")) == (2, 1)
    assert counts(observe(overlap, "--again")) == (2, 0)


def test_yesterdays_log_with_one_more_row_adds_that_row(observe, log_file):
    rows = log_file.read_text().splitlines(True)
    assert counts(observe("1,2,1770000000\n")) == (1, 0)  # A late edge, which the exports lack.
    assert counts(observe("".join([*rows, "1,2,1777680000\n"]))) == (1, 3000)
    assert counts(observe("".join([*rows[-50:], "1,2,1777680000\n", "1,2,1777680000\n"]))) == (1, 51)


@pytest.mark.parametrize("key", [None, "", "monday"])
def test_a_call_that_repeats_a_stretch_of_history_counts_it_once(model, log, key):
    scorer, edges = Scorer.load(model, "cpu"), [one[-101:] for one in joined(log, ([1], [2], [1777680000]))]
    assert scorer.observe(*edges, key=key).added == 1
    assert scorer.observe(*(one[1:] for one in edges), key=key, again=True).added == 100


def test_a_stream_on_a_coarse_clock_counts_its_repeats_but_not_a_copy_of_a_whole_day(model):
    scorer, day = Scorer.load(model, "cpu"), "2026-05-01"
    assert [scorer.observe(src, 9, day).added for src in ([1, 2, 3], [1], [2, 3, 4])] == [3, 1, 3]
    with pytest.raises(InputError, match=r"7 of 8.*skip_known=True.*again=True"):
        scorer.observe([1, 1, 2, 2, 3, 3, 4, 5], 9, day)


def test_overlapping_exports_that_two_processes_take_at_once_count_once(own_model):
    one, other = (Scorer.load(own_model, "cpu") for _ in range(2))
    times = 1777680000 + np.arange(20)
    one.observe(1, 2, times[:15], key="")
    other.observe(1, 2, times[5:], key="")
    one.save()
    other.save()
    assert len(other.state.history) == 3020


def test_an_edge_in_the_real_future_is_refused_unless_the_whole_history_is(model, log, monkeypatch):
    scorer, last = Scorer.load(model, "cpu"), int(log[1][-1])
    monkeypatch.setattr(time, "time", lambda: last)
    for days in (299, 2):
        with pytest.raises(InputError, match="which is in the future"):
            scorer.observe(1, 2, last + days * DAY)
    assert scorer.observe(1, 2, last + 14 * 3600).added == 1  # A local time, east of UTC.
    monkeypatch.setattr(time, "time", lambda: last - 100 * DAY)
    assert scorer.observe(1, 2, last + 2 * DAY).added == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("src,dst\n1,2\n", "an edge needs a time"),
        ("src,dst,time\n1,2,2026-05-01\n1,,2026-05-01\n", "line 3: the id"),
        ("src,dst,time\n1,2,2026-05-01\n1,2,2206-05-01\n", "far ahead"),
        ("src,dst,time\n1,2,46143.5\n", "1970-01-01 12:49:03.5, long before"),
        ("src,dst,time\n1,17.0,2026-05-01\n", '"17.0" is unknown, but looks like the model\'s "17"'),
        ("src,dst,time\n1.2E+02,1,2026-05-01\n", 'looks like the model\'s "120"'),
        ("src,dst,time,edge_id\n1,2,2026-05-01,\n", 'line 2: the id in column "edge_id" is missing'),
    ],
)
def test_a_bad_file_changes_nothing(observe, own_model, text, message):
    before = fingerprint(own_model)
    assert_one_line_error(observe(text), message, alone=True)
    assert fingerprint(own_model) == before


def test_an_empty_batch_and_skipped_rows(observe, own_model):
    before = fingerprint(own_model)
    assert counts(observe("src,dst,time\n")) == (0, 0)
    assert Scorer.load(own_model).observe([], [], [], save=True).added == 0
    assert fingerprint(own_model) == before
    assert counts(observe("src,dst,time\n1,2,2026-05-01\n1,2,soon\n", "--skip-bad-rows")) == (1, 0)


def test_columns_of_a_data_frame(model):
    frame = pd.DataFrame(
        {"a": [1.0, 900.0], "b": ["2", " x "], "t": pd.to_datetime(["2026-05-01", "2026-05-02"])}
    )
    scorer = Scorer.load(model, "cpu")
    assert scorer.observe(frame.a, frame.b, frame.t).new_nodes == 2
    assert not scorer.cold(900, "x").any()


def test_a_training_edge_is_taken_for_one_id_and_no_more(model, log):
    scorer, edge = Scorer.load(model, "cpu"), (*log[0][-1], log[1][-1])
    assert [scorer.observe(*edge, edge_id=name).added for name in "abcab"] == [0, 1, 1, 0, 0]


def test_dates_that_the_clock_cannot_hold_and_ids_that_are_not_text_are_never_stored(model):
    scorer = Scorer.load(model, "cpu")
    for date in ("0001-01-01", "2204-10-26"):
        with pytest.raises(InputError, match="outside this model's range"):
            scorer.observe(1, 2, date, allow_gap=True)
    with pytest.raises(InputError, match="not text"):
        scorer.observe("x\ud800", 2, "2026-05-01")
    with pytest.raises(InputError, match="without edge features"):
        scorer.observe(1, 2, "2026-05-01", edge_features={"amount": 1})


def test_an_observation_that_is_interrupted_while_it_adds_ids_can_be_repeated(model):
    class Interrupting(dict):
        def __setitem__(self, key, value):
            if key == "b" and not vars(self):
                self.interrupted = True
                raise KeyboardInterrupt
            super().__setitem__(key, value)

    scorer = Scorer.load(model, "cpu")
    scorer.state.nodes._index = (Interrupting(scorer.state.nodes._index[0]),) * 2
    with pytest.raises(KeyboardInterrupt):
        scorer.observe(["a", "b"], "c", "2026-05-01")
    scorer.observe(["a", "b"], "c", "2026-05-01")
    assert not scorer.cold(["a", "b"], "c").any()


def test_more_edges_than_an_index_can_count_are_refused():
    edges = Edges(np.broadcast_to(0, (2**30, 2)), np.broadcast_to(0, 2**30), np.zeros((2**30, 0)))
    with pytest.raises(InputError, match="the limit is 1,073,741,823"):
        Segment.index(edges, False)


@pytest.mark.parametrize("key", [None, "tuesday"])
def test_a_call_that_is_mostly_stored_edges_stops_though_it_is_no_stretch(model, key):
    scorer = Scorer.load(model, "cpu")
    scorer.observe(np.arange(100), 9, "2026-05-01")
    with pytest.raises(InputError, match="50 of 60"):
        scorer.observe(np.arange(50, 110), 9, "2026-05-01", key=key)
    assert scorer.observe(np.arange(80, 180), 9, "2026-05-01", key=key).added == 100


def test_an_export_with_ids_counts_once_what_came_without_them(model):
    scorer, times = Scorer.load(model, "cpu"), 1777680000 + np.arange(30)
    scorer.observe(1, 2, times[:10])
    scorer.observe(1, 2, times[10:20], edge_id=np.arange(10, 20))
    assert scorer.observe(1, 2, [times[15], *times], edge_id=["twin of 15", *range(30)]).added == 11


@pytest.mark.parametrize("key", [None, "", "tuesday"])
def test_on_whole_dates_two_days_of_overlap_count_once_and_a_day_that_grew_stops(model, key):
    scorer, src, days = (
        Scorer.load(model, "cpu"),
        np.arange(200) % 50,
        1777680000 + DAY * (np.arange(200) // 50),
    )
    assert [scorer.observe(src[rows], 9, days[rows], key=key).added for rows in (slice(100), slice(150))] == [
        100,
        50,
    ]
    scorer.observe(src[150:165], 9, days[150:165], key=key)
    with pytest.raises(InputError, match="15 of 50"):
        scorer.observe(src[150:], 9, days[150:], key=key)


def test_a_stream_of_late_edges_among_few_nodes_is_never_stopped(model):
    scorer, rng = Scorer.load(model, "cpu"), np.random.default_rng(0)
    for call in range(100):
        times = 1777680000 + 60 * call - rng.integers(3600, size=1000)
        assert scorer.observe(*rng.integers(100, size=(2, 1000)), times).added == 1000
