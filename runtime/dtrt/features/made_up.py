"""Inputs that are like a model's own, and hold nothing of any user's edges. Backends are checked on them."""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Tensors
from dtrt.features.affinity import SCALE, NodeVectors
from dtrt.features.builder import FeatureBuilder
from dtrt.history import Edges, History

_NODES, _EDGES, _SNAPSHOTS = 100, 1000, 40
_LONGEST_SPAN = 2**61


def made_up_inputs(like: FeatureBuilder, pairs: int) -> Tensors:
    """Of a random graph with hubs and repeats: pairs that have met, pairs that have not, and strangers."""
    rng = np.random.default_rng(0)
    grid = replace(like.grid, origin=0)
    steps = min(_SNAPSHOTS * grid.width, _LONGEST_SPAN) // grid.resolution
    edges = Edges(
        (_NODES * rng.random((_EDGES, 2)) ** 2).astype(np.int32),
        rng.integers(steps, size=_EDGES) * grid.resolution,
        rng.random((_EDGES, like.history.feature_width), np.float32) - 0.5,
    )
    node_features = rng.random((_NODES, like.history.node_features.width), np.float32) - 0.5
    history = History.build(edges, node_features, undirected=like.history.undirected)
    vectors = _random_vectors(like.settings.affinity_width, rng) if like.vectors else None
    builder = FeatureBuilder(history, grid, like.settings, vectors)

    ends = edges.ends[:pairs].astype(np.int64)
    ends[1::2, 1] = rng.integers(_NODES, size=pairs // 2)
    ends[2::7, 0] = _NODES
    return builder.build(builder.queries(ends, edges.times[:pairs]))


def _random_vectors(width: int, rng: np.random.Generator) -> NodeVectors:
    """One stage, with a vector of unit length for each node."""
    table = rng.normal(size=(1, _NODES + 1, width))
    table *= SCALE / np.linalg.norm(table, axis=2, keepdims=True)
    table[:, 0] = 0
    rows = np.append(np.arange(1, _NODES + 1), 0)[None]
    signs = rng.choice([-1.0, 1.0], (1, width)).astype(np.float32)
    return NodeVectors(np.empty(0, np.int64), rows, table.astype(np.int8), signs)
