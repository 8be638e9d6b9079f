"""The opponent on two-sided graphs: item-kNN from the `implicit` library."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy.sparse import csr_matrix

from dtformer.data.dataset import Dataset
from dtformer.data.negatives import CandidateLists
from dtrt.arrays import Floats

NEIGHBOURS = 200


def scorers(data: Dataset, split: range, threads: int) -> dict[str, Callable[[CandidateLists], Floats]]:
    """Similarities come from every edge before the split, and a source's items from every edge before the query."""
    ends, nodes = data.index.ends[: split.start], len(data.nodes)
    bought = csr_matrix((np.ones(len(ends)), ends.T), (nodes, nodes))
    found = {}
    for name, kind in (("BM25", BM25Recommender), ("cosine", CosineRecommender)):
        model = kind(K=NEIGHBOURS, num_threads=threads)
        with warnings.catch_warnings(action="ignore"):  # It warns about a format of its own making.
            model.fit(bought, show_progress=False)
        found[f"Item-kNN, {name}"] = partial(_score, data, model.similarity)
    return found


def _score(data: Dataset, similarity: csr_matrix, lists: CandidateLists) -> Floats:
    index = data.index
    runs, scores = index.by_node, np.empty(lists.candidates.shape)
    places = zip(runs.start(lists.src), runs.stop(lists.src, index.count_before(lists.cutoffs)), strict=True)
    for row, (start, stop) in enumerate(places):
        items = index.neighbours(np.arange(start, stop))
        totals = np.asarray(similarity[items].sum(axis=0)).ravel()
        totals[items] = -1  # As the library's `recommend` does, pass over what the source already has.
        scores[row] = totals[lists.candidates[row]]
    return scores
