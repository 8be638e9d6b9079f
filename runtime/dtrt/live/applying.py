"""From a state of a model and an addition to the next state, and back."""

from dataclasses import replace
from functools import partial

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history import Edges, History, growing
from dtrt.history.keys import distinct, locate
from dtrt.live.addition import Addition
from dtrt.schema.nodes import Nodes, Unknown
from dtrt.storage.layers import Layer, should_merge
from dtrt.storage.receipts import Fingerprints, one_way, random_fingerprints
from dtrt.storage.state import ModelState


def applied(state: ModelState, addition: Addition) -> ModelState:
    """The state with these edges, node features and receipts."""
    unknown: Unknown = {}
    edges, featured_nodes, features = _numbered(state, addition, unknown)
    fingerprints = np.concatenate([addition.fingerprints, addition.node_fingerprints, addition.receipts])
    receipts = (
        fingerprints[:1].copy() if (fingerprints == fingerprints[:1]).all() else np.unique(fingerprints)
    )
    if not (len(edges) or len(featured_nodes) or len(receipts)):
        return state

    nodes = state.nodes
    if unknown:
        nodes = nodes.extended([text for _, text in unknown], np.array([item for item, _ in unknown]))
    history = growing.extended(state.history, edges, nodes.names, symmetric=state.schema.symmetric)
    layer = Layer(
        history.segments[-1], range(len(state.nodes), len(nodes)), featured_nodes, features, receipts
    )
    layers = [*state.layers, layer]
    while len(layers) > 1 and should_merge(len(layers[-2]), len(layers[-1])):
        history = growing.merged(history)
        layers[-2:] = [layers[-2].under(layers[-1], history.segments[-1])]
    return state.having(history, nodes, layers)


def previewed(state: ModelState, addition: Addition, unknown: Unknown) -> History:
    """The history that `applied` would give, for one call. Its new nodes are in `unknown`, and no state learns them."""
    edges, featured_nodes, features = _numbered(state, addition, unknown)
    names = partial(state.nodes.names_with, [text for _, text in unknown])
    history = growing.extended(state.history, edges, names, symmetric=state.schema.symmetric)
    updates = (*history.node_features.updates, (featured_nodes, features))
    return replace(
        history,
        node_features=replace(history.node_features, updates=updates),
        node_count=len(state.nodes) + len(unknown),
    )


def _numbered(state: ModelState, addition: Addition, unknown: Unknown) -> tuple[Edges, Ints, Floats]:
    """The edges in the model's indices, the nodes whose features change, and those features."""
    used, places = distinct(np.concatenate([addition.edges.ends.ravel(), addition.featured_nodes]))
    numbers = number(state.nodes, addition, used, unknown).take(places)
    edges = replace(addition.edges, ends=numbers[: 2 * len(addition)].reshape(-1, 2))
    featured_nodes = numbers[2 * len(addition) :]
    features = addition.node_features
    if unknown and features.shape[1]:
        blanks = np.tile(np.array(state.schema.blank_node(), np.float32), (len(unknown), 1))
        featured_nodes = np.concatenate([len(state.nodes) + np.arange(len(unknown)), featured_nodes])
        features = np.concatenate([blanks, features])
    if len(featured_nodes):
        featured_nodes, last = np.unique(featured_nodes[::-1], return_index=True)
        features = features[::-1][last]
        changed = (features != state.history.node_features(featured_nodes)).any(axis=1)
        featured_nodes, features = featured_nodes[changed], features[changed]
    return edges, featured_nodes, features


def number(nodes: Nodes, addition: Addition, which: Ints, unknown: Unknown) -> Ints:
    """The model's indices of some of an addition's ids."""
    numbers = np.empty(len(which), np.int64)
    is_item = addition.is_item[which]
    for side in range(1 + nodes.bipartite):
        rows = is_item == side
        numbers[rows] = nodes.number(list(map(addition.ids.__getitem__, which[rows].tolist())), side, unknown)
    return numbers


def number_all(nodes: Nodes, addition: Addition, unknown: Unknown) -> Ints:
    return number(nodes, addition, np.arange(len(addition.ids)), unknown)


def has_seen(state: ModelState, fingerprints: Fingerprints, count_sealed: Flags | bool = True) -> Flags:
    """Which fingerprints have a receipt. `count_sealed` says for which a receipt from before a forget will do."""
    if len(fingerprints) > 1 and (fingerprints == fingerprints[0]).all():
        return np.zeros(len(fingerprints), bool) | has_seen(state, fingerprints[:1], count_sealed)
    seen = np.zeros(len(fingerprints), bool)
    for layer in state.layers:
        seen |= layer.has_seen(fingerprints)
    if len(sealed := state.tombstones.receipts):
        return seen | (count_sealed & (locate(sealed, one_way(fingerprints)) < len(sealed)))
    return seen


def as_addition(state: ModelState, edges: Edges | None = None) -> Addition:
    """Some of a state's own edges, or all of them segment by segment. Its ids are the state's, in the same order."""
    if edges is None:
        edges = Edges.concatenate([segment.edges for segment in state.history.segments])
    return Addition.of(state.schema, state.nodes.ids[: len(state.nodes)], state.nodes.is_item(), edges)


def observed(state: ModelState) -> Addition:
    """All that a state has observed since training, with its receipts."""
    trained, *later = (segment.edges for segment in state.history.segments)
    addition = as_addition(state, Edges.concatenate([trained.empty(0), *later]))
    updated = [layer.featured_nodes for layer in state.layers]
    featured_nodes = np.unique(np.concatenate([addition.featured_nodes, *updated]))
    featured_nodes = featured_nodes[state.has_features(featured_nodes)]
    return replace(
        addition,
        featured_nodes=featured_nodes,
        node_features=state.history.node_features(featured_nodes),
        node_fingerprints=random_fingerprints(len(featured_nodes)),
        receipts=np.concatenate([addition.receipts, *(layer.receipts for layer in state.layers)]),
    )
