"""Users' own features reach the score where they should, and only there."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dtformer
from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log
from tests.support.models import QUICK

pytestmark = pytest.mark.usefixtures("no_graphs")

EDGES = 8000
START = 1_700_000_000


def mrr(table, folder, group="overall", **options):
    options |= {"epochs": 3, "test_edges": 300, "history": "event", "snapshot": "1s"}
    return dtformer.train(table, folder, **QUICK | options).test.metrics[group]["DTFormer"]["mrr"]


def test_a_node_feature_that_drives_links_raises_mrr(tmp_path):
    # Every buyer is new, so only its segment can say which of the shops it will go to.
    rng = np.random.default_rng(0)
    segment = rng.integers(10, size=EDGES)
    shop = segment + 10 * rng.integers(20, size=EDGES)
    table = pd.DataFrame({"src": 1000 + np.arange(EDGES), "dst": shop, "time": START + np.arange(EDGES)})
    nodes = pd.DataFrame(
        {"id": np.r_[:200, table.src], "segment": [f"s{k}" for k in np.r_[np.arange(200) % 10, segment]]}
    )
    assert mrr(table, tmp_path / "with", node_features=nodes) > 2 * mrr(table, tmp_path / "without")


def test_an_edge_feature_that_drives_links_raises_mrr(tmp_path):
    # Each customer tries four shops, and then returns to the one that it rated well.
    rng, rows = np.random.default_rng(0), []
    for customer in range(EDGES // 5):
        shops, liked = rng.choice(60, 4, replace=False), rng.integers(4)
        rows += [(1000 + customer, shop, 5 if place == liked else 1) for place, shop in enumerate(shops)]
        rows.append((1000 + customer, shops[liked], 3))
    table = pd.DataFrame(rows, columns=["src", "dst", "rating"]).assign(time=START + np.arange(EDGES))

    with_ratings = mrr(table, tmp_path / "with", "repeated", edge_features="rating")
    assert with_ratings > 1.5 * mrr(table, tmp_path / "without", "repeated")


def test_an_edges_own_features_never_reach_its_inputs(log):
    ends, times = log

    def inputs(last_amount):
        amounts = np.r_[times[:-1] % 97, last_amount]
        table = pd.DataFrame({"src": ends[:, 0], "dst": ends[:, 1], "time": times, "amount": amounts})
        data = prepare(
            read_log(table, ReadOptions(edge_features="amount")), Settings.of("default", {"history": "event"})
        )
        query = data.queries(np.array([len(times) - 1]), None)
        return [
            data.features.build(one)["edge"].tolist()
            for one in (query, replace(query, cutoffs=query.cutoffs + 1))
        ]

    (own, later), (other_own, other_later) = inputs(0), inputs(90)
    assert own == other_own
    assert later != other_later


def test_a_neighbours_feature_that_drives_links_raises_mrr(tmp_path):
    # Four newcomers each try a shop, and a fifth goes where the one who is a critic went.
    rng, rounds = np.random.default_rng(0), EDGES // 5
    shops, critic = rng.integers(200, size=(rounds, 5)), rng.integers(4, size=rounds)
    roles = np.tile(["plain"] * 4 + ["follower"], (rounds, 1))
    shops[:, 4], roles[range(rounds), critic] = shops[range(rounds), critic], "critic"
    table = pd.DataFrame(
        {"src": 1000 + np.arange(EDGES), "dst": shops.ravel(), "time": START + np.arange(EDGES)}
    )

    def with_roles(roles, folder):
        return mrr(
            table, tmp_path / folder, node_features=pd.DataFrame({"id": table.src, "role": roles.ravel()})
        )

    assert with_roles(roles, "with") > 1.3 * with_roles(
        np.where(roles == "critic", "plain", roles), "without"
    )


def test_what_comes_next_raises_mrr(tmp_path):
    # Each visitor reads four pages, and each page leads to one other.
    rng = np.random.default_rng(0)
    following, pages = rng.permutation(300), [rng.integers(300, size=EDGES // 4)]
    for _ in range(3):
        pages.append(following[pages[-1]])
    table = pd.DataFrame(
        {
            "src": 1000 + np.arange(EDGES) // 4,
            "dst": np.stack(pages, axis=1).ravel(),
            "time": START + np.arange(EDGES),
        }
    )
    assert mrr(table, tmp_path / "with", "new") > 0.9
    assert mrr(table, tmp_path / "without", "new", step_partners=0) < 0.8  # Node vectors tell some of it.
