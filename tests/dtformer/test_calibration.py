import numpy as np
import pytest

from dtformer.training.calibrating import fit_calibration
from dtrt.storage.calibration import Calibration


def test_it_recovers_the_true_odds():
    # Unit normals at +1 and -1 have log-odds of 2x. The logits are 4x + 3.
    x = np.random.default_rng(0).normal(size=(20_000, 5)) + np.array([1, -1, -1, -1, -1])
    calibration = fit_calibration(4 * x + 3)
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.5, -1.5), abs=0.04)


@pytest.mark.parametrize("row", [[5, -5], [-5, 5], [0, 0], [300, -300]])
def test_it_rises_strictly_whatever_it_was_fitted_on(row):
    scores = fit_calibration(np.array([row] * 50, np.float32))(
        np.linspace(-200, 200, 40_001, dtype=np.float32)
    )
    assert scores.dtype == np.float64
    assert (np.diff(scores) > 0).all()
    assert 0 < scores[0] < scores[-1] < 1


def test_it_is_the_sigmoid_in_the_usual_range():
    assert Calibration(2, 1)(np.array([-0.5, 1], np.float32)) == pytest.approx([0.5, 1 / (1 + np.exp(-3))])


def test_it_follows_a_drift():
    x = np.random.default_rng(0).normal(size=(20_000, 5)) + np.array([1, -1, -1, -1, -1])
    drift = np.linspace(0, 1, len(x))[:, None]
    assert fit_calibration(2 * x - drift).intercept == pytest.approx(0.75, abs=0.05)
