"""The indexed, batched, masked network computes what the paper's equations say."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtformer.data.synthetic import generate_log
from dtformer.network.eager import EagerRunner
from dtformer.settings import Settings
from tests.support import models, plain


def assert_matches_plain_loop(log, chosen, pairs, undirected=False):
    features = models.builder(log, chosen, undirected)
    network = models.random_network(chosen, features)
    table = np.array(pairs)
    inputs = features.build(features.queries(table[:, :2], table[:, 2]))
    logits, embeddings = (EagerRunner(network).run(inputs, output) for output in ("logits", "embeddings"))
    for row, (src, dst, time) in enumerate(pairs):
        past = plain.Past(log, chosen.features, models.GRID, models.NODE_FEATURES, time, undirected)
        logit, final = plain.score(network, features.vectors, chosen, past, src, dst)
        assert logits[row] == pytest.approx(logit, abs=2e-5)
        np.testing.assert_allclose(embeddings[row], final, atol=2e-5)


@pytest.mark.usefixtures("route")
@settings(max_examples=100)
@given(models.logs, models.any_settings(), st.lists(models.queries, min_size=1, max_size=4), st.booleans())
def test_any_settings(log, chosen, pairs, undirected):
    assert_matches_plain_loop(log, chosen, pairs, undirected)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("intersect", ["sum", "mlp", "gru"])
def test_presets_at_full_size_with_full_windows(preset, intersect):
    ends, _ = generate_log(200, models.NODES)
    log = [(*pair, 15 * index, index % 3) for index, pair in enumerate(ends.tolist())]
    pairs = [(0, 1, 2990), (2, 7, 1200), (3, 9, 9000)]
    assert_matches_plain_loop(log, Settings.of(preset, {"intersect": intersect}), pairs)
