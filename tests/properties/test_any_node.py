"""6. Unseen nodes score and are flagged, and memory follows the number of edges."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtrt import Scorer
from dtrt.tables.readers.log import read_log
from tests.support import models, plain


@pytest.mark.usefixtures("route")
@given(models.logs, models.any_settings(), st.lists(models.queries, min_size=1, max_size=20))
def test_every_node_scores_and_is_cold_exactly_when_it_has_no_past(log, chosen, pairs):
    features, table = models.builder(log, chosen), np.array(pairs)
    assert np.isfinite(models.logits(models.random_network(chosen, features), features, pairs)).all()
    expected = [
        [not plain.Past(log, chosen.features, models.GRID, None, time, False).contacts(node) for node in ends]
        for *ends, time in pairs
    ]
    assert features.cold(features.queries(table[:, :2], table[:, 2])).tolist() == expected


def test_strangers_are_alike_but_are_not_one_node(model):
    scores = Scorer.load(model, "cpu").score(["ann", "cat", "ann"], ["bob", "dog", "ann"])
    assert abs(scores[0] - scores[1]) < 1e-6 < abs(scores[0] - scores[2])


# Fitting node vectors takes a fixed amount at most, however large the log.
@pytest.mark.parametrize(("affinity_width", "fixed_bytes"), [(0, 0), (32, 2**26)])
def test_memory_follows_edges_not_ids_nodes_or_snapshots(affinity_width, fixed_bytes):
    edges, rng = 20_000, np.random.default_rng(0)
    ends = rng.integers(2**62, size=(edges, 2))
    log = read_log(
        pd.DataFrame({"src": ends[:, 0], "dst": ends[:, 1], "time": 10**9 + 1000 * np.arange(edges)})
    )
    tracemalloc.start()
    features = prepare(
        log, Settings.of("default", {"affinity_width": affinity_width}), snapshots=10**7
    ).features
    features.build(features.queries(rng.integers(2 * edges, size=(100, 2)), None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * edges + fixed_bytes
