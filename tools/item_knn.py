"""The opponent on two-sided graphs: item-kNN from the `implicit` library."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy.sparse import csr_matrix

from dtformer.dataset import Dataset
from dtformer.negatives import Contest
from dtrt.arrays import Floats

NEIGHBOURS = 200


def scorers(data: Dataset, split: range, threads: int) -> dict[str, Callable[[Contest], Floats]]:
    """Similarities come from every edge before the split, and a source's items from every edge before the query."""
    ends, nodes = data.edges.ends[: split.start], len(data.nodes)
    bought = csr_matrix((np.ones(len(ends)), ends.T), (nodes, nodes))
    found = {}
    for name, kind in (("BM25", BM25Recommender), ("cosine", CosineRecommender)):
        model = kind(K=NEIGHBOURS, num_threads=threads)
        with warnings.catch_warnings(action="ignore"):  # It warns about a format of its own making.
            model.fit(bought, show_progress=False)
        found[f"Item-kNN, {name}"] = partial(_score, data, model.similarity)
    return found


def _score(data: Dataset, similarity: csr_matrix, contest: Contest) -> Floats:
    history = data.edges
    runs, scores = history.by_node, np.empty(contest.candidates.shape)
    places = zip(runs.start(contest.src), runs.stop(contest.src, history.cut(contest.now)), strict=True)
    for row, (start, stop) in enumerate(places):
        items = history.ends.take(runs.entries(np.arange(start, stop)) ^ 1)
        totals = np.asarray(similarity[items].sum(axis=0)).ravel()
        totals[items] = -1  # As the library's `recommend` does, pass over what the source already has.
        scores[row] = totals[contest.candidates[row]]
    return scores
