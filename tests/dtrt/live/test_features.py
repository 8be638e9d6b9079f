"""Observing on a two-sided graph whose edges and nodes have features."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtformer
from dtrt import InputError, Scorer
from dtrt.cli import main
from dtrt.schema import encoders
from dtrt.scoring.recommending import Recommender
from dtrt.storage.folder import Folder
from dtrt.storage.state import ModelState
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log
from tests.support.commands import assert_one_line_error
from tests.support.live import assert_same_scores, from_scratch
from tests.support.models import QUICK

RNG = np.random.default_rng(0)
EDGES = pd.DataFrame(
    {
        "user": np.r_[RNG.integers(30, size=500), RNG.integers(36, size=100)],
        "item": np.r_[RNG.integers(20, size=500), RNG.integers(26, size=100)],
        "day": np.r_[np.sort(RNG.integers(50, size=500)), RNG.integers(40, 60, size=100)],
        "amount": np.where(RNG.random(600) < 0.1, np.nan, RNG.integers(1, 90, size=600)),
        "kind": np.r_[RNG.choice(["1", "2", "card"], 500), RNG.choice(["1", "2", "3"], 100)],
    }
)
ITEMS = pd.DataFrame(
    {"item": range(26), "price": RNG.random(26).round(3), "tags": RNG.choice(["a|b", "b", "c|a"], 26)}
)
OLD, NEW = EDGES[:500], EDGES[500:]
TRAINING = QUICK | {
    "edge_features": "amount,kind",
    "node_features": ITEMS[:20],
    "history": "event",
    "categories": "kind",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    dtformer.train(OLD, path := tmp_path_factory.mktemp("features") / "model", **TRAINING)
    return path


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def encoded(schema):
    """The features of all the edges and items, as training's own reader and the model's encoders give them."""
    log = read_log(EDGES, ReadOptions(edge_features="amount,kind", node_features=ITEMS, categories="kind"))
    items = encoders.apply(schema.node_encoders, log.node_columns, len(log.nodes))
    return encoders.apply(schema.edge_encoders, log.edge_columns, len(EDGES)), items[log.nodes.is_item()], log


def expect_whole(scorer):
    features, items, log = encoded(scorer.state.schema)
    whole = from_scratch(scorer, EDGES.user, EDGES.item, EDGES.day, features)
    nodes = whole.state.nodes.indices(log.nodes.ids[-len(items) :], 1)
    node_features = whole.state.history.node_features.trained
    node_features[:] = encoders.apply(scorer.state.schema.node_encoders, log.node_columns, len(log.nodes))[
        0
    ]  # A user's.
    node_features[nodes[nodes >= 0]] = items[nodes >= 0]
    assert items.any()
    assert_same_scores(scorer, whole, NEW.user, NEW.item[::-1], NEW.day)


def test_from_python(trained):
    scorer = Scorer.load(trained, "cpu")
    scorer.observe(NEW.user[1:], NEW.item[1:], NEW.day[1:], edge_features=NEW[1:], node_features=ITEMS)
    first = NEW.iloc[0]
    scorer.observe(
        first.user, first["item"], first.day, edge_features={"kind": int(first.kind), "amount": first.amount}
    )
    expect_whole(scorer)


@pytest.mark.parametrize("header", [True, False])
def test_from_files(folder, tmp_path, header):
    (NEW.iloc[:, ::-1] if header else NEW).to_csv(tmp_path / "new.csv", index=False, header=header)
    ITEMS.iloc[:, [0, 2, 1]].assign(note="x").to_csv(tmp_path / "items.csv", index=False)
    arguments = [
        "observe",
        tmp_path / "new.csv",
        "--model",
        folder,
        "--node-features",
        tmp_path / "items.csv",
    ]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert "Edges added: 100." in result.output
    expect_whole(Scorer.load(folder, "cpu"))


def test_features_must_be_given_or_declined(folder, tmp_path):
    NEW.drop(columns="kind").to_csv(tmp_path / "new.csv", index=False)
    arguments = ["observe", str(tmp_path / "new.csv"), "--model", str(folder)]
    assert_one_line_error(CliRunner().invoke(main, arguments), 'lacks the model\'s edge feature "kind"')
    assert "Edges added: 100." in CliRunner().invoke(main, [*arguments, "--edge-features", "none"]).output

    scorer = Scorer.load(folder, "cpu")
    faults = {
        '"amount", "kind"': None,
        '"ten" in column "amount" is not a number': {"amount": "ten", "kind": "1"},
        "2 rows for 1 edges": {"amount": [1, 2], "kind": ["1", "2"]},
        "one row of the same length": [[1], [2, 3]],
        "columns of equal length": {"amount": 10**30, "kind": ["1", "2"]},
        "held labels in training": np.ones((1, 2)),
    }
    for message, features in faults.items():
        with pytest.raises(InputError, match=message):
            scorer.observe(1, 2, 50, edge_features=features)
    assert scorer.observe(1, 2, 50, edge_features="none", node_features={}).added == 1


def test_batches_that_differ_only_in_a_feature_are_both_added(trained):
    scorer = Scorer.load(trained, "cpu")
    added = [
        scorer.observe(1, 2, 50, edge_features={"amount": amount, "kind": kind}, key="").added
        for amount, kind in [(5, "1"), (6, "1"), (5, "2"), (5.0, "1")]
    ]
    assert added == [1, 1, 1, 0]
    for features in ({"amount": [5, 7], "kind": "1"}, "none"):
        with pytest.raises(InputError, match="may be repeats"):
            scorer.observe([1, 30], 2, 50, edge_features=features, key="")


def test_retraining_carries_features_over_to_its_own_encoders(folder, traced_once):
    Scorer.load(folder).observe(
        NEW.user, NEW.item, NEW.day, edge_features=NEW, node_features=ITEMS, save=True
    )
    old = ModelState.load(Folder.open(folder)).schema
    dtformer.train(OLD[200:], folder, overwrite=True, observed="keep", **TRAINING)
    state = ModelState.load(Folder.open(folder))
    assert state.schema.edge_encoders != old.edge_encoders
    features, items, log = encoded(state.schema)
    kept = state.history.segments[1].edges.features
    np.testing.assert_allclose(np.sort(kept, axis=0), np.sort(features[500:], axis=0), atol=1e-5)
    nodes = state.nodes.indices(log.nodes.ids[-len(items) :], 1)
    np.testing.assert_allclose(state.history.node_features(nodes), items, atol=1e-5)


def test_forgetting_an_id_that_both_sides_have_needs_a_side(folder):
    scorer = Scorer.load(folder, "cpu")
    with pytest.raises(InputError, match="both a source and an item"):
        scorer.forget(3)
    assert scorer.forget(3, side="dst") == (OLD.item == 3).sum()
    assert scorer.forget(3, side="dst") == 0
    assert scorer.cold(3, 3).tolist() == [[False, True]]
    assert scorer.score(1, 3) == scorer.score(1, "never seen")


def test_only_items_are_recommended(trained):
    scorer = Scorer.load(trained, "cpu")
    scorer.observe("ann", "kettle", 50, edge_features="none")
    assert set(scorer.recommend(3, k=99)[0][0]) == {*map(str, range(20)), "kettle"}


def test_a_repeated_batch_does_not_apply_its_node_features_again(folder):
    scorer = Scorer.load(folder, "cpu")

    def observe(price):
        item = {"item": ["kettle"], "price": [price], "tags": ["b"]}
        scorer.observe(1, "kettle", 50, edge_features="none", node_features=item, key="k")
        return scorer.score(2, "kettle")[0]

    first, second, repeated = map(observe, (0.1, 0.9, 0.1))
    assert first != second == repeated
    scorer.forget("kettle")
    observe(0.9)
    assert not scorer.state.nodes.knows("kettle")


def test_sources_do_not_count_as_candidates(trained):
    recommender = Recommender(
        Scorer.load(trained, "cpu").predictor, 10, None, exclude_seen=False, exact=False
    )
    assert recommender.pairs_per_source == 20


def test_node_features_that_come_with_the_training_log_count_but_revive_no_forgotten_node(folder):
    scorer = Scorer.load(folder, "cpu")
    scorer.forget(3, side="dst")
    before = scorer.score(0, 5)
    dearer = ITEMS[:20].assign(price=9.0)
    result = scorer.observe(OLD.user, OLD.item, OLD.day, edge_features=OLD, node_features=dearer, key="again")
    assert (result.added, result.new_nodes) == (0, 0)
    assert scorer.score(0, 5) != before


@pytest.mark.parametrize(
    "mistake",
    [{"edge_features": "kind"}, {"edge_features": "none", "node_features": None, "categories": None}],
)
def test_rolling_back_a_model_that_lost_features_gives_the_old_scores(folder, mistake, traced_once):
    scorer = Scorer.load(folder, "cpu")
    scorer.observe(NEW.user, NEW.item, NEW.day, edge_features=NEW, node_features=ITEMS, save=True)
    before = scorer.score(EDGES.user, EDGES.item, EDGES.day + 3)
    dtformer.train(EDGES[:550], folder, overwrite=True, observed="keep", **TRAINING | mistake)
    scorer.rollback()
    np.testing.assert_allclose(
        Scorer.load(folder, "cpu").score(EDGES.user, EDGES.item, EDGES.day + 3), before, atol=1e-6
    )


def test_retraining_needs_no_features_given_again(folder, traced_once):
    scorer = Scorer.load(folder, "cpu")
    scorer.observe(NEW.user, NEW.item, NEW.day, edge_features=NEW, node_features=ITEMS, save=True)
    old = scorer.model
    dtformer.retrain(folder, device="cpu")
    assert scorer.refresh()
    assert scorer.model != old
    expect_whole(scorer)


def test_a_forgotten_node_returns_from_neither_the_log_nor_the_node_table(folder, traced_once):
    Scorer.load(folder, "cpu").forget(3, side="dst")
    dtformer.train(OLD, folder, overwrite=True, **TRAINING)
    state = Scorer.load(folder, "cpu").state
    assert len(state.history) == (OLD.item != 3).sum()
    assert [state.nodes.indices(["3"], side)[0] >= 0 for side in (0, 1)] == [True, False]


def test_events_score_as_they_would_once_observed(trained):
    scorer, events = Scorer.load(trained, "cpu"), EDGES[EDGES.day >= 50]
    edges = events.user, events.item, events.day
    scores = scorer.score(*edges, events=True, edge_features=events)
    assert scorer.state.nodes.ids == Scorer.load(trained, "cpu").state.nodes.ids
    scorer.observe(*edges, edge_features=events)
    np.testing.assert_allclose(scores, scorer.score(*edges), atol=1e-6)


def test_a_dump_has_the_logs_own_columns_and_values(trained):
    text = CliRunner().invoke(main, ["dump", "--model", str(trained)]).stdout
    dumped, expected = (
        one.sort_values(list(OLD.columns), ignore_index=True) for one in (pd.read_csv(io.StringIO(text)), OLD)
    )
    pd.testing.assert_frame_equal(dumped, expected, check_exact=True)


def test_a_strangers_later_edge_changes_no_earlier_score(folder):
    scorer, day = Scorer.load(folder, "cpu"), int(OLD.day.max())
    assert any(scorer.state.schema.blank_node())
    scorer.forget(7, side="src")

    def scores():
        return [*scorer.score("ann", [1, "pen"], day), *scorer.score(range(30), "pen", day)]

    before = scores()
    scorer.observe("ann", "pen", day + 5, edge_features={"amount": [5], "kind": ["card"]})
    np.testing.assert_allclose(scores(), before, atol=1e-6)


def test_held_out_edges_need_no_features(trained):
    assert dtformer.evaluate_held_out(NEW[["user", "item", "day"]], trained).edges == len(NEW)
    with pytest.raises(InputError, match="has no rows"):
        dtformer.evaluate_held_out(NEW[:0], trained)
