"""One model with another's history: a retrained one with what was observed meanwhile, or the previous with today's."""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.errors import InputError
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.history import Edges, NodeFeatures
from dtrt.history.keys import changes, locate, ranks
from dtrt.history.segment import canonical_order
from dtrt.live.recognising import Period
from dtrt.schema import Schema
from dtrt.schema.encoders import reencode
from dtrt.schema.nodes import Nodes
from dtrt.storage.receipts import Hashes, mixed, text_hashes
from dtrt.storage.state import ModelState


def following(model: ModelState, today: ModelState, period: Period = Period()) -> ModelState:  # noqa: B008
    """The model's settings, calibration and node vectors, with today's edges, nodes and tombstones."""
    _check_alike(model.schema, today.schema)
    if model.schema.edge_encoders != today.schema.edge_encoders:
        today = _with_edge_features(today, _edge_features(model, today))
    if model.schema.node_encoders != today.schema.node_encoders:
        today = _with_node_features(today, model)
    own = model.features
    vectors = vectors_for(model, today.nodes, period)
    features = FeatureBuilder(today.history, own.grid, own.settings, vectors, own.blank_node)
    return replace(today, schema=model.schema, features=features, calibration=model.calibration)


def _check_alike(one: Schema, other: Schema) -> None:
    """Refuse two models that cannot share an index."""
    if (one.bipartite, one.undirected) != (other.bipartite, other.undirected):
        raise InputError("the two models are of different kinds of graph")
    kinds = {(clock.dated, clock.resolution, clock.dated or clock.unit) for clock in (one.clock, other.clock)}
    if len(kinds) > 1:
        raise InputError("the two models count time in different ways")


def vectors_for(model: ModelState, nodes: Nodes, period: Period) -> NodeVectors | None:
    """The model's vectors of only these nodes, and none of a stage that ended outside the period."""
    if (vectors := model.features.vectors) is None:
        return None
    until = vectors.until[vectors.until <= period.last]
    stages = slice(len(until) + 1)
    nobody = vectors.rows.shape[1] - 1
    places = np.append(_places(nodes, model.nodes), nobody)
    rows = vectors.rows[stages].take(np.where((places >= 0) & (places < nobody), places, nobody), axis=1)
    rows[1:][until < period.first] = 0
    table = vectors.table[stages]
    used = np.zeros(table.shape[:2], bool)
    np.put_along_axis(used, rows, True, axis=1)
    return NodeVectors(until, rows, table * used[:, :, None], vectors.signs[stages])


def _places(nodes: Nodes, among: Nodes) -> Ints:
    """Each node's index among other nodes, or -1."""
    ids = nodes.ids[: len(nodes)]
    as_sources = among.indices(ids, 0)
    return np.where(nodes.is_item(), among.indices(ids, 1), as_sources) if nodes.bipartite else as_sources


def _edge_features(model: ModelState, today: ModelState) -> Floats:
    """The model's features for today's edges, by position.

    Converting loses any column or label that today's model lacks. So an edge that the model has keeps what it had.
    """
    edges, keys, runs = _keyed_edges(today)
    own_edges, own_keys, _ = _keyed_edges(model)
    features = reencode(edges.features, today.schema.edge_encoders, model.schema.edge_encoders)
    order = own_keys.argsort()
    places = locate(own_keys[order], keys)
    known = places < len(order)
    features[known] = own_edges.features[order[places[known]]]
    # Edges with the same ends and time must be in order of their features.
    return features[canonical_order(Edges(np.zeros_like(edges.ends), runs, features))]


def _keyed_edges(state: ModelState) -> tuple[Edges, Hashes, Ints]:
    """All edges in order, a key for each, and the number of its run of edges with the same ends and time.

    Keys match only between runs of the same length, since it could not be told which edge a shorter one lacks.
    """
    edges = state.history.at(np.arange(len(state.history)))
    ends = text_hashes(state.nodes.ids[: len(state.nodes)])[edges.ends]
    keys = mixed(*ends.T, edges.times.view(np.uint64))
    fresh = changes(keys)
    runs = fresh.cumsum() - 1
    return edges, mixed(keys, ranks(fresh).astype(np.uint64), np.bincount(runs)[runs].astype(np.uint64)), runs


def _with_edge_features(state: ModelState, features: Floats) -> ModelState:
    history = state.history
    segments = tuple(
        replace(
            one, edges=replace(one.edges, features=features[history.positions(level, np.arange(len(one)))])
        )
        for level, one in enumerate(history.segments)
    )
    layers = [replace(layer, segment=one) for layer, one in zip(state.layers, segments[1:], strict=True)]
    return state.having(replace(history, segments=segments), state.nodes, layers)


def _with_node_features(today: ModelState, model: ModelState) -> ModelState:
    """Likewise, a node keeps the features that the model had for it, unless others have been observed since."""
    history, own_encoders, encoders = today.history, model.schema.node_encoders, today.schema.node_encoders
    current = history.node_features(np.arange(len(today.nodes)))
    places = _places(today.nodes, model.nodes)
    own = model.history.node_features(places)
    changed = np.zeros(len(current), bool)
    for layer in today.layers:
        changed[layer.featured_nodes] = today.has_features(layer.featured_nodes)
    changed &= ~np.isclose(current, reencode(own, own_encoders, encoders), atol=1e-4).all(axis=1)
    kept = model.has_features(places) & ~changed
    features = np.where(kept[:, None], own, reencode(current, encoders, own_encoders))

    layers = []
    for layer in today.layers:
        featured = np.union1d(layer.featured_nodes, np.array(layer.nodes, np.int64)).astype(np.int64)
        layers.append(replace(layer, featured_nodes=featured, node_features=features[featured]))
    trained = NodeFeatures(features[: len(history.node_features.trained)])
    return today.having(replace(history, node_features=trained), today.nodes, layers)
