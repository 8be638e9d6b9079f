"""5. Features go by age, so a model neither meets new columns nor runs out of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtformer.settings import Settings
from dtrt import Scorer
from dtrt.history import Queries
from tests.support import models


@pytest.mark.usefixtures("route")
@given(models.logs, models.any_settings(), models.queries, st.integers(1, 10**15))
def test_moving_everything_by_whole_snapshots_changes_nothing(log, chosen, query, snapshots):
    shift = snapshots * models.GRID.width
    early = models.builder(log, chosen)
    late = models.builder(
        [(src, dst, time + shift, feature) for src, dst, time, feature in log],
        chosen,
        grid=replace(models.GRID, origin=shift),
    )
    network = models.random_network(chosen, early)
    assert models.logits(network, late, [(*query[:2], query[2] + shift)]) == models.logits(
        network, early, [query]
    )


def test_the_paper_preset_has_a_column_for_each_of_256_ages_and_pools_the_rest():
    features = models.builder([(0, 1, 0, 0)], Settings.of("paper"))
    ages = np.array([1, 2, 255, 256, 257, 10**6])
    occurrence = features.build(Queries(np.zeros((6, 2), np.int64), ages * models.GRID.width))["occurrence"]
    assert occurrence[:, 0].argmax(axis=1).tolist() == [0, 1, 254, 255, 256, 256]


def test_times_far_past_training_score_and_settle(model, log):
    year = 365 * 86400
    scores = Scorer.load(model, "cpu").score(
        [log[0][-1, 0]] * 3, log[0][-1, 1], log[1][-1] + year * np.array([1, 50, 60])
    )
    assert ((scores > 0) & (scores < 1)).all()
    assert abs(scores[1] - scores[2]) < 1e-6
