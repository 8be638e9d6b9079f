"""1. A score depends on the pair, its time and the history, and on nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtformer
from dtformer.data.synthetic import write_log
from dtformer.network.eager import EagerRunner
from dtrt.storage.folder import Folder
from tests.support import models

batches = st.lists(models.queries, min_size=2, max_size=30)


@pytest.mark.usefixtures("route")
@given(models.logs, models.any_settings(), batches, st.integers(1, 9), st.randoms())
def test_batch_size_mates_order_and_threads_change_nothing(log, chosen, pairs, batch_size, random):
    features = models.builder(log, chosen)
    network = models.random_network(chosen, features)
    alone = np.concatenate([models.logits(network, features, [pair]) for pair in pairs])
    order = random.choices(range(len(pairs)), k=25)
    together = models.logits(network, features, [pairs[row] for row in order], batch_size, threads=3)
    np.testing.assert_allclose(together, alone[order], atol=1e-5)


@pytest.mark.usefixtures("route")
@given(models.logs, models.any_settings(), batches, st.integers(1, 20))
def test_padding_changes_nothing(log, chosen, pairs, padding):
    features, table = models.builder(log, chosen), np.array(pairs)
    runner = EagerRunner(models.random_network(chosen, features))
    queries = features.queries(table[:, :2], table[:, 2])
    tight, padded = (runner.run(features.build(queries, slots), "logits") for slots in (0, padding))
    np.testing.assert_allclose(padded, tight, atol=1e-5)


@given(models.logs, models.any_settings(), st.randoms(), st.booleans())
def test_row_order_changes_nothing_even_at_equal_times(log, chosen, random, undirected):
    log = [(src, dst, time // 30, feature) for src, dst, time, feature in log]
    first, second = (
        models.builder(rows, chosen, undirected).history.segments[0].arrays()
        for rows in (log, random.sample(log, len(log)))
    )
    np.testing.assert_equal(first, second)


@pytest.mark.usefixtures("no_graphs")
def test_a_shuffled_file_trains_the_same_model(log, model, tmp_path):
    order = np.random.default_rng(0).permutation(len(log[1]))
    write_log(tmp_path / "shuffled.csv", log[0][order], log[1][order])
    dtformer.train(tmp_path / "shuffled.csv", tmp_path / "model", snapshots=40, **models.QUICK)
    assert Folder.open(tmp_path / "model").manifest.files.items() <= Folder.open(model).manifest.files.items()
