import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtformer
from dtformer.data.synthetic import write_log
from dtrt import InputError, Scorer
from dtrt.cli import main
from dtrt.storage.folder import Folder
from dtrt.storage.tombstones import Tombstones
from tests.support.commands import assert_one_line_error
from tests.support.live import DAY, assert_same_scores, from_scratch, joined, later_edges
from tests.support.models import BRIEF, fingerprint


@pytest.fixture
def grown(own_model, log):
    """A scorer with saved and unsaved observations, and all its edges."""
    scorer, saved, unsaved = (
        Scorer.load(own_model, "cpu"),
        later_edges(log, 700),
        later_edges(log, 90, seed=1),
    )
    scorer.observe(*saved, save=True)
    scorer.observe(*unsaved)
    return scorer, joined(log, saved, unsaved)


def test_a_forgotten_node_scores_as_a_stranger_and_the_rest_as_if_it_had_never_been(grown, own_model):
    scorer, (src, dst, times) = grown
    gone = [int(np.bincount(src).argmax()), 250]
    kept = ~np.isin(src, gone) & ~np.isin(dst, gone)
    expected = from_scratch(scorer, src[kept], dst[kept], times[kept])
    assert scorer.forget([*gone, "never seen"]) == (~kept).sum()
    for each in (scorer, Scorer.load(own_model, "cpu")):
        assert_same_scores(each, expected, src[::7], dst[::7], times[::7])
        assert each.score(gone[0], 5) == each.score("stranger", 5)
    assert dtformer.evaluate(own_model, negatives=5, edges=20).edges == 20


@pytest.mark.parametrize("days", [40, 123])
def test_edges_before_a_date_go_even_if_they_are_all_that_training_had(grown, own_model, log, days):
    scorer, (src, dst, times) = grown
    kept = times >= (start := int(log[1][0]) + days * DAY)
    assert scorer.forget(before=start) == (~kept).sum()
    loaded = Scorer.load(own_model, "cpu")
    assert_same_scores(
        loaded, from_scratch(scorer, src[kept], dst[kept], times[kept]), src[::7], dst[::7], times[::7]
    )
    assert loaded.cold(src, dst, start).all()
    assert loaded.observe(1, 2, start, save=True).added == 1
    assert loaded.recommend(1)[0].shape == (1, 10)


def test_no_file_keeps_the_id_and_giving_its_file_again_does_not_bring_it_back(own_model, tmp_path):
    (file := tmp_path / "new.csv").write_text(
        "src,dst,time\nmallory-77,only-her-friend,2026-05-01\n1,2,2026-05-01\n"
    )
    other = Scorer.load(own_model, "cpu")

    def run(*arguments):
        return CliRunner().invoke(main, [*arguments, "--model", str(own_model)]).stdout

    def traces():
        return [
            name
            for file in own_model.iterdir()
            for name in (b"mallory", b"friend")
            if name in file.read_bytes()
        ]

    run("observe", str(file))
    assert other.refresh()
    assert len(traces()) == 2
    assert run("forget", "mallory-77") == "Edges removed: 1. Edges in the history: 3,001.\n"
    run("observe", str(file))
    other.observe(3, 4, "2026-05-02", save=True)
    assert not traces()
    assert other.cold("mallory-77", 1)[0, 0]


def test_a_forgotten_nodes_vectors_are_gone(own_model):
    scorer = Scorer.load(own_model, "cpu")
    vectors, node = scorer.state.features.vectors, scorer.state.nodes.indices(["5"], 0)[0]
    place = -1, vectors.rows[-1, node]
    assert vectors.table[place].any()
    scorer.forget(5)
    assert not scorer.state.features.vectors.table[place].any()


def test_nothing_changes_when_there_is_nothing_or_everything_to_forget(own_model):
    scorer = Scorer.load(own_model, "cpu")
    assert scorer.forget("stranger", before="2001-01-01") == 0
    before = fingerprint(own_model)
    with pytest.raises(InputError, match="is a small number"):
        scorer.forget(before=20260201)
    with pytest.raises(InputError, match="would leave no edge"):
        scorer.forget(before="2030-01-01")
    assert_one_line_error(CliRunner().invoke(main, ["forget", "--model", str(own_model)]), "Name some nodes")
    assert fingerprint(own_model) == before


def test_what_other_processes_had_not_yet_saved_is_forgotten_too_but_not_what_comes_later(own_model):
    one, other, idle = (Scorer.load(own_model, "cpu") for _ in range(3))
    other.observe([5, 1, 1, 1], [6, 7, 2, 3], ["2026-05-01", "2026-05-01", "2026-01-02", "2026-05-01"])
    sent = pickle.dumps(other)
    one.forget([5, 7], before="2026-02-01")
    assert pickle.loads(sent).cold(5, 7).all()
    left = len(one.state.history)
    other.save()
    idle.save()
    assert len(idle.state.history) == left + 1
    assert idle.cold(5, 7).all()
    other.observe(5, 6, "2026-05-02")
    one.observe(1, 2, "2026-05-02", save=True)
    other.save()
    assert not other.cold(5, 6).any()


