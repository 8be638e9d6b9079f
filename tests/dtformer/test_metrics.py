import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from dtformer.evaluation import metrics

scores = st.lists(st.integers(-6, 6).map(lambda tenths: tenths / 10), min_size=1, max_size=40).map(np.array)


@given(scores, scores)
def test_auc_and_ap_match_scikit_learn(real, fake):
    labelled = [1] * len(real) + [0] * len(fake), np.r_[real, fake]
    assert metrics.auc(real, fake) == pytest.approx(roc_auc_score(*labelled))
    assert metrics.average_precision(real, fake) == pytest.approx(average_precision_score(*labelled))


@given(scores, st.integers(0, 99))
def test_mrr_and_hits_match_tgb(real, seed):
    sys.modules["torch_geometric"] = None  # TGB can do without it, and it fails to import on PyTorch 2.16.
    from tgb.linkproppred.evaluate import Evaluator

    negatives = np.random.default_rng(seed).integers(-6, 7, size=(len(real), 30)) / 10
    expected = Evaluator("tgbl-wiki").eval(
        {"y_pred_pos": real, "y_pred_neg": negatives, "eval_metric": ["mrr"]}
    )
    ranks = metrics.ranks(real, negatives, np.ones(negatives.shape, bool))
    assert (1 / ranks).mean() == pytest.approx(expected["mrr"], rel=1e-5)
    assert (ranks <= 10).mean() == pytest.approx(expected["hits@10"])


def test_rounding_does_not_break_a_tie_and_dropped_negatives_do_not_count():
    negatives = np.array([[1 + 1e-6, 1 + 2e-6, 1.001, 9, 0]])
    assert metrics.ranks(np.ones(1), negatives, np.array([[True, True, True, False, True]])) == [3]


def test_the_interval_covers_the_truth_when_edges_come_in_clusters():
    rng, clusters = np.random.default_rng(0), np.arange(80).repeat(10)
    found = [metrics.mean_with_interval(rng.random(80)[clusters], np.ones(800), clusters) for _ in range(400)]
    assert np.mean([low < 0.5 < high for _, low, high in found]) == pytest.approx(0.95, abs=0.03)


def test_calibration_error():
    error, table = metrics.reliability(np.array([1.0, 0.9, 0.2]), np.array([0.2, 0.2, 0.2]))
    assert error == pytest.approx((0.1 + 0.2) / 6)
    assert table == [
        pytest.approx(row)
        for row in ({"pairs": 4, "score": 0.2, "real": 0.25}, {"pairs": 2, "score": 0.95, "real": 1})
    ]
