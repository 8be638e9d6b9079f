import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from click.testing import CliRunner

from dtrt import InputError, Scorer
from dtrt.cli import main
from dtrt.tables.parsing.ticks import read_ticks
from tests.support.live import from_scratch


@pytest.fixture(scope="module")
def scorer(model):
    return Scorer.load(model, "cpu")


def test_contacts_and_shared_neighbours_are_those_of_the_visible_history(scorer, log):
    (ends, times), (src, dst), time = log, log[0][2500].tolist(), int(log[1][2990])
    found = scorer.explain(src, dst, time, top=999)
    past = ends[times * 10**9 < read_ticks(scorer.state.schema.clock, found.sees_before)[0]].tolist()
    assert 2500 < len(past) < 2990
    contacts = [pair for pair in past if set(pair) == {src, dst}]
    assert [[int(one.src), int(one.dst)] for one in found.contacts] == contacts[::-1]
    assert (found.contact_count, found.first_contact) == (len(contacts), found.contacts[-1].time)
    one, other = ([sum(pair) - end for pair in past if end in pair] for end in (src, dst))
    shared = {(str(node), one.count(node), other.count(node)) for node in set(one) & set(other) - {src, dst}}
    assert shared
    assert {tuple(asdict(each).values()) for each in found.shared_neighbours} == shared
    assert (found.src_edges, found.dst_edges, found.score) == (
        len(one),
        len(other),
        scorer.score(src, dst, time)[0],
    )


def test_each_influence_is_what_rebuilding_the_history_without_that_edge_gives(scorer, log):
    (ends, times), (src, dst) = log, log[0][2500]
    found, clock = scorer.explain(src, dst, top=4), scorer.state.schema.clock
    changes = [abs(one.change) for one in scorer.explain(src, dst, top=99).influences]
    assert [abs(one.change) for one in found.influences] == sorted(changes, reverse=True)[:4]
    assert changes[3] > 1e-5
    for one in found.influences:
        same = (ends == [int(one.src), int(one.dst)]).all(axis=1) & (
            times * 10**9 == read_ticks(clock, one.time)
        )
        kept = np.arange(len(times)) != same.argmax()
        model = from_scratch(scorer, *ends[kept].T, times[kept])
        query = replace(model.queries(src, dst, None), cutoffs=scorer.state.features.cutoffs(None, 1))
        assert one.score_without == pytest.approx(model.scores(query)[0], abs=1e-6)


def test_strangers_and_self_pairs_are_explained_and_many_pairs_refused(scorer):
    found = scorer.explain("a\x1b[2J", "b")
    assert (found.contacts, found.shared_neighbours, found.influences) == ([], [], [])
    assert "\x1b" not in str(found)
    assert scorer.explain(5, 5).influences
    with pytest.raises(InputError, match="one pair"):
        scorer.explain([1, 2], 3)


def test_the_command_prints_text_or_json(scorer, model, log):
    pair = list(map(str, log[0][2500]))
    arguments, expected = ["explain", *pair, "--model", str(model), "--backend", "cpu"], scorer.explain(*pair)
    assert json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout) == asdict(expected)
    text = CliRunner().invoke(main, arguments).stdout
    assert f"scores {expected.score:.4f}" in text
    assert all(one.time in text for one in (*expected.contacts, *expected.influences))


def test_steps_are_counted_from_the_sources_last_partners(model, log):
    scorer, time = Scorer.load(model, "cpu"), int(log[1][-1])
    walks = [
        ("ann", "tea"),
        ("ann", "cup"),
        ("bob", "tea"),
        ("bob", "cup"),
        ("bob", "tea"),
        ("eve", "tea"),
        ("eve", "jam"),
    ]
    scorer.observe(*zip(*walks, strict=True), time + np.arange(len(walks)))
    found = scorer.explain("eve", "cup")
    assert list(map(asdict, found.steps)) == [{"partner": "tea", "end": "cup", "forward": 2, "back": 1}]
    assert "tea then cup: 2, and 1 the other way" in str(found)
