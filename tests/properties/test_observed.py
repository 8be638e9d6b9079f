"""A history that grew edge by edge gives the features of one that was built at once."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtformer.data.synthetic import generate_log
from dtformer.settings import Settings
from dtrt.features import FeatureBuilder
from dtrt.features.axes import INPUTS
from dtrt.history import Edges, History
from dtrt.history.without import without_each
from dtrt.live.addition import Addition
from dtrt.live.applying import applied
from dtrt.schema import Schema
from dtrt.schema.nodes import Nodes
from dtrt.storage import layers
from dtrt.storage.calibration import Calibration
from dtrt.storage.state import ModelState
from dtrt.tables.readers.queries import find_pairs
from tests.support import models
from tests.support.routes import take_large_routes

# Few times and few features, so that most edges tie with another.
tied_logs = st.lists(
    st.tuples(*[st.integers(0, models.NODES - 1)] * 2, st.sampled_from([3, 20, 21, 50]), st.integers(0, 1)),
    min_size=1,
    max_size=60,
)


def at_once(log, chosen, undirected):
    table = np.array(log, np.int64)
    ids = sorted(set(map(str, table[:, :2].ravel())))
    nodes, features = Nodes(ids), table[:, 3:].astype(np.float32)
    history = History.build(
        Edges(find_pairs(nodes, *table[:, :2].T), table[:, 2], features),
        np.zeros((len(ids), 0), np.float32),
        undirected=undirected,
    )
    builder = FeatureBuilder(history, models.GRID, chosen.features)
    return ModelState(Schema(undirected=undirected), nodes, builder, Calibration())


def grown(parts, chosen, undirected):
    state = at_once(parts[0], chosen, undirected)
    for part in parts[1:]:
        table = np.array(part, np.int64).reshape(-1, 4)
        ids, ends = list(map(str, table[:, :2].ravel())), np.arange(2 * len(table)).reshape(-1, 2)
        features = table[:, 3:].astype(np.float32)
        state = applied(
            state,
            Addition.of(state.schema, ids, np.zeros(len(ids), bool), Edges(ends, table[:, 2], features)),
        )
    return state


def by_pair(state, pairs, history=None):
    """The inputs of each pair, with ids in place of node numbers."""
    table, builder = np.array(pairs), state.features.on(history or state.history)
    inputs = builder.build(builder.queries(find_pairs(state.nodes, *table[:, :2].T), table[:, 2]))
    views = inputs.pop("pairs")
    if "neighbours" in inputs:
        known = np.array([*map(int, state.nodes.ids[: len(state.nodes)]), -1])
        inputs["neighbours"] = known[np.minimum(inputs["neighbours"], len(known) - 1)]
    inputs.pop("rows", None)
    return {name: array if INPUTS[name].is_per_pair else array[views] for name, array in inputs.items()}


@pytest.mark.usefixtures("route")
@settings(max_examples=200)
@given(
    models.logs | tied_logs,
    st.lists(st.integers(1, 60), max_size=8),
    models.any_settings(),
    st.lists(models.queries, min_size=1, max_size=8),
    st.booleans(),
)
def test_any_pieces_in_any_order(log, breaks, chosen, pairs, undirected):
    parts = np.split(np.array(log), sorted(breaks))
    with mock.patch.multiple(layers, _SMALLEST_BITS=1, _STEP_BITS=1):
        state = grown(parts, chosen, undirected)
    whole = at_once(log, chosen, undirected)
    pairs = [*pairs, *((src, dst, 99) for src, dst, *_ in log[:4])]
    np.testing.assert_equal(by_pair(state, pairs), by_pair(whole, pairs))
    np.testing.assert_equal(by_pair(state, pairs, state.history.flattened()), by_pair(whole, pairs))
    assert state.facts() == whole.facts()


@pytest.mark.parametrize("undirected", [False, True])
def test_thousands_of_shuffled_edges_with_the_searches_of_a_large_history(undirected, monkeypatch):
    ends, times = generate_log(9000, 300, seed=3)
    log = np.column_stack([ends, times // 400_000 * 7, np.arange(len(ends)) % 2])
    np.random.default_rng(0).shuffle(log)
    chosen, pairs = Settings.of("default", {"occurrence": "both"}), log[:900, :3] + np.array([0, 0, 12])
    expected = by_pair(at_once(log, chosen, undirected), pairs)
    take_large_routes(monkeypatch)
    state = grown(np.split(log, [500, 4000, 8000, 8800, *range(8980, 9000)]), chosen, undirected)
    assert len(state.layers) > 1
    np.testing.assert_equal(by_pair(state, pairs), expected)


@pytest.mark.usefixtures("route")
@settings(max_examples=60)
@given(models.logs | tied_logs, models.any_settings(), models.queries, st.booleans())
def test_explain_removes_an_edge_as_if_it_had_never_been(log, chosen, pair, undirected):
    log = [(9, 9, -9, 0), *log]
    state = grown([log[: len(log) // 2], log[len(log) // 2 :]], chosen, undirected)
    cutoff = int(state.features.cutoffs(np.array(pair[2:]), 1)[0])
    positions = state.history.positions_of(find_pairs(state.nodes, *pair[:2])[0])
    positions = positions[state.history.at(positions).times < cutoff]
    edges = state.history.at(positions)
    tried = np.arange(len(edges.times))[edges.times > -9][::2]
    for row, history in zip(
        tried, without_each(state.history, edges, positions, tried, cutoff, state.nodes.names), strict=True
    ):
        src, dst = map(int, state.nodes.names(edges.ends[row]))
        rest, edge = list(log), (src, dst, edges.times[row], edges.features[row, 0])
        rest.remove(edge if edge in rest else (dst, src, *edge[2:]))
        expected, found = by_pair(at_once(rest, chosen, undirected), [pair]), by_pair(state, [pair], history)
        for inputs in (expected, found):  # An end that has lost its only edge has no number in one of them.
            inputs.get("neighbours", np.zeros((1, 2, 1)))[:, :, 0] = 0
        np.testing.assert_equal(found, expected)
