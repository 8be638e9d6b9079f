"""A node's state is worked out once for each moment, and a score never depends on what is kept."""

import gc
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtformer.network.eager import EagerRunner
from dtformer.settings import Settings
from dtrt import Scorer
from dtrt.backends import split
from dtrt.features import FeatureBuilder
from dtrt.history import Edges, History, NodeFeatures, Queries, growing
from dtrt.scoring import kept, recommending
from dtrt.scoring.outdated import outdated
from tests.support import models
from tests.support.live import DAY, later_edges

PAIRS = np.stack(np.divmod(np.arange(0, 205**2, 7), 205))


@pytest.fixture
def worked_out(monkeypatch):
    """Every node whose state has been worked out to be kept."""
    nodes, build = [], FeatureBuilder.build_nodes
    monkeypatch.setattr(
        FeatureBuilder,
        "build_nodes",
        lambda self, own, cutoff: nodes.extend(own.tolist()) or build(self, own, cutoff),
    )
    return nodes


def assert_as_if_nothing_were_kept(scorer, time=None, pairs=PAIRS):
    afresh = replace(scorer.predictor, keeps=False)
    np.testing.assert_allclose(
        scorer.score(*pairs, time), afresh.scores(afresh.queries(*pairs, time)), atol=1e-5
    )


def test_only_the_ends_of_an_edge_before_the_moment_are_redone(model, log, worked_out):
    scorer, last = Scorer.load(model, "cpu", threads=1), int(log[1][-1])
    moment = last + 10 * DAY
    scorer.score(PAIRS[0], 3, moment)
    scorer.score(*PAIRS, moment)
    assert sorted(worked_out) == list(range(len(scorer.state.nodes) + 1))

    for src, dst, time, redone in [(5, 6, last - 50 * DAY, 2), (7, 8, last + 1, 2), (9, 10, moment + DAY, 0)]:
        worked_out.clear()
        scorer.observe(src, dst, time)
        assert_as_if_nothing_were_kept(scorer, moment)
        assert sorted(map(int, scorer.state.nodes.names(np.array(worked_out, int)))) == [src, dst][:redone]


def test_a_life_of_observing_refreshing_and_forgetting_changes_no_score(own_model, log):
    scorer, other = Scorer.load(own_model, "cpu"), Scorer.load(own_model, "cpu")
    last = int(log[1][-1])
    changes = [
        lambda: scorer.observe(*later_edges(log, 40)),
        lambda: scorer.observe([201, 202], [3, 201], last),
        lambda: (other.observe([203, 204], [3, 203], last, save=True), scorer.refresh()),
        lambda: scorer.score([1, 2], [204, "ann"], last + 5, events=True),
        lambda: scorer.explain(1, 2),
        lambda: scorer.forget(3),
    ]
    for change in changes:
        change()
        for time in (None, last + 90 * DAY, last - 30 * DAY):
            assert_as_if_nothing_were_kept(scorer, time)


def test_a_call_that_holds_an_older_history_gets_that_one(model, log):
    scorer, moment = Scorer.load(model, "cpu"), int(log[1][-1]) + 90 * DAY
    older, before = scorer.predictor, scorer.score(*PAIRS, moment)
    scorer.observe(*later_edges(log, 40))
    assert np.abs(scorer.score(*PAIRS, moment) - before).max() > 1e-3
    np.testing.assert_allclose(older.scores(older.queries(*PAIRS, moment)), before, atol=1e-6)


def test_threads_may_overflow_a_small_table_while_edges_arrive(model, log, monkeypatch):
    scorer = Scorer.load(model, "cpu", threads=2)
    runner = scorer.predictor.backend.runner
    monkeypatch.setattr(split, "TABLE_BYTES", 300 * runner.row_bytes)

    def ask(seed):
        if seed % 3 == 0:
            scorer.observe(*later_edges(log, 3, seed=seed))
        predictor = scorer.predictor
        queries = predictor.queries(*PAIRS[:, seed::5], int(log[1][-1]) + seed % 2 * 90 * DAY)
        return np.abs(predictor.scores(queries) - replace(predictor, keeps=False).scores(queries)).max()

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(ask, range(12))) < 1e-5
    scorer.score(1, range(20))
    assert len(kept.kept_for(runner, scorer.state.features)._table.rows) == 300


def test_many_threads_work_each_node_out_once(model, worked_out):
    scorer = Scorer.load(model, "cpu", threads=8)
    scorer.score(*np.tile(PAIRS, 3))
    assert len(scorer.state.nodes) < len(worked_out) < len(scorer.state.nodes) + 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_does_not_wait_for_a_thread_that_it_lacks(model):
    scorer = Scorer.load(model, "cpu", threads=1)
    scorer.score(*PAIRS)
    with kept.kept_for(scorer.predictor.backend.runner, scorer.state.features).lock:
        if not (child := os.fork()):
            signal.alarm(20)
            os._exit(int(len(scorer.score(*PAIRS)) == 0))
    assert os.waitpid(child, 0)[1] == 0


def test_forgotten_edges_are_let_go_even_if_no_step_is_left(own_model, log, monkeypatch):
    monkeypatch.setattr(recommending, "_ACTIVE", 10)
    scorer, last = Scorer.load(own_model, "cpu"), int(log[1][-1])
    scorer.recommend(1, 1)
    trained = weakref.ref(scorer.state.history.segments[0])
    scorer.observe(["a", "c"], ["b", "d"], [last + 5, last + 6])
    scorer.forget(before=last + 1)
    assert 0 < scorer.score("a", "d")[0] < 1
    gc.collect()
    assert trained() is None
    assert scorer.explain("a", "d").steps == []


@settings(max_examples=100)
@given(
    models.logs,
    st.lists(st.lists(models.edges, max_size=3), min_size=2, max_size=2),
    st.lists(st.integers(0, models.NODES - 1), max_size=1),
    models.any_settings(),
    st.integers(0, 100),
    st.booleans(),
)
def test_every_state_that_differs_is_outdated(log, additions, featured, chosen, time, undirected):
    chosen = Settings.saved(chosen.flat(), {"joint": False})
    trained = models.builder(log, chosen, undirected)
    runner = EagerRunner(models.random_network(chosen, trained))
    versions = []
    for addition in additions:
        table = np.array(addition, np.int64).reshape(-1, 4)
        edges = Edges(table[:, :2], table[:, 2], table[:, 3:].astype(np.float32))
        versions.append(growing.extended(trained.history, edges, np.ndarray.tolist, symmetric=undirected))
    update = np.array(featured, np.int64), np.ones((len(featured), 2), np.float32)
    versions[1] = History.of(
        versions[1].segments, NodeFeatures(models.NODE_FEATURES, (update,)), models.NODES
    )

    old, new = map(trained.on, versions)
    cutoff = max(time, trained.history.first_time)
    queries = Queries.at(np.arange(models.NODES).repeat(2).reshape(-1, 2), cutoff)
    before, after = (runner.run(one.build(queries), "states") for one in (old, new))
    differing = (np.abs(before - after).max(axis=(1, 2)) > 1e-5).nonzero()[0]
    assert set(differing.tolist()) <= set(outdated(old, new, cutoff).tolist())
