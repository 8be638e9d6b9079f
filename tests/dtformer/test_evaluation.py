import json
import re
import shutil
from collections import defaultdict
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dtformer
from dtformer.cli import main
from dtformer.data.preparing import prepare
from dtformer.evaluation import MODEL, rank_edges, ranking
from dtformer.evaluation.protocols import PROTOCOLS, Protocol
from dtformer.settings import Settings
from dtrt import BackendError, InputError, Scorer
from dtrt.storage.calibration import Calibration
from dtrt.storage.folder import Folder
from dtrt.tables.readers.log import read_log
from tests.support.commands import assert_one_line_error, without
from tests.support.models import QUICK

pytestmark = pytest.mark.usefixtures("traced_once")


@pytest.fixture(scope="module", params=["snapshot", "event"])
def data(request, log):
    table = pd.DataFrame(
        {"src": log[0][:900, 0], "dst": log[0][:900, 1], "time": log[1][:900] // 3000 * 3000}
    )
    return prepare(
        read_log(table), Settings.of("default", {"history": request.param, "affinity_width": 0}), snapshots=50
    )


def made_up(lists):
    return ((lists.src[:, None] * 7 + lists.candidates * 13) % 23).astype(float)


def plain_ranks(data, protocol, negatives):
    """For each test edge: its snapshot, source, kind, and each scorer's (score, rank), from plain loops."""
    history, grid = data.index, data.features.grid
    edges = [(*pair, time) for pair, time in zip(history.ends.tolist(), history.times.tolist(), strict=True)]
    lists, _ = Protocol(protocol, data, data.test, negatives, seed=0).draw(np.array(data.test))
    for row, (src, dst, time) in enumerate(edges[data.test.start :]):
        snapshot = (time - grid.origin) // grid.width
        by_event = data.features.settings.history == "event"
        past = [
            edge for edge in edges if edge[2] < (time if by_event else grid.origin + snapshot * grid.width)
        ]
        if protocol == "paper":
            dropped = {dst}
        elif protocol == "dyglib":
            dropped = set()
        elif protocol in ("tgb", "craft") and by_event:
            dropped = {v for u, v, t in edges if (u, t) == (src, time)}
        else:
            dropped = {v for u, v, t in edges if (u, (t - grid.origin) // grid.width) == (src, snapshot)}
        drawn = lists.candidates[row, 2:].tolist()
        partners = {v for u, v, _ in past if u == src}
        if protocol == "all":
            assert sorted(drawn) == sorted({v for _, v, _ in edges})
        if protocol == "tgb":
            assert len(partners & set(drawn)) >= min(len(partners), negatives // 2)

        contact = {v if u == src else u: t for u, v, t in past if src in (u, v)}
        active = {node: t for *pair, t in past for node in pair}
        received = [v for _, v, _ in past]
        results = defaultdict(list)
        for node in [dst, *(node for node in drawn if node not in dropped)]:
            results[MODEL].append((src * 7 + node * 13) % 23)
            results["EdgeBank"].append(node in partners)
            results["Recency"].append((node in contact, contact.get(node, active.get(node, 0))))
            results["Popularity"].append(received.count(node))
        ranked = {
            name: (real, 1 + sum(other > real for other in others) + others.count(real) / 2)
            for name, (real, *others) in results.items()
        }
        yield (
            snapshot,
            src,
            "repeated" if dst in partners else "new" if {src, dst} <= active.keys() else "cold",
            ranked,
        )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_matches_a_plain_loop(data, protocol):
    if protocol in ("paper", "craft", "dyglib") and data.features.settings.history == "snapshot":
        with pytest.raises(InputError, match="--history event"):
            rank_edges(data, {MODEL: made_up}, Calibration(), protocol=protocol)
        return
    result = rank_edges(data, {MODEL: made_up}, Calibration(), protocol=protocol, negatives=20)
    plain = list(plain_ranks(data, protocol, 20))
    assert protocol in result.title
    assert result.metrics.keys() == {"overall", "repeated", "new", "cold"}
    for group, scorers in result.metrics.items():
        for name, found in scorers.items():
            rows = [
                (snapshot, src, *ranked[name])
                for snapshot, src, kind, ranked in plain
                if group in ("overall", kind)
            ]
            table = pd.DataFrame(rows, columns=["snapshot", "src", "score", "rank"]).assign(
                rr=lambda t: 1 / t["rank"]
            )
            expected = table.rr.mean()
            if protocol == "roland":
                best = table.sort_values("score", ascending=False, kind="stable").drop_duplicates(
                    ["snapshot", "src"]
                )
                expected = best.groupby("snapshot").rr.mean().mean()
            assert (found["edges"], found["mrr"]) == (len(rows), pytest.approx(expected))
            assert found["mrr_low"] <= found["mrr"] <= found["mrr_high"]


def test_a_constant_scorer_gets_the_middle_rank(tmp_path):
    table = pd.DataFrame(
        {"src": range(200_000), "dst": range(1, 200_001), "time": range(10**9, 10**9 + 200_000)}
    )
    data = prepare(read_log(table), Settings.of("paper"))
    result = rank_edges(
        data, {MODEL: lambda lists: np.zeros(lists.candidates.shape)}, Calibration(), edges=20
    )
    assert result.metrics["overall"][MODEL]["mrr"] == pytest.approx(1 / 501, rel=1e-4)
    assert result.metrics["overall"][MODEL]["auc"] == 0.5


def test_a_nan_is_an_error(data):
    with pytest.raises(BackendError, match="NaN"):
        rank_edges(data, {MODEL: lambda lists: np.where(made_up(lists) == 5, np.nan, 0)}, Calibration())


def test_results_do_not_depend_on_batch_size_or_runtime(model, monkeypatch):
    first = dtformer.evaluate(model, edges=QUICK["test_edges"], backend="cpu")
    monkeypatch.setattr(ranking, "_PAIRS_AT_ONCE", 3000)
    monkeypatch.setattr("dtrt.backends.ort._CPU_BATCH_BYTES", {"nodes": 2**17, "head": 2**19})
    assert dtformer.evaluate(model, edges=QUICK["test_edges"], backend="cpu").metrics == first.metrics
    assert Folder.open(model).manifest.training["test"]["metrics"] == first.metrics


def test_the_command_needs_no_torch_and_its_page_keeps_text_as_text(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "<script>&")
    done = without(
        ["torch"], "dtformer", "evaluate", "--model", folder, "--json", "--report", tmp_path / "r.html"
    )
    result, page = json.loads(done.stdout), (tmp_path / "r.html").read_text()
    assert (result["protocol"], result["edges"]) == ("default", 300)
    assert f"MRR {result['metrics']['overall'][MODEL]['mrr']:.3f}" in page

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page)
    assert (tags.count("svg"), tags.count("script")) == (4, 0)
    assert "&lt;script&gt;&amp;" in page
    assert not re.search(r"https?:|src=|href=|url\(", page)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--protocol", "mine"], "default, paper, roland, tgb, craft, dyglib, all"),
        (["--edges", "0"], "at least one edge"),
        (["--negatives", "0"], "at least one negative"),
        (["--report", "edges.csv"], ".html"),
        (["--held-out", "lost.csv"], "lost.csv cannot be read"),
    ],
)
def test_bad_options_are_one_line(model, options, message):
    assert_one_line_error(
        CliRunner().invoke(main, ["evaluate", "--model", str(model), *options]), message, alone=True
    )


def test_after_a_refit_there_is_nothing_to_test_on(log_file, tmp_path):
    runner, folder = CliRunner(), ["--model", str(tmp_path)]
    result = runner.invoke(main, ["train", str(log_file), "--refit", "--epochs", "1", *folder])
    assert "2,910 training, 90 validation and 0 test" in result.stderr
    assert (result.exit_code, result.stdout) == (0, "")
    assert_one_line_error(runner.invoke(main, ["evaluate", *folder]), "it is a refit")
    assert "90 validation edges" in runner.invoke(main, ["evaluate", "--split", "validation", *folder]).stdout


def test_percentiles_of_real_validation_edges_are_uniform(model, log):
    scorer = Scorer.load(model, "cpu")
    percentiles = scorer.percentile(scorer.score(*log[0][2400:2700].T, log[1][2400:2700]))
    np.testing.assert_allclose(np.sort(percentiles), np.linspace(0, 100, 300), atol=6)
    assert scorer.percentile([0, 1]).tolist() == [0, 100]


@pytest.mark.usefixtures("no_graphs")
def test_edges_with_no_negatives_are_not_ranked_first(tmp_path):
    table = pd.DataFrame({"src": np.arange(100) % 7, "dst": 9, "time": 10**9 + np.arange(100)})
    assert dtformer.train(table, tmp_path, **QUICK).test is None

    table.loc[99, ["src", "dst", "time"]] = 0, 8, table.time[98]  # Source 0 now links to both at once.
    data = prepare(read_log(table), Settings.of("paper"))
    result = rank_edges(data, {MODEL: made_up}, Calibration())
    assert (result.edges, result.left_out) == (8, 2)
    assert "want of negatives: 2" in result.title


def test_held_out_edges_are_ranked_by_recommend_among_what_is_unseen(model, log, tmp_path):
    scorer, times = Scorer.load(model, "cpu"), log[1][[2900, 2500, 2900, 2700]].tolist()
    sources = [5, 17, "stranger", 5]
    best = scorer.recommend(sources, 11, time=times, exclude_seen=True)[0]
    table = pd.DataFrame({"src": sources, "dst": best[range(4), [0, 2, 9, 10]], "time": times})
    table.to_csv(tmp_path / "last.csv", index=False)
    arguments = ["evaluate", "--model", str(model), "--held-out", str(tmp_path / "last.csv")]
    found = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert found == {"edges": 4, "hits": 0.75, "ndcg": pytest.approx((1 + 1 / 2 + 1 / np.log2(11)) / 4)}
    assert dtformer.evaluate_held_out(table.astype({"src": str}), model, edges=2).edges == 2
    assert "Leave out --negatives" in CliRunner().invoke(main, [*arguments, "--negatives", "5"]).stderr
