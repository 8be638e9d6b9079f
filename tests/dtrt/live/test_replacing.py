"""A folder that could serve can at every instant of a training, and can go back afterwards."""

import json
import os
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtexport
import dtformer
from dtexport import publishing
from dtformer.cli import main
from dtrt import BackendError, FolderError, InputError, Scorer
from dtrt.storage.folder import Folder
from tests.support.commands import assert_one_line_error, dtrt
from tests.support.live import DAY, assert_same_scores, from_scratch, joined, later_edges
from tests.support.models import BRIEF, fingerprint

pytestmark = pytest.mark.usefixtures("traced_once")
AGAIN = {"epoch_edges": 64, "device": "cpu"}


@pytest.mark.parametrize("command", ["train", "retrain"])
def test_it_loads_in_both_precisions_at_every_write(own_model, log_file, monkeypatch, command):
    fsync, names = os.fsync, []

    def loading(descriptor):
        fsync(descriptor)
        names.extend(Scorer.load(own_model, "cpu", fp16=half).model for half in (False, True))

    monkeypatch.setattr(os, "fsync", loading)
    dtformer.retrain(own_model, **AGAIN) if command == "retrain" else dtformer.train(
        log_file, own_model, **BRIEF
    )
    assert len(names) > 20
    assert [names[0], names[-1]] == [Folder.open(own_model).previous().name, Folder.open(own_model).name]


@pytest.mark.parametrize("command", ["train", "retrain"])
def test_observing_and_forgetting_work_during_the_export_and_hold_after_it(
    own_model, log_file, monkeypatch, command
):
    server, check = Scorer.load(own_model, "cpu"), publishing.check_graphs

    def meanwhile(*arguments):
        server.observe("meanwhile", 1, 1777600000, key="once", save=True)
        dtrt("forget", 5, "--model", own_model)
        assert server.refresh()
        assert not server.state.nodes.knows("5")
        return check(*arguments)

    monkeypatch.setattr(publishing, "check_graphs", meanwhile)
    dtformer.retrain(own_model, **AGAIN) if command == "retrain" else dtformer.train(
        log_file, own_model, **BRIEF
    )
    expected = len(server.state.history)
    for step in (server.refresh, server.rollback):
        step()
        assert server.cold("meanwhile", 5).tolist() == [[False, True]]
        assert len(server.state.history) == expected


def test_a_failed_export_leaves_the_old_model_and_can_be_resumed(own_model, log_file, monkeypatch):
    before = fingerprint(own_model)

    def disagree(*_):
        raise BackendError("they differ")

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "check_graphs", disagree)
        with pytest.raises(BackendError, match="is as it was, and resume=True"):
            dtformer.train(log_file, own_model, **BRIEF)
    assert before.items() <= fingerprint(own_model).items()
    monkeypatch.setattr("dtformer.training.step.Trainer.step", None)
    dtformer.train(log_file, own_model, resume=True, **BRIEF)
    assert Folder.open(own_model).previous()


def test_retrain_needs_no_file_and_no_option_and_learns_from_observed_edges(log, tmp_path):
    table = pd.DataFrame({"a": log[0][:, 0], "b": log[0][:, 1], "t": log[1]})
    options = BRIEF | {
        "src": "a",
        "dst": "b",
        "time": "t",
        "snapshot": "3d",
        "seed": 3,
        "split": (60, 20, 20),
    }
    dtformer.train(table[:2000], tmp_path, **options)
    old = Folder.open(tmp_path).manifest
    Scorer.load(tmp_path, "cpu").observe(*log[0][2000:].T, log[1][2000:], save=True)
    result = CliRunner().invoke(main, ["retrain", "--model", tmp_path], catch_exceptions=False)
    assert "1,800 training, 600 validation and 600 test" in result.stderr
    new = Folder.open(tmp_path).manifest
    assert (new.settings, new.grid, new.schema, new.preset) == (
        old.settings,
        old.grid,
        old.schema,
        old.preset,
    )
    state = Scorer.load(tmp_path, "cpu").state
    newest = state.nodes.indices([str(log[0].max())], 0)[0]
    assert newest >= len(state.history.node_features.trained)
    assert state.features.vectors.rows[-1, newest] > 0

    with pytest.raises(
        FolderError, match="lacks: 1,000"
    ):  # The folder is still the only place that has them.
        dtformer.train(table[:2000], tmp_path, **options)
    assert dtformer.retrain(tmp_path, refit=True, device="cpu").test is None


def test_rollback_gives_the_old_weights_todays_history_and_undoes_itself(own_model, model, log):
    old, more = Scorer.load(model, "cpu"), later_edges(log, 300)
    dtformer.retrain(own_model, **AGAIN)
    scorer = Scorer.load(own_model, "cpu")
    scorer.observe(*more, save=True)
    new_name, new_scores = scorer.model, scorer.score(*more)

    assert f"Model {old.model}, trained at" in dtrt("rollback", "--model", own_model).stdout
    assert scorer.refresh()
    assert_same_scores(scorer, from_scratch(old, *joined(log, more)), *more)
    scorer.rollback()
    assert scorer.model == new_name
    np.testing.assert_array_equal(scorer.score(*more), new_scores)


