"""What the tests of a changing history share."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from dtrt.features import FeatureBuilder
from dtrt.history import Edges, History
from dtrt.schema.nodes import Nodes
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ticks import read_ticks
from dtrt.tables.readers.queries import find_pairs

DAY = 86400


def from_scratch(scorer, src, dst, times, features=None):
    """The scorer's weights and node vectors, on a history of just these edges that is built as training builds one.

    `features` are already encoded, and no node has any.
    """
    old, schema = scorer.state, scorer.state.schema
    src, dst = ([str(one) for one in column] for column in (src, dst))
    sides = [sorted(set(src)), sorted(set(dst))] if schema.bipartite else [sorted({*src, *dst}), []]
    ids, is_item = sides[0] + sides[1], np.repeat([False, True], list(map(len, sides)))
    nodes = Nodes(ids, is_item if schema.bipartite else None)
    before = np.where(is_item, old.nodes.indices(ids, 1), old.nodes.indices(ids, 0))
    vectors = old.features.vectors
    vectors = replace(
        vectors, rows=vectors.rows[:, np.append(np.minimum(before, vectors.rows.shape[1] - 1), -1)]
    )
    node_features = np.zeros((len(ids), old.history.node_features.width), np.float32)
    features = np.zeros((len(src), 0), np.float32) if features is None else features
    edges = Edges(find_pairs(nodes, src, dst), read_ticks(schema.clock, times), features)
    history = History.build(edges, node_features, undirected=schema.undirected)
    builder = FeatureBuilder(history, old.features.grid, old.features.settings, vectors)
    return replace(scorer.predictor, state=ModelState(schema, nodes, builder, old.calibration))


def assert_same_scores(scorer, model, src, dst, times):
    for time in (None, times):
        expected = model.scores(model.queries(src, dst, time))
        np.testing.assert_allclose(scorer.score(src, dst, time), expected, atol=1e-6)


def later_edges(log, count, seed=0):
    """Among old nodes and new ones, from before the log's start to after its end, and often at one of its times."""
    rng, (ends, times) = np.random.default_rng(seed), log
    when = rng.integers(times[0] - 3 * DAY, times[-1] + 9 * DAY, count)
    when[::3] = rng.choice(times[-40:], len(when[::3]))
    new = rng.integers(260, size=(count, 2))
    new[::4] = rng.choice(ends, len(new[::4]))
    return new[:, 0], new[:, 1], when


def joined(log, *more):
    return [np.concatenate(column) for column in zip((*log[0].T, log[1]), *more, strict=True)]


def start(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def stored_edges(state):
    """How often each (source, destination, time) is in a history, with times in the log's whole seconds or steps."""
    edges = state.history.at(np.arange(len(state.history)))
    times = (edges.times // state.schema.clock.resolution).tolist()
    return Counter(zip(*map(state.nodes.names, edges.ends.T), times, strict=True))
