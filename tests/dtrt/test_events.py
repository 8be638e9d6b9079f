"""Real events see the earlier ones, and a percentile is given only where it means what the manual says."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import dtformer
from dtrt import InputError, Scorer
from dtrt.serving.app import create_app
from tests.support.commands import assert_one_line_error, dtrt
from tests.support.models import QUICK, fingerprint


def bursty_log(sessions):
    """A host talks to one other some twenty times in a few seconds, and then both fall silent."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / 20, sessions)
    src, dst = rng.integers(300, size=(2, sessions)).repeat(lengths, axis=1)
    starts = np.sort(rng.integers(10**8, size=sessions)).repeat(lengths)
    times = 1_760_000_000_000 + starts + rng.integers(5000, size=len(src))
    return pd.DataFrame({"src": src, "dst": dst, "time": times}).sort_values("time", ignore_index=True)


LOG = bursty_log(700)
PAST, EVENTS = LOG[:10_000], LOG[10_000:]
CSV = EVENTS.to_csv(index=False)


@pytest.fixture(scope="module")
def bursty(tmp_path_factory):
    dtformer.train(
        PAST, path := tmp_path_factory.mktemp("bursty"), history="event", **QUICK | {"validation_edges": 1000}
    )
    return path


def scored(model, *options, rows=CSV):
    result = dtrt("score", "-", "--model", model, *options, input=rows)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_percentiles_of_normal_traffic_are_uniform_only_as_events(bursty):
    scorer = Scorer.load(bursty, "cpu")
    assert (scorer.percentile(scorer.score(EVENTS.src, EVENTS.dst, EVENTS.time)) < 50).mean() > 0.95
    percentiles = scored(bursty, "--events", "--percentile").percentile
    assert (percentiles < 1).mean() < 0.025
    # Validation had only some fifty sessions, and scores drift upwards as so short a history grows by half.
    assert 0.2 < (percentiles < 50).mean() < 0.7


def test_a_percentile_that_would_mislead_is_never_given(bursty):
    def refused(*options, rows=CSV):
        return dtrt("score", "-", "--model", bursty, "--percentile", *options, input=rows)

    assert_one_line_error(refused(), "If the pairs are those real edges, pass --events.")
    late = EVENTS[-500:].to_csv(index=False)
    assert_one_line_error(refused("--events", rows=late), "Without the edges in between")
    assert len(scored(bursty, "--percentile", "--events", "--allow-gap", rows=late)) == 500
    assert scored(bursty, "--percentile", rows=PAST[-50:].to_csv(index=False)).percentile.notna().all()
    explanation = Scorer.load(bursty, "cpu").explain(*EVENTS.iloc[-1])
    assert explanation.percentile is None
    assert "percentile" not in str(explanation)


@pytest.mark.parametrize(("time", "status"), [("2026-04-29", 0), ("2026-05-02", 0), ("2026-05-06", 1)])
def test_under_snapshots_a_percentile_reaches_one_snapshot_past_the_history(model, time, status):
    assert dtrt("score", "-", "--model", model, "--percentile", input=f"1,2,{time}\n").exit_code == status


def test_every_door_gives_what_observing_each_event_after_scoring_it_would(bursty):
    events, before = EVENTS[:60].sample(frac=1, random_state=0), fingerprint(bursty)
    plain, expected = Scorer.load(bursty, "cpu"), pd.Series(0.0, events.index)
    for row, event in events.sort_index().iterrows():
        expected[row] = plain.score(*event)[0]
        plain.observe(*event)

    scorer = Scorer.load(bursty, "cpu")
    with TestClient(create_app(scorer), "http://localhost") as http:
        body = events.to_dict("list") | {"percentile": True}
        assert '"events": true' in http.post("/score", json=body).json()["error"]
        served = http.post("/score", json=body | {"events": True}).json()
    called = scorer.score(events.src, events.dst, events.time, events=True)
    for scores in (
        called,
        served["scores"],
        scored(bursty, "--events", rows=events.to_csv(index=False)).score,
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert served["percentiles"] == pytest.approx(scorer.percentile(served["scores"]))
    assert (len(scorer.state.history), fingerprint(bursty)) == (len(PAST), before)


def test_storing_them_and_repeating_the_command_changes_no_score(bursty, tmp_path):
    folder, overlapping = shutil.copytree(bursty, tmp_path / "model"), LOG[9900:].to_csv(index=False)
    expected = scored(folder, "--events").score
    for _ in range(2):
        scores = scored(folder, "--events", "--observe", "--percentile", rows=overlapping).score[100:]
        np.testing.assert_allclose(scores, expected, atol=1e-5)
        assert len(Scorer.load(folder, "cpu").state.history) == len(LOG)


def test_bad_rows_keep_their_places_and_events_need_times(model):
    rows = "src,dst,time,note\nnew,2,2026-05-01,a\n1,2,soon,b\nnew,3,2026-05-09,c\n"
    table = scored(model, "--events", "--skip-bad-rows", rows=rows).astype(object).fillna("")
    assert (table.note.tolist(), table.cold.tolist(), table.score[1]) == (list("abc"), ["src", "", ""], "")
    assert len(scored(model, "--events", "--percentile", rows="src,dst,time\n")) == 0
    assert_one_line_error(
        dtrt("score", "-", "--model", model, "--events", input="src,dst\n1,2\n"), "needs a time"
    )
    assert_one_line_error(dtrt("score", "-", "--model", model, "--observe", input=rows), "Add --events")
    with pytest.raises(InputError, match="events=True"):
        Scorer.load(model, "cpu").score(1, 2, edge_features="none")
