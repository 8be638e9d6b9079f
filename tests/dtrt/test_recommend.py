import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtformer
from dtrt import InputError, Scorer
from dtrt.cli import main
from dtrt.scoring import recommending, retrieval, shortlist
from tests.support.commands import assert_one_line_error
from tests.support.live import later_edges
from tests.support.models import QUICK

SOURCES = [5, 17, "stranger", 5, 120]


@pytest.fixture(scope="module")
def scorer(model):
    return Scorer.load(model, "cpu")


def brute_force(scorer, log, src, time, candidates, exclude_seen):
    ends, times = log
    if time is not None:
        ends = ends[times < scorer.state.features.cutoffs(np.array([time * 10**9]), 1)[0] / 10**9]
    among = set(map(str, candidates)) if candidates else set(map(str, ends.ravel())) - {str(src)}
    if exclude_seen:
        among -= {str(dst) for one, dst in ends if one == src}
    return dict(zip(among, scorer.score(src, list(among), time), strict=True))


@pytest.mark.parametrize("k", [1, 10, 10**12])
@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("candidates", [None, [*range(40), 5, "unheard of"]])
@pytest.mark.parametrize("timed", [False, True])
def test_exact_equals_brute_force(scorer, log, k, exclude_seen, candidates, timed, monkeypatch):
    monkeypatch.setattr(recommending, "_PAIRS_AT_ONCE", 1300)
    times = log[1][[2000, 300, 2000, 900, 2999]].tolist() if timed else [None] * 5
    ids, scores = scorer.recommend(
        SOURCES,
        k,
        time=times if timed else None,
        candidates=candidates,
        exclude_seen=exclude_seen,
        exact=True,
    )
    for src, time, row, best in zip(SOURCES, times, ids, scores, strict=True):
        every = brute_force(scorer, log, src, time, candidates, exclude_seen)
        count = min(k, len(every))
        np.testing.assert_allclose(best[:count], sorted(every.values(), reverse=True)[:k], atol=1e-6)
        np.testing.assert_allclose(best[:count], [every[one] for one in row[:count]], atol=1e-6)
        assert len(set(row[:count])) == count
        assert set(row[count:]) <= {None}
        assert np.isnan(best[count:]).all()


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("options", [{}, {"exclude_seen": True}, {"candidates": range(0, 300, 2)}])
def test_the_shortlist_scores_fewer_and_keeps_the_best(model, log, options, monkeypatch):
    scorer, sources, scored = Scorer.load(model, "cpu"), list(range(0, 200, 5)), []
    scorer.observe(*later_edges(log, 50))
    exact = scorer.recommend(sources, 3, exact=True, **options)[0]
    run = recommending.Predictor.run
    monkeypatch.setattr(
        recommending.Predictor,
        "run",
        lambda self, queries: scored.append(len(queries)) or run(self, queries),
    )
    monkeypatch.setattr(recommending, "_ACTIVE", 30)
    ids, scores = scorer.recommend(sources, 3, **options)
    assert sum(scored) < 100 * len(sources)
    assert np.mean([len(set(one) & set(other)) / 3 for one, other in zip(ids, exact, strict=True)]) > 0.8
    np.testing.assert_allclose(scores.ravel(), scorer.score(np.repeat(sources, 3), ids.ravel()), atol=1e-6)


def test_a_source_that_has_seen_all_the_active_nodes_still_gets_k(model, monkeypatch):
    scorer = Scorer.load(model, "cpu")
    seen = scorer.state.nodes.ids[4:]
    scorer.observe("hub", seen, 1777600000)
    monkeypatch.setattr(recommending, "_ACTIVE", 10)
    assert set(scorer.recommend("hub", 4, exclude_seen=True)[0][0]) == set(scorer.state.nodes.ids[:4])