def test_a_rollback_that_could_not_serve_changes_nothing(own_model):
    assert_one_line_error(dtrt("rollback", "--model", own_model), "keeps no previous model")
    dtformer.retrain(own_model, **AGAIN)
    Folder.open(own_model).previous().checked("head.onnx").write_bytes(b"")
    before = fingerprint(own_model)
    assert_one_line_error(dtrt("rollback", "--model", own_model), "is damaged")
    assert fingerprint(own_model) == before
    assert Scorer.load(own_model, "cpu").forget(5) > 0  # Nor does it stand in the way of anything else.


def test_half_precision_that_is_added_later_is_there_after_a_rollback(log_file, tmp_path):
    dtformer.train(log_file, tmp_path, **BRIEF)
    dtformer.retrain(tmp_path, seed=1, device="cpu")
    dtexport.export(tmp_path, fp16=True)
    scorer = Scorer.load(tmp_path, "cpu", fp16=True)
    scorer.rollback()
    assert scorer.model == Scorer.load(tmp_path, "cpu", fp16=True).model


def test_a_model_of_another_kind_of_graph_is_not_kept_and_training_says_so(own_model, log_file, caplog):
    dtformer.train(log_file, own_model, bipartite=True, **BRIEF)
    assert "not kept for rolling back: the two models are of different kinds of graph" in caplog.text
    assert len(list(own_model.glob("weights*"))) == 1


def test_info_names_the_model_and_its_age(own_model, monkeypatch):
    old = Folder.open(own_model)
    dtformer.retrain(own_model, **AGAIN)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3 * DAY)
    facts = json.loads(dtrt("info", "--model", own_model, "--json").stdout)
    assert (facts["model"], facts["previous_model"]) == (Folder.open(own_model).weights_hash[:8], old.name)
    assert facts["age_seconds"] == pytest.approx(3 * DAY, abs=60)
    assert "age             3d\n" in dtrt("info", "--model", own_model).stdout


@pytest.mark.parametrize(
    ("stray", "message"),
    [("2099-01-01", "far ahead"), ("2026-06-20", "in the future"), ("1970-01-01", "long before")],
)
def test_a_stray_time_stops_training(log, tmp_path, monkeypatch, stray, message):
    monkeypatch.setattr(time, "time", lambda: int(log[1][-1]) + DAY)
    times = np.append(log[1].astype("M8[s]"), np.datetime64(stray, "s"))
    table = pd.DataFrame({"src": [*log[0][:, 0], 1], "dst": [*log[0][:, 1], 2], "time": times})
    with pytest.raises(InputError, match=f"'1' to '2' has the time {stray}, .*{message}.*allow_gap=True"):
        dtformer.train(table, tmp_path / "model", **BRIEF)
    assert not (tmp_path / "model").exists()
    assert dtformer.train(table, tmp_path / "model", allow_gap=True, **BRIEF).best_epoch == 1


def test_recent_edges_are_set_beside_the_figures_at_training(own_model, log):
    def evaluate(*options):
        return CliRunner().invoke(main, ["evaluate", "--model", own_model, "--edges", "200", *options])

    saved = Folder.open(own_model).manifest.training["test"]["metrics"]
    assert dtformer.evaluate(own_model, since="5d", edges=20).at_training.metrics == saved
    assert "no drop" in evaluate("--since", "2026-04-25", "--negatives", "50").stdout
    noise = np.random.default_rng(0).integers(200, size=(2, 400))
    Scorer.load(own_model, "cpu").observe(*noise, 1777600000 + 600 * np.arange(400), save=True)
    shown = evaluate("--since", "1777600000", "--negatives", "50").stdout
    assert "At training (validation)" in shown
    assert "does worse than at training" in shown
    assert_one_line_error(evaluate("--since", "2026-02-01"), "would flatter")
    assert_one_line_error(evaluate("--since", "2027-02-01"), "No edge is as late")


def test_a_repeated_retrain_keeps_the_way_back(own_model):
    first = Folder.open(own_model).name
    for _ in range(2):
        dtformer.retrain(own_model, **AGAIN)
    assert Folder.open(own_model).previous().name == first != Folder.open(own_model).name


@pytest.mark.parametrize("changed", [False, True])
def test_a_retrain_resumes_or_if_the_history_has_changed_starts_again(
    own_model, monkeypatch, caplog, changed
):
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "check_graphs", None)
        with pytest.raises(TypeError):
            dtformer.retrain(own_model, **AGAIN)
    if changed:
        Scorer.load(own_model, "cpu").observe(1, 2, 1777600000, save=True)
    caplog.set_level("INFO", "dtformer")
    dtformer.retrain(own_model, resume=True, **AGAIN)
    assert ("Starting again" if changed else "Resuming after 1 epochs") in caplog.text
    assert not list(own_model.glob("checkpoint*"))


def test_the_live_model_needs_none_of_the_previous_ones_files(own_model, tmp_path):
    dtformer.retrain(own_model, **AGAIN)
    next(own_model.glob("previous.*")).unlink()
    assert Scorer.load(own_model, "cpu").observe(1, 2, 1777600000, save=True).added == 1
    assert_one_line_error(dtrt("backup", tmp_path / "copy", "--model", own_model), "is missing")
