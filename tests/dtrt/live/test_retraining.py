import numpy as np
import pytest

import dtformer
from dtformer.data.synthetic import write_log
from dtformer.training import pipeline
from dtrt import FolderError, Scorer
from dtrt.live.live_folder import LiveFolder
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from dtrt.tables.readers.additions import from_columns
from tests.support.models import BRIEF, fingerprint

pytestmark = pytest.mark.usefixtures("traced_once")

NEW = [1, 1, 900], [2, 2, 3], [1777600000] * 3


@pytest.fixture
def observed(own_model):
    Scorer.load(own_model, "cpu").observe(*NEW, key="first", save=True)
    return own_model


def sizes(model):
    facts = describe(Folder.open(model))
    return facts["edges"], facts["observed_edges"]


def observe(model, *edges, key=None):
    live = LiveFolder(model, lambda _: None)
    return live.observe(from_columns(live.version.state, *edges, key=key), save=True)


def log_with(count, log, path):
    write_log(path, np.r_[log[0], np.transpose(NEW[:2])[:count]], np.r_[log[1], NEW[2][:count]])
    return path


def test_a_log_that_lacks_observed_edges_is_refused_before_any_training(observed, log, tmp_path):
    before = fingerprint(observed)
    with pytest.raises(FolderError, match=r"lacks: 2\..*observed='keep'.*observed='drop'"):
        dtformer.train(log_with(1, log, tmp_path / "log.csv"), observed, **BRIEF)
    assert fingerprint(observed) == before


@pytest.mark.parametrize(
    ("held", "choice", "expected", "again"),
    [(3, None, (3003, 0), 0), (1, "keep", (3003, 2), 0), (1, "drop", (3001, 0), 3)],
)
def test_observed_edges_are_in_the_log_kept_or_dropped(
    observed, log, tmp_path, held, choice, expected, again
):
    dtformer.train(log_with(held, log, tmp_path / "log.csv"), observed, observed=choice, **BRIEF)
    assert sizes(observed) == expected
    assert observe(observed, *NEW, key="first").added == again


def test_edges_observed_during_training_are_carried_over(own_model, log_file, monkeypatch):
    fit = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", lambda *arguments: observe(own_model, *NEW) and fit(*arguments))
    dtformer.train(log_file, own_model, **BRIEF)
    assert sizes(own_model) == (3003, 3)


def test_a_node_that_is_forgotten_during_training_stays_forgotten(own_model, log_file, monkeypatch):
    fit, live = pipeline.fit, Scorer.load(own_model, "cpu")
    monkeypatch.setattr(
        pipeline,
        "fit",
        lambda *arguments: live.forget("5") and fit(*arguments),
    )
    dtformer.train(log_file, own_model, **BRIEF)
    assert sizes(own_model) == (len(live.state.history), 0) < (3000, 0)


def test_an_observed_repeat_of_a_training_edge_is_not_taken_for_that_edge(own_model, log, log_file):
    observe(own_model, *log[0][-1], log[1][-1])
    dtformer.train(log_file, own_model, observed="keep", **BRIEF)
    assert sizes(own_model) == (3001, 1)


@pytest.mark.usefixtures("no_graphs")
def test_edges_with_no_direction_are_not_given_one(log_file, tmp_path):
    dtformer.train(log_file, tmp_path, undirected=True, **BRIEF)
    observe(tmp_path, *NEW)
    with pytest.raises(FolderError, match="no direction"):
        dtformer.train(log_file, tmp_path, observed="keep", **BRIEF)


@pytest.mark.parametrize("fault", ["damaged", "bipartite"])
def test_edges_that_cannot_be_carried_over_are_not_dropped_unasked(observed, log_file, fault):
    if fault == "damaged":
        next(observed.glob("history_times*")).write_bytes(b"")
    with pytest.raises(FolderError, match=f"cannot be carried over.*{fault}"):
        dtformer.train(log_file, observed, observed="keep", bipartite=fault == "bipartite", **BRIEF)


def test_a_running_scorer_takes_its_unsaved_edges_over_to_the_new_model(own_model, log, tmp_path):
    scorer = Scorer.load(own_model, "cpu")
    scorer.observe(*NEW)
    old = scorer.score(*NEW[:2])
    dtformer.train(log_with(1, log, tmp_path / "log.csv"), own_model, seed=1, **BRIEF)
    np.testing.assert_array_equal(scorer.score(*NEW[:2]), old)
    scorer.save()
    assert sizes(own_model) == (3003, 2)
    np.testing.assert_array_equal(scorer.score(*NEW[:2]), Scorer.load(own_model, "cpu").score(*NEW[:2]))
    assert np.abs(scorer.score(*NEW[:2]) - old).max() > 1e-3


@pytest.mark.parametrize("change", ["observe", "forget"])
def test_the_first_write_after_retraining_may_build_engines(own_model, log_file, gpu, change):
    scorer = Scorer.load(own_model, "tensorrt")
    dtformer.train(log_file, own_model, **BRIEF)
    if change == "observe":
        assert scorer.observe(*NEW, save=True).added == 3
    else:
        assert scorer.forget([1]) > 0
    assert gpu.trt.builds == 2
    assert scorer.score(2, 3) == pytest.approx(Scorer.load(own_model, "cpu").score(2, 3), abs=1e-5)
