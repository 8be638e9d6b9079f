"""The evaluation loop, in bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dtformer.data.dataset import Dataset
from dtformer.data.negatives import CandidateLists
from dtformer.evaluation import metrics
from dtformer.evaluation.baselines import baseline_scores
from dtformer.evaluation.protocols import Protocol
from dtformer.evaluation.results import MODEL, Evaluation
from dtformer.progress import progress_bar
from dtrt.arrays import Flags, Floats, Ints
from dtrt.errors import BackendError, InputError
from dtrt.history import Queries, unpack
from dtrt.storage.calibration import Calibration

Scorers = Mapping[str, Callable[[CandidateLists], Floats]]
"""By name, functions that give (edges, candidates) logits."""
_PAIRS_AT_ONCE = 2**17
_PERIODS = 10


class NothingToRankError(InputError):
    """The graph is so small or so dense that no edge has a negative."""


def rank_edges(
    data: Dataset,
    scorers: Scorers,
    calibration: Calibration,
    *,
    protocol: str = "default",
    split: str = "test",
    edges: int | None = None,
    negatives: int = 1000,
    seed: int = 0,
    progress: bool = False,
    since: int | None = None,
) -> Evaluation:
    """Evaluate the scorers, one of them named MODEL, and the baseline rules, all on the same negatives.

    With `since`, which is a tick, the edges from then on take the place of the split's.
    """
    held_out = _held_out(data, split) if since is None else _recent(data, since)
    split = split if since is None else "recent"
    rules = Protocol(protocol, data, held_out, negatives, seed)
    positions = rules.choose(edges)
    step = max(_PAIRS_AT_ONCE // (rules.negatives + 2), 1)
    blocks = defaultdict(list)
    kinds = []
    has_negatives = []
    with progress_bar(split.capitalize(), len(positions), progress) as bar:
        for first in range(0, len(positions), step):
            lists, kept = rules.draw(positions[first : first + step])
            scores = {name: scorer(lists) for name, scorer in scorers.items()}
            scores |= baseline_scores(data.features.history, lists)
            for name, score in scores.items():
                blocks[name].append(_outcomes(name, score, kept))
            kinds.append(_kinds(data, lists.src, lists.candidates[:, 0], lists.cutoffs))
            has_negatives.append(kept.any(axis=1))
            bar.update(len(kept))

    # An edge with no negatives left would rank first whatever its score.
    ranked = np.concatenate(has_negatives)
    if not ranked.any():
        raise NothingToRankError(
            f"No {split} edge can be ranked, because filtering leaves it no negatives: "
            "its source links to every destination in that snapshot."
        )
    outcomes = {name: np.concatenate(parts, axis=1)[:, ranked] for name, parts in blocks.items()}
    positions = positions[ranked]
    kind = np.concatenate(kinds)[ranked]
    groups = {
        "overall": np.ones(len(kind), bool),
        **{name: kind == name for name in ("repeated", "new", "cold")},
    }

    def summary(rows: Flags) -> dict[str, dict[str, float]]:
        return {name: _summarise(rules, positions[rows], *each[:3, rows]) for name, each in outcomes.items()}

    times = data.index.times[positions]
    clock = data.schema.clock
    period = np.unique(times[np.arange(_PERIODS) * len(times) // _PERIODS])
    over_time: list[dict[str, Any]] = [
        {"from": clock.show(int(start)), "mrr": {name: row["mrr"] for name, row in summary(rows).items()}}
        for index, start in enumerate(period)
        if (rows := period.searchsorted(times, "right") == index + 1).any()
    ]
    _, real, _, uniform = outcomes[MODEL]
    return Evaluation(
        protocol,
        data.features.settings.history,
        split,
        len(positions),
        len(ranked) - len(positions),
        rules.negatives,
        seed,
        {name: summary(rows) for name, rows in groups.items() if rows.any()},
        *metrics.reliability(calibration(real), calibration(uniform)),
        over_time,
    )


def _held_out(data: Dataset, split: str) -> range:
    if split not in ("test", "validation"):
        raise InputError(f"There is no held-out split {split!r}. Choose test or validation.")
    if split == "test" and not data.test:
        raise InputError(
            "This model has no test edges: it is a refit, or they were forgotten. "
            "Observe later edges, or evaluate a model that is not a refit."
        )
    if not data.validation and split == "validation":
        raise InputError("This model's validation edges have been forgotten. Evaluate its test edges.")
    return data.test if split == "test" else data.validation


def _recent(data: Dataset, since: int) -> range:
    times, show = data.index.times, data.schema.clock.show
    start = int(times.searchsorted(since))
    if start == len(times):
        raise InputError(f"No edge is as late as {show(since)}. The last is at {show(times[-1])}.")
    if start < data.test_start:
        raise InputError(
            f"Training used the edges up to {show(times[data.test_start - 1])}, so they would flatter the model. "
            "Give a later time, or wait for more edges."
        )
    return range(start, len(times))


def _outcomes(name: str, scores: Floats, kept: Flags) -> Floats:
    """(4, edges): the rank, and the scores of the real edge, of its first kept negative and of a uniform draw."""
    if not np.isfinite(scores).all():
        raise BackendError(f"{name} gave a score that is NaN or infinite, so the edges cannot be ranked.")
    real, negatives = scores[:, 0], scores[:, 2:]
    fake = negatives[np.arange(len(real)), kept.argmax(axis=1)]
    return np.stack([metrics.ranks(real, negatives, kept), real, fake, scores[:, 1]])


def _kinds(data: Dataset, src: Ints, dst: Ints, cutoffs: Ints) -> Any:
    index = data.index
    groups = index.find_pairs(src, dst)
    repeated = index.by_pair.stop(groups, index.count_before(cutoffs)) > index.by_pair.start(groups)
    cold = data.features.cold(Queries(np.stack([src, dst], axis=1), cutoffs)).any(axis=1)
    return np.select([repeated, cold], ["repeated", "cold"], "new")


def _summarise(
    rules: Protocol, positions: Ints, rank: Floats, real: Floats, fake: Floats
) -> dict[str, float]:
    weights = _roland_weights(rules.groups(positions), real) if rules.name == "roland" else np.ones(len(rank))
    # One source's edges succeed and fail together, so they count as one cluster.
    mrr, low, high = metrics.mean_with_interval(1 / rank, weights, rules.sources(positions))
    return {
        "edges": len(rank),
        "mrr": mrr,
        "mrr_low": low,
        "mrr_high": high,
        **{f"hits@{top}": float(np.average(rank <= top, weights=weights)) for top in (1, 3, 10)},
        "auc": metrics.auc(real, fake),
        "ap": metrics.average_precision(real, fake),
    }


def _roland_weights(groups: Ints, real: Floats) -> Floats:
    """Each snapshot weighs 1, shared among its sources, and a source's share goes to its best-scored edge."""
    order = np.lexsort((-real, groups))
    distinct, first = np.unique(groups[order], return_index=True)
    _, snapshot, sources = np.unique(unpack(distinct)[0], return_inverse=True, return_counts=True)
    weights = np.zeros(len(groups))
    weights[order[first]] = 1 / sources[snapshot]
    return weights
