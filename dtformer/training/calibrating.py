"""Fit the map from logits to probabilities on validation edges."""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Floats
from dtrt.storage.calibration import Calibration

_MIN_SLOPE = 0.05  # Scores must rise with the logit even where the network has learned nothing.
_RIDGE = 1.0
_QUANTILES = 1001


def fit_calibration(logits: Floats) -> Calibration:
    """Platt scaling of (edges, candidates) logits in time order, each real edge (first) against its negatives."""
    real = np.zeros(logits.shape)
    real[:, 0] = 1
    # Graphs drift, and scores are used on what comes next, so later edges count for more.
    lateness = np.arange(1.0, len(logits) + 1)[:, None] ** 2
    weights = (np.where(real, 1, 1 / (logits.shape[1] - 1)) * lateness / lateness.mean()).ravel()
    inputs = np.stack([logits.ravel(), np.ones(logits.size)], axis=1)
    # The loss trains the logits to be log-odds already. A weak pull back to that keeps a small sample sane.
    start = np.array([1.0, 0.0])

    def cost(line: Floats) -> float:
        odds = inputs @ line
        return float(
            weights @ (np.logaddexp(0, odds) - real.ravel() * odds) + _RIDGE * ((line - start) ** 2).sum() / 2
        )

    line = start
    for _ in range(50):
        scores = (1 + np.tanh(inputs @ line / 2)) / 2
        gradient = inputs.T @ (weights * (scores - real.ravel())) + _RIDGE * (line - start)
        curvature = (inputs.T * (weights * scores * (1 - scores))) @ inputs + _RIDGE * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        if np.abs(step).max() < 1e-8:
            break
        line = min((line - step / 2**halvings for halvings in range(8)), key=cost)
    slope = max(line[0], _MIN_SLOPE)
    # Where the slope is raised, the score at the mean logit stays what the fit made it.
    intercept = line[1] + (line[0] - slope) * np.average(inputs[:, 0], weights=weights)
    fitted = Calibration(float(slope), float(intercept))
    return replace(
        fitted, quantiles=np.quantile(fitted(logits[:, 0]), np.linspace(0, 1, _QUANTILES)).tolist()
    )
