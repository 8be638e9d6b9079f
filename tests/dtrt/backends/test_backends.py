"""One behavioural suite, on every backend that can run here, and on the test double of each NVIDIA one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dtformer.network.loading import eager_scorer
from dtrt import InputError, Scorer
from dtrt.backends import ACCELERATORS
from dtrt.errors import UnavailableError


@pytest.fixture(params=["cpu", *ACCELERATORS, "tensorrt double", "cuda double"])
def load(request, own_model):
    if request.param.endswith("double"):
        request.getfixturevalue("gpu")

    def load(**options):
        return Scorer.load(own_model, request.param.split()[0], **options)

    return load


@pytest.fixture
def scorer(load):
    try:
        return load()
    except UnavailableError as error:  # A backend that is present and wrong still fails.
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def pytorch(model):
    return eager_scorer(model, "cpu", threads=1)


@pytest.fixture(scope="module")
def pairs(log):
    ends, times = log
    return ends[:, 0], np.where(np.arange(len(ends)) % 2, ends[:, 1], ends[::-1, 1] + 5), times


@pytest.mark.parametrize("rows", [slice(0, 1), slice(2990, 2993), slice(None)])
def test_agrees_with_pytorch(scorer, pytorch, pairs, rows):
    query = [column[rows] for column in pairs]
    scores = scorer.score(*query)
    assert (scores.dtype, scores.shape) == (np.float64, query[0].shape)
    np.testing.assert_allclose(scores, pytorch.score(*query), atol=1e-4)
    np.testing.assert_allclose(scorer.embed(*query), pytorch.embed(*query), atol=1e-4)


def test_half_precision_is_used_only_when_asked_for(scorer, load, pairs):
    difference = np.abs(load(fp16=True).score(*pairs) - scorer.score(*pairs)).max()
    assert 1e-6 < difference < 2e-2


def test_batches_and_order_change_nothing(scorer, pairs):
    whole, rows = scorer.score(*pairs), np.random.default_rng(0).integers(3000, size=120)
    for part in np.split(rows, [1, 3, 40]):
        np.testing.assert_allclose(scorer.score(*(column[part] for column in pairs)), whole[part], atol=1e-5)


def test_results_are_the_callers_to_keep(scorer):
    first = scorer.embed([1, 2], [3, 4])
    kept = np.copy(first)
    scorer.embed([5, 6], [7, 8])
    np.testing.assert_array_equal(first, kept)


def test_threads_may_share_a_scorer(scorer, pairs):
    parts = [[column[first :: 9 + first] for column in pairs] for first in range(8)]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda part: scorer.score(*part), parts))
    for part, scores in zip(parts, shared, strict=True):
        np.testing.assert_allclose(scores, scorer.score(*part), atol=1e-5)


def test_no_pairs_give_no_scores(scorer):
    assert scorer.score([], [], []).shape == (0,)
    assert scorer.embed([], [])[0].shape == (0, scorer.embed(1, 2)[0].shape[1])


def test_an_id_is_its_text_in_any_container(scorer):
    expected, pl = scorer.score(["7", "8"], "3"), pytest.importorskip("polars")
    for src in (
        [7, 8],
        np.array([7.0, 8.0]),
        pd.Series([7, 8], index=[1, 0]),
        pl.Series([7, 8]),
        pa.array(["7", "8"]),
    ):
        np.testing.assert_allclose(scorer.score(src, [3, 3]), expected, atol=1e-6)
    assert scorer.cold("007", 7).tolist() == [[True, False]]


@pytest.mark.parametrize(
    "query", [([1, 2], [1, 2, 3]), ([1, 2], [3, 4], [1_770_000_000] * 3), (None, 1), (1, 2, "soon")]
)
def test_bad_queries_are_refused(scorer, query):
    with pytest.raises(InputError):
        scorer.score(*query)
