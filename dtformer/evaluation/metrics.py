"""Ranking, classification and calibration metrics."""

import numpy as np

from dtrt.arrays import Flags, Floats, Ints

# Rounding makes equal inputs score a little differently from batch to batch, which must not break a tie.
TIE = 2e-5
_BINS = 10


def ranks(real: Floats, negatives: Floats, kept: Flags) -> Floats:
    """Each of (edges,) scores among those of its (edges, n) negatives that are kept. Ties take the middle rank."""
    lead = negatives - real[:, None]
    result: Floats = 1 + (((lead > TIE) & kept).sum(axis=1) + ((lead >= -TIE) & kept).sum(axis=1)) / 2
    return result


def auc(real: Floats, fake: Floats) -> float:
    fake = np.sort(fake)
    return float((fake.searchsorted(real - TIE) + fake.searchsorted(real + TIE)).mean() / (2 * len(fake)))


def average_precision(real: Floats, fake: Floats) -> float:
    real_above, fake_above = (len(group) - np.sort(group).searchsorted(real - TIE) for group in (real, fake))
    return float((real_above / (real_above + fake_above)).mean())


def mean_with_interval(values: Floats, weights: Floats, clusters: Ints) -> tuple[float, float, float]:
    """A weighted mean of values in [0, 1], with a 95% interval that allows for likeness within each cluster."""
    mean = float(np.average(values, weights=weights))
    labels, cluster = np.unique(clusters, return_inverse=True)
    if len(labels) < 2:
        return mean, 0.0, 1.0
    residuals = np.bincount(cluster, weights * (values - mean)) / weights.sum()
    margin = 1.96 * float(np.sqrt((residuals**2).sum() * len(labels) / (len(labels) - 1)))
    return mean, max(mean - margin, 0.0), min(mean + margin, 1.0)


def reliability(real: Floats, fake: Floats) -> tuple[float, list[dict[str, float]]]:
    """The expected calibration error of probabilities, and for each tenth of the range what it rests on."""
    scores, outcomes = np.r_[real, fake], np.r_[np.ones(len(real)), np.zeros(len(fake))]
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(np.int64)
    counts, promised, delivered = (np.bincount(bins, weights) for weights in (None, scores, outcomes))
    table = [
        {"pairs": int(count), "score": float(score / count), "real": float(share / count)}
        for count, score, share in zip(counts, promised, delivered, strict=True)
        if count
    ]
    return float(np.abs(promised - delivered).sum() / len(scores)), table
