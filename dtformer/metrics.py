"""Ranking and classification metrics over (edges, candidates) scores, the real edge first in each row."""

import numpy as np

from dtrt.arrays import Flags, Floats
from dtrt.errors import BackendError

# Rounding makes equal inputs score a little differently from batch to batch, which must not break a tie.
_TIE = 2e-5


def ranks(scores: Floats, kept: Flags) -> Floats:
    """Each real edge's rank among its (edges, negatives) kept negatives. Ties take the middle rank."""
    lead = scores[:, 1:] - scores[:, :1]
    result: Floats = 1 + (((lead > _TIE) & kept).sum(axis=1) + ((lead >= -_TIE) & kept).sum(axis=1)) / 2
    return result


def auc(real: Floats, fake: Floats) -> float:
    fake = np.sort(fake)
    return float(
        (fake.searchsorted(real, "left") + fake.searchsorted(real, "right")).mean() / (2 * len(fake))
    )


def average_precision(real: Floats, fake: Floats) -> float:
    real_above, fake_above = (
        len(group) - np.sort(group).searchsorted(real, "left") for group in (real, fake)
    )
    return float((real_above / (real_above + fake_above)).mean())


def summarise(scores: Floats, kept: Flags) -> dict[str, float]:
    if np.isnan(scores).any():
        raise BackendError(
            "A score is NaN, so the edges cannot be ranked. Train again with a lower learning_rate."
        )
    rank = ranks(scores, kept)
    # One negative for each edge, as in the paper: the first that was kept, if any was.
    real, fake = scores[:, 0], scores[np.arange(len(scores)), 1 + kept.argmax(axis=1)]
    return {
        "mrr": float((1 / rank).mean()),
        **{f"hits@{top}": float((rank <= top).mean()) for top in (1, 3, 10)},
        "auc": auc(real, fake),
        "ap": average_precision(real, fake),
    }