def test_neither_the_training_file_nor_an_export_that_overlapped_it_brings_a_node_back(
    own_model, log, log_file
):
    (src, dst), time, scorer = log[0][-1], log[1][-1], Scorer.load(own_model, "cpu")
    assert scorer.observe(src, dst, time, edge_id="last", save=True).skipped == 1
    scorer.forget(src)
    assert scorer.observe(src, dst, time, edge_id="last").added == 0
    assert (
        "Edges added: 0."
        in CliRunner().invoke(main, ["observe", str(log_file), "--model", str(own_model)]).stdout
    )


def test_an_export_that_overlaps_brings_no_forgotten_edge_back_but_the_id_may_return(own_model, log):
    scorer = Scorer.load(own_model, "cpu")
    scorer.forget(5, before="2026-01-10")
    left = len(scorer.state.history)
    for options in ({"key": ""}, {"again": True, "skip_known": True}, {"edge_id": np.arange(3001)}):
        scorer.observe(*joined(log, ([1], [2], [1777680000])), **options)
        assert not scorer.state.nodes.knows("5")
        assert len(scorer.state.history) == left + 1
    assert scorer.observe(5, 6, 1777680000).added == 1


def test_training_on_the_old_log_learns_and_stores_none_of_what_was_forgotten(
    own_model, log, log_file, tmp_path, traced_once
):
    Scorer.load(own_model, "cpu").forget(5, before=int(log[1][99]))
    kept = (log[0] != 5).all(axis=1) & (log[1] >= log[1][99])
    write_log(tmp_path / "without.csv", log[0][kept], log[1][kept])
    dtformer.train(tmp_path / "without.csv", tmp_path / "clean", **BRIEF)
    for choice in ("drop", None):
        dtformer.train(log_file, own_model, observed=choice, **BRIEF)
        assert (
            Folder.open(tmp_path / "clean").manifest.files.items()
            <= Folder.open(own_model).manifest.files.items()
        )


def test_after_removes_a_stray_edge_alone_and_lets_the_right_one_be_given(own_model, log):
    scorer, pairs = Scorer.load(own_model, "cpu"), log[0][:200].T
    before = scorer.score(*pairs)
    scorer.observe([1, 1], [2, 3], ["2026-05-01", "2027-02-01"], allow_gap=True, save=True)
    result = CliRunner().invoke(main, ["forget", "--after", "2026-05-01", "--model", str(own_model)])
    assert result.stdout == "Edges removed: 1. Edges in the history: 3,001.\n"
    assert scorer.forget(after=log[1][-1]) == 1
    np.testing.assert_array_equal(scorer.score(*pairs), before)
    assert scorer.observe(1, 2, "2026-05-01").added == 1


def test_after_takes_the_vectors_that_were_fitted_on_its_edges(own_model, log):
    scorer = Scorer.load(own_model, "cpu")
    before = scorer.score(*log[0][:1500].T, log[1][:1500])
    scorer.forget(after=log[1][1500])
    assert scorer.state.features.vectors.until[-1] <= scorer.state.history.last_time
    np.testing.assert_allclose(scorer.score(*log[0][:1500].T, log[1][:1500]), before, atol=1e-6)


def test_forgetting_many_ids_adds_nothing_to_what_a_save_reads_or_writes(own_model, monkeypatch):
    scorer, names = Scorer.load(own_model, "cpu"), [f"gone-{number}" for number in range(100_000)]
    size = (own_model / "manifest.json").stat().st_size
    scorer.observe(names, 1, 1777600000)
    assert scorer.forget(names) == 100_000
    assert (own_model / "manifest.json").stat().st_size < size + 200
    before = fingerprint(own_model)
    monkeypatch.setattr(Tombstones, "from_bytes", None)
    scorer.observe(1, 2, 1777600000, save=True)
    written = fingerprint(own_model).items() - before.items()
    assert sorted(name.split(".")[0] for name, _ in written) == ["manifest", "observed_00"]


def test_what_after_undid_can_be_given_again_under_the_same_ids_and_keys(own_model):
    scorer = Scorer.load(own_model, "cpu")

    def added(time_of_b):
        with_ids = scorer.observe(1, [2, 3], ["2026-05-01", time_of_b], edge_id=["a", "b"], save=True)
        return with_ids.added, scorer.observe(4, 5, ["2026-05-01", "2026-05-03"], key="", save=True).added

    assert added("2026-11-02") == (2, 2)
    assert scorer.forget(after="2026-05-01") == 2
    assert [added("2026-05-02"), added("2026-05-02")] == [(1, 1), (0, 0)]


def test_after_takes_nothing_that_another_process_goes_on_to_observe(own_model):
    one, other = (Scorer.load(own_model, "cpu") for _ in range(2))
    one.forget(after="2026-05-01")
    other.observe(1, 2, ["2026-05-02", "2026-05-03"])
    other.save()
    assert len(other.state.history) == 3002


def test_a_longer_log_does_not_bring_the_ids_earlier_edges(log, tmp_path, traced_once):
    table = pd.DataFrame({"src": log[0][:, 0], "dst": log[0][:, 1], "time": log[1]})
    hub = int(np.bincount(log[0][:1000].ravel()).argmax())
    dtformer.train(table[1000:], tmp_path, **BRIEF)
    Scorer.load(tmp_path, "cpu").forget(hub)
    for part in (table, table[:1000]):
        dtformer.train(part, tmp_path, **BRIEF)
        assert not Scorer.load(tmp_path, "cpu").state.nodes.knows(str(hub))
