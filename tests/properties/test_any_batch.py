"""Any batch of nodes and times gets the scores that its pairs get alone, at the sizes that users send."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtrt import InputError, Scorer
from dtrt.history import keys
from tests.support.live import DAY, later_edges

COUNT = 5000
NODES = {
    "known": lambda rng: rng.integers(200, size=COUNT),
    "new": lambda rng: 10**4 + rng.permutation(COUNT),
    "new text": lambda rng: np.char.add("n", rng.permutation(COUNT).astype(str)),
    "mixed": lambda rng: rng.integers(4000, size=COUNT),
    "one": lambda rng: np.full(COUNT, 3),
}
TIMES = {
    "none": lambda rng, times: None,
    "before": lambda rng, times: times[0] - 30 * DAY,
    "each before": lambda rng, times: times[0] - rng.integers(30 * DAY, size=COUNT),
    "during": lambda rng, times: times[len(times) // 2],
    "each": lambda rng, times: rng.integers(times[0] - 9 * DAY, times[-1] + 9 * DAY, COUNT),
}


@pytest.fixture(scope="module", params=["trained", "observed"])
def scorer(request, model, log):
    scorer = Scorer.load(model, "cpu", threads=2)
    if request.param == "observed":
        scorer.observe(*later_edges(log, 9000))
        scorer.observe(*later_edges(log, 30, seed=1))
    assert len(scorer.state.history.segments[0].by_node.keys) >= keys._MANY_VALUES
    return scorer


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize(
    ("sources", "destinations"),
    [("known", "known"), ("new", "new"), ("new text", "new text"), ("one", "new"), ("mixed", "mixed")],
)
def test_a_large_batch_scores_as_its_pairs_do_alone(scorer, log, sources, destinations, times):
    rng = np.random.default_rng(0)
    src, dst, time = NODES[sources](rng), NODES[destinations](rng), TIMES[times](rng, log[1])
    scores, cold = scorer.score(src, dst, time), scorer.cold(src, dst, time)
    for row in rng.integers(COUNT, size=12):
        pair = src[row], dst[row], time[row] if np.ndim(time) else time
        assert scores[row] == pytest.approx(scorer.score(*pair)[0], abs=1e-5)
        assert cold[row].tolist() == scorer.cold(*pair)[0].tolist()


@pytest.mark.parametrize("times", ["none", "before"])
def test_many_new_sources_get_what_one_gets(scorer, log, times):
    rng = np.random.default_rng(0)
    time, candidates = TIMES[times](rng, log[1]), list(range(5))
    scores = scorer.recommend(NODES["new"](rng), 3, time=time, candidates=candidates, exclude_seen=True)[1]
    alone = scorer.recommend("stranger", 3, time=time, candidates=candidates)[1]
    np.testing.assert_allclose(scores, alone.repeat(COUNT, axis=0), atol=1e-5)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64])
def test_ids_of_any_integer_type_are_the_same_nodes(scorer, dtype):
    ids = np.arange(128)
    expected = scorer.score(list(map(str, ids)), "5")
    np.testing.assert_allclose(scorer.score(ids.astype(dtype), dtype(5)), expected, atol=1e-6)


@pytest.mark.usefixtures("route")
@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.data())
def test_a_search_within_runs_finds_what_a_search_of_everything_does(lengths, data):
    starts = np.cumsum([0, *lengths])
    values = np.arange(starts[-1] + 1) * 2
    runs = np.array(data.draw(st.lists(st.integers(0, len(lengths) - 1), min_size=1)))
    low, high = starts[runs], starts[runs + 1]
    wanted = np.array([2 * low, low + high, 2 * high])
    np.testing.assert_array_equal(keys.search(values, low, high, wanted), values.searchsorted(wanted))


def test_one_pair_stands_for_every_time(model, log):
    scorer, times = Scorer.load(model, "cpu"), log[1][[500, 2900]]
    (src, dst), both = log[0][400], log[0][[400, 400]].T
    for ask in (scorer.score, scorer.embed, scorer.cold):
        np.testing.assert_array_equal(ask(src, dst, times), ask(*both, times))
    np.testing.assert_equal(scorer.recommend(src, time=times), scorer.recommend(both[0], time=times))
    assert len(set(scorer.score(src, dst, times))) == 2
    assert scorer.score(src, dst, []).shape == (0,)
    assert scorer.observe(src, "newcomer", times + 1).added == 2
    with pytest.raises(InputError, match="2 times"):
        scorer.score([src], dst, times)