def test_memory_does_not_follow_sources_times_candidates(scorer, monkeypatch):
    monkeypatch.setattr(recommending, "_PAIRS_AT_ONCE", 5000)
    tracemalloc.start()
    peaks = []
    for count in (40, 400):
        tracemalloc.reset_peak()
        scorer.recommend(np.arange(count), exact=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_shapes_and_refusals(scorer):
    assert [scorer.recommend(src)[0].shape for src in (5, [5, 6], [])] == [(1, 10), (2, 10), (0, 0)]
    assert scorer.recommend(5, candidates=[])[1].shape == (1, 0)
    for k in (0, 2.5, "3", True):
        with pytest.raises(InputError, match="k must be"):
            scorer.recommend(5, k)


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **more: CliRunner().invoke(
        main, ["recommend", "--model", str(model), *arguments], **more
    )


@pytest.mark.parametrize(
    "text",
    [
        "5\nNew York\n17\n",
        "Our best customers\n\nsrc\n5\nNew York\n17\n",
        "\ufeffsrc\r\n5\r\nNew York\r\n17",
        "note,user_id\na,5\nb,New York\nc,17\n",
    ],
)
def test_the_command_takes_sources_from_arguments_or_a_file(run, scorer, tmp_path, text):
    (tmp_path / "sources.csv").write_bytes(text.encode())
    expected = run("5", "New York", "17", "-k", "2").stdout
    for arguments in (["sources.csv"], ["--sources", "sources.csv"], ["-"]):
        assert run(*arguments, "-k", "2", input=text).stdout == expected
    table, (ids, scores) = (
        pd.read_csv(io.StringIO(expected), dtype=str),
        scorer.recommend([5, "New York", 17], 2),
    )
    assert list(table) == ["src", "dst", "rank", "score", "cold"]
    assert (table.dst.tolist(), table["rank"].tolist()) == (ids.ravel().tolist(), ["1", "2"] * 3)
    assert table.cold.fillna("").tolist() == ["", "", "src", "src", "", ""]
    np.testing.assert_allclose(table.score.astype(float), scores.ravel(), atol=1e-6)


def test_the_command_takes_candidates_and_keeps_text_from_spreadsheets(run, tmp_path):
    (tmp_path / "few.txt").write_text("3\n=cmd()\n")
    listed, filed = (run("5", "--candidates", given).stdout for given in ("3,=cmd()", "few.txt"))
    assert listed == filed
    assert sorted(line.split(",")[1] for line in listed.splitlines()[1:]) == ["'=cmd()", "3"]
    assert_one_line_error(run("5", "--candidates", "few.txt", "--out", "few.txt"), "is the input file")
    assert_one_line_error(run("5", "--candidates", "lost.txt"), "lost.txt cannot be read")
    assert_one_line_error(run("lost.csv"), "lost.csv cannot be read")
    assert_one_line_error(run("-", input="5,6\n7,8\n"), "cannot tell which column")
    assert_one_line_error(run("-", input="5 6\n7 8\n"), "knows none of its ids")
    assert_one_line_error(run("5", "--time", "soon"), "is not a date")
    assert_one_line_error(run(), "Give sources")


@pytest.mark.usefixtures("traced_once")
def test_the_shortlist_finds_what_comes_next_and_items_with_the_right_features(tmp_path, monkeypatch):
    # A buyer takes a good item that nobody has had, then any of the 600 staples, and then the one that goes with that.
    rng, count, start = np.random.default_rng(0), 3000, 1_700_000_000
    staple, good = rng.integers(600, size=count), 1000 + 4 * np.arange(count + 20)
    bought = np.stack([good[:count], staple, (staple + 40) % 600], axis=1).ravel()
    buyers = 20_000 + np.arange(3 * count) // 3
    table = pd.DataFrame({"src": buyers, "dst": bought, "time": start + np.arange(3 * count)})
    items = pd.DataFrame({"item": np.r_[good, good + 1], "kind": np.repeat(["good", "poor"], len(good))})
    options = {"epochs": 2, "history": "event", "snapshot": "1h", "bipartite": True, "test_edges": 0}
    dtformer.train(table.rename(columns={"dst": "item"}), tmp_path, node_features=items, **QUICK | options)
    scorer = Scorer.load(tmp_path, "cpu")
    monkeypatch.setattr(recommending, "_ACTIVE", 100)

    def unsold_and_good(ids):
        return set(map(int, ids)) <= set(good[count:].tolist())

    assert unsold_and_good(scorer.recommend("bob", 5)[0][0])
    monkeypatch.setattr(retrieval, "favoured", lambda *_: (np.empty(0, np.int64),) * 2)
    assert not unsold_and_good(scorer.recommend("bob", 5)[0][0])

    scorer.observe("ann", [good[count], 7], start + 3 * count + np.arange(2))
    assert scorer.recommend("ann", 1, time=start + 3 * count + 2)[0].tolist() == [["47"]]


def test_a_shortlist_depends_on_the_history_alone(model, log, monkeypatch):
    monkeypatch.setattr(recommending, "_ACTIVE", 10)
    used, fresh = Scorer.load(model, "cpu"), Scorer.load(model, "cpu")
    sources, time = list(range(0, 200, 9)), int(log[1][2900])
    before = used.recommend(sources, 1, time=time)
    later = *later_edges(log, 300)[:2], time + np.arange(300)
    used.observe(*later)
    np.testing.assert_array_equal(used.recommend(sources, 1, time=time)[0], before[0])
    late = *log[0][:200].T[::-1], log[1][2000:2200]
    fresh.observe(*later)
    for scorer in (used, fresh):
        scorer.observe(*late)
    np.testing.assert_array_equal(*(scorer.recommend(sources, 1, time=time)[0] for scorer in (used, fresh)))


@pytest.mark.usefixtures("traced_once")
def test_an_undirected_shortlist_and_explanation_look_from_both_ends(log_file, log, tmp_path):
    dtformer.train(log_file, tmp_path, undirected=True, **QUICK | {"test_edges": 0})
    scorer = Scorer.load(tmp_path, "cpu")
    # Those who had tea went on to the cup, and the newest to have had tea is eve.
    walks = [("ann", "tea"), ("ann", "cup"), ("bob", "tea"), ("bob", "cup"), ("eve", "tea")]
    walks += [("cup", node) for node in range(8)]
    scorer.observe(*zip(*walks, strict=True), int(log[1][-1]) + np.arange(len(walks)))
    assert scorer.explain("cup", "eve").steps == scorer.explain("eve", "cup").steps != []

    state, runner = scorer.state, scorer.predictor.backend.runner
    cup, eve = state.nodes.indices(["cup", "eve"], 0)
    cutoff = state.history.last_time + 1
    around = shortlist.Around(state.history, np.array([cup]), cutoff)
    assert (eve in around.led()[1], eve in around.followers(6)[1]) == (True, False)
    one, other = (
        retrieval._factors(runner, state.features, np.array([cup, eve]), side, cutoff) for side in (0, 1)
    )
    assert one[0] @ other[1] == pytest.approx(one[1] @ other[0], abs=1e-5)
