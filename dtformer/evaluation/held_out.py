"""Judge `recommend` on edges that were left out of the log, such as each user's last."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtformer.data.dataset import sample
from dtformer.progress import progress_bar
from dtrt import Scorer
from dtrt.errors import InputError, naming_own_keywords
from dtrt.live.applying import number_all
from dtrt.scoring.predictor import Predictor
from dtrt.scoring.recommending import Recommender
from dtrt.tables import ReadOptions
from dtrt.tables.readers.new_edges import read_addition

TOP = 10


@dataclass(frozen=True)
class HeldOut:
    edges: int
    hits: float
    """The share of the edges whose destination was among its source's top 10."""
    ndcg: float

    def __str__(self) -> str:
        return (
            f"{self.edges:,} held-out edges, each at its time, among the destinations that its source has not seen.\n"
            f"Hits@{TOP} {self.hits:.4f}, NDCG@{TOP} {self.ndcg:.4f}"
        )


@naming_own_keywords
def evaluate_held_out(
    held_out: Any,
    model: str | os.PathLike[str] = "model",
    *,
    edges: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    device: int | str | None = None,
    progress: bool = False,
) -> HeldOut:
    """`held_out` is a file or a data frame, laid out as the log was. `edges` takes a seeded sample of so many."""
    with Scorer.load(model, backend, device=device) as scorer:
        return _judge(scorer.predictor, held_out, edges, seed, progress)


def _judge(predictor: Predictor, held_out: Any, edges: int | None, seed: int, progress: bool) -> HeldOut:
    state = predictor.state
    addition = read_addition(held_out, state, ReadOptions(edge_features="none"), None, None).addition
    if not len(addition):
        raise InputError("The held-out table has no rows.")
    if seed < 0 or (edges is not None and edges < 1):
        raise InputError("Evaluation needs at least one edge, and a seed from 0.")
    chosen = sample(range(len(addition)), edges or len(addition), np.random.default_rng([seed, 2]))
    real = addition.edges[chosen]
    sources = number_all(state.nodes, addition, {})[real.ends[:, 0]]
    wanted = np.array(addition.ids, object)[real.ends[:, 1]]

    gains = np.zeros(len(real))
    recommender = Recommender(predictor, TOP, None, exclude_seen=True, exact=False)
    with progress_bar("Held out", len(real), progress) as bar:
        for block in recommender.blocks(sources, real.times):
            hit = np.array(block.ids, object) == wanted[block.rows]
            gains[block.rows[hit]] = 1 / np.log2(block.ranks[hit] + 2)
            bar.update(len(np.unique(block.rows)))
    return HeldOut(len(real), float((gains > 0).mean()), float(gains.mean()))
