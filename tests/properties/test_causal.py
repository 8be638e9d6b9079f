"""2. Nothing at or after a query's cut reaches its score, the weights or the calibration."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import dtformer
from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtrt.history import Queries
from dtrt.storage.folder import Folder
from dtrt.tables.parsing.ticks import read_ticks
from dtrt.tables.readers.log import read_log
from tests.support import models


@pytest.mark.usefixtures("route")
@given(models.logs, models.logs, models.any_settings(), models.queries)
def test_edges_at_or_after_the_cut_change_nothing(log, later, chosen, query):
    src, dst, time = query
    cut = time if chosen.features.history == "event" else time - time % models.GRID.width
    future = [(u, v, cut + delay // 8, x) for u, v, delay, x in later]
    future.append((src % models.NODES, dst % models.NODES, cut, 1))
    before, after = models.builder(log, chosen), models.builder(log + future, chosen)
    network = models.random_network(chosen, before)
    assert models.logits(network, after, [query]) == models.logits(network, before, [query])


@pytest.mark.parametrize(("history", "last_visible"), [("snapshot", 49), ("event", 54)])
def test_the_last_edge_before_the_cut_is_seen(history, last_visible):
    chosen = Settings.of("default", {"history": history})
    before, after = (
        models.builder([(2, 3, 0, 0), *extra], chosen) for extra in ([], [(0, 1, last_visible, 0)])
    )
    network = models.random_network(chosen, before)
    assert (
        abs(models.logits(network, after, [(0, 1, 55)]) - models.logits(network, before, [(0, 1, 55)])) > 1e-4
    )


@pytest.mark.usefixtures("no_graphs")
def test_held_out_edges_shape_neither_weights_nor_normalisation_nor_calibration(log, tmp_path):
    ends, times = log

    def trained(name, changed_from):
        table = pd.DataFrame({"src": ends[:, 0], "dst": ends[:, 1], "time": times, "amount": times % 97})
        table.loc[changed_from:, ["dst", "amount"]] += 1000  # New nodes and new amounts.
        dtformer.train(table, tmp_path / name, edge_features="amount", **models.QUICK)
        folder = Folder.open(tmp_path / name)
        return folder.weights_hash, folder.manifest.schema, folder.manifest.calibration

    original = trained("original", len(times))
    assert trained("other test edges", 2700) == original
    *fitted_on_training, calibration = trained("other validation edges", 2400)
    assert tuple(fitted_on_training) == original[:2]
    assert calibration != original[2]


@pytest.mark.parametrize("history", ["snapshot", "event"])
@pytest.mark.usefixtures("no_graphs")
def test_a_graph_with_no_structure_scores_at_chance(history, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1500, size=(6000, 3)), columns=["src", "dst", "time"])
    options = models.QUICK | {"test_edges": 250, "history": history, "time_unit": "steps"}
    metrics = dtformer.train(table, tmp_path / "model", **options).test.metrics["overall"]["DTFormer"]
    assert metrics["mrr"] < 0.02  # Chance is 0.0075, with a standard error of 0.0025.
    assert metrics["auc"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("spelling", ["{:.3f}", "{!r}", "{:.9f}"])
def test_an_edge_does_not_see_itself_through_a_rounded_copy_of_its_time(spelling):
    written = [
        spelling.format(time)
        for time in (1.7e9 + np.sort(np.random.default_rng(0).random(300)) * 1e6).tolist()
    ]
    data = prepare(
        read_log(pd.DataFrame({"src": 1, "dst": 2, "time": written})),
        Settings.of("paper", {"history": "event"}),
    )
    floats = list(map(float, written))
    for copy in (
        written,
        floats,
        pd.to_datetime(floats, unit="s"),
        [datetime.fromtimestamp(t, UTC) for t in floats],
    ):
        ticks = read_ticks(data.schema.clock, copy)
        for later, seen in ((0, 0), (2000, 1)):
            cuts = data.index.count_before(data.features.cutoffs(ticks + later, 300))
            assert cuts.tolist() == list(range(seen, 300 + seen))


@pytest.mark.parametrize("stage_end", models.STAGES.tolist())
def test_node_vectors_are_used_only_after_the_last_edge_that_shaped_them(stage_end):
    log, chosen = (
        [(row % 5, row % 7, row, 0) for row in range(18)],
        Settings.of("default", {"history": "event"}),
    )

    def vectors(log, now):
        # Node 0 is not on the added edge, so only the eigenvectors can carry that edge to it.
        return models.builder(log, chosen).build(Queries.at(np.array([[0, 0]]), now))["affinity"].tolist()

    longer = [*log, (1, 7, stage_end, 0)]
    assert vectors(longer, stage_end) == vectors(log, stage_end)
    assert vectors(longer, stage_end + 1) != vectors(log, stage_end + 1)
