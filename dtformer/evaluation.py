"""Rank held-out edges against random destinations, for the model and the baselines alike."""

import numpy as np

from dtformer.baselines import baseline_scores
from dtformer.dataset import Dataset, sample
from dtformer.eager import contest_logits
from dtformer.metrics import summarise
from dtformer.negatives import Contest, Negatives
from dtformer.network import DTFormer
from dtformer.progress import progress_bar
from dtrt.arrays import Flags, Ints

NEGATIVES = 1000
MODEL = "DTFormer"


def evaluate(
    network: DTFormer,
    data: Dataset,
    split: range,
    edges: int,
    rng: np.random.Generator,
    progress: bool = False,
) -> dict[str, dict[str, float]]:
    """Filtered metrics on a sample of a split's edges, by scorer."""
    positions = sample(split, edges, rng)
    contest = Negatives(data, split, NEGATIVES).draw(positions, rng)
    kept = filtered(data, positions, contest)
    with progress_bar("Test", contest.candidates.size, progress) as bar:
        scores = {MODEL: contest_logits(network, data.features, contest, bar.update)}
    scores |= baseline_scores(data.features.history, *contest.pairs())
    return {name: summarise(score.reshape(contest.candidates.shape), kept) for name, score in scores.items()}


def filtered(data: Dataset, positions: Ints, contest: Contest) -> Flags:
    """(edges, negatives): the negatives that the source does not really link to in the edge's snapshot."""
    history, grid = data.features.history, data.features.grid
    start = grid.start(history.times[positions])[:, None]
    groups = history.find_pairs(contest.src[:, None], contest.candidates[:, 1:])
    before, after = (
        history.by_pair.stop(groups, history.cut(moment)) for moment in (start, start + grid.width)
    )
    kept: Flags = before == after
    return kept
