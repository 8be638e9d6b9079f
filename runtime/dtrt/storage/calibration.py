"""From the network's logit to a probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Floats

_LINEAR_RANGE = 15.0


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0
    quantiles: Sequence[float] = (0.0, 1.0)
    """Evenly spaced quantiles of the scores of real validation edges."""

    def __call__(self, logits: Floats) -> Floats:
        odds = self.slope * logits.astype(np.float64) + self.intercept
        # A float64 sigmoid reaches exactly 1 near 37, so far tails grow logarithmically and stay distinct.
        if (is_far := np.abs(odds) > _LINEAR_RANGE).any():
            far = odds[is_far]
            odds[is_far] = np.copysign(_LINEAR_RANGE + np.log1p(np.abs(far) - _LINEAR_RANGE), far)
        scores: Floats = 1 / (1 + np.exp(-odds))
        return scores

    def percentile(self, scores: Floats) -> Floats:
        """From 0 to 100: how many real validation edges score lower, with ties counting half."""
        levels, first, counts = np.unique(self.quantiles, return_index=True, return_counts=True)
        middles = (first + (counts - 1) / 2) * 100 / (len(self.quantiles) - 1)
        percentiles: Floats = np.interp(scores, levels, middles, left=0, right=100)
        return percentiles
