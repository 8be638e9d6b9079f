"""From the network's logit to a probability."""

from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Floats

_LINEAR_RANGE = 15.0


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, logits: Floats) -> Floats:
        odds = self.slope * logits.astype(np.float64) + self.intercept
        # A float64 sigmoid reaches exactly 1 near 37, so far tails grow logarithmically and stay distinct.
        near = np.minimum(np.maximum(odds, -_LINEAR_RANGE), _LINEAR_RANGE)
        odds = near + np.copysign(np.log1p(np.abs(odds - near)), odds)
        scores: Floats = 1 / (1 + np.exp(-odds))
        return scores
