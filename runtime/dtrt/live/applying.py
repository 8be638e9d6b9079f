"""From a state of a model and an addition to the next state, and back."""

import os
from dataclasses import replace

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history import growing
from dtrt.history.keys import distinct
from dtrt.live.addition import MARK, Addition, Marks
from dtrt.live.layers import Layer, should_merge
from dtrt.nodes import Nodes, Unknown
from dtrt.stored import Stored


def applied(stored: Stored, addition: Addition) -> Stored:
    """The state with these edges, node features and marks."""
    unknown: Unknown = {}
    used, places = distinct(np.concatenate([addition.ends.ravel(), addition.described]))
    numbers = number(stored.nodes, addition, used, unknown).take(places)
    ends, described = numbers[: addition.ends.size].reshape(-1, 2), numbers[addition.ends.size :]
    features = addition.node_features
    if unknown and features.shape[1]:
        blanks = np.tile(np.array(stored.schema.blank_node(), np.float32), (len(unknown), 1))
        described = np.concatenate([len(stored.nodes) + np.arange(len(unknown)), described])
        features = np.concatenate([blanks, features])
    if len(described):
        described, last = np.unique(described[::-1], return_index=True)
        features = features[::-1][last]
        changed = (features != stored.history.node_features(described)).any(axis=1)
        described, features = described[changed], features[changed]
    marks = np.concatenate([addition.marks, addition.node_marks, addition.receipts])
    receipts = marks[:1].copy() if (marks == marks[:1]).all() else np.unique(marks)
    if not (len(ends) or len(described) or len(receipts)):
        return stored

    nodes = stored.nodes
    if unknown:
        nodes = nodes.extended([text for _, text in unknown], np.array([item for item, _ in unknown]))
    history = growing.extended(
        stored.history,
        ends,
        addition.times,
        addition.features,
        nodes.names,
        symmetric=stored.schema.symmetric,
    )
    layer = Layer(history.segments[-1], range(len(stored.nodes), len(nodes)), described, features, receipts)
    layers = [*stored.layers, layer]
    while len(layers) > 1 and should_merge(len(layers[-2]), len(layers[-1])):
        history = growing.merged(history)
        layers[-2:] = [layers[-2].under(layers[-1], history.segments[-1])]
    return stored.having(history, nodes, layers)


def number(nodes: Nodes, addition: Addition, which: Ints, unknown: Unknown) -> Ints:
    """The model's indices of some of an addition's ids."""
    numbers, is_item = np.empty(len(which), np.int64), addition.is_item[which]
    for side in range(1 + nodes.bipartite):
        rows = is_item == side
        numbers[rows] = nodes.number(list(map(addition.ids.__getitem__, which[rows].tolist())), side, unknown)
    return numbers


def has_seen(stored: Stored, marks: Marks) -> Flags:
    """Which marks have a receipt."""
    seen = np.zeros(len(marks), bool)
    if len(marks) > 1 and (marks == marks[0]).all():
        return seen | has_seen(stored, marks[:1])
    for layer in stored.layers:
        seen |= layer.has_seen(marks)
    return seen


def without_seen(stored: Stored, addition: Addition) -> Addition:
    """What no receipt covers."""
    addition = addition.only(~has_seen(stored, addition.marks))
    if len(addition.described):
        addition = addition.describing_only(~has_seen(stored, addition.node_marks))
    if len(addition.receipts):
        addition = replace(addition, receipts=addition.receipts[~has_seen(stored, addition.receipts)])
    return addition


def observed(stored: Stored) -> Addition:
    """All that a state has observed since training, with its receipts."""
    segments, nodes = stored.history.segments, stored.nodes
    edges = (
        np.concatenate(
            [getattr(segments[0], name)[:0], *(getattr(segment, name) for segment in segments[1:])]
        )
        for name in ("ends", "times", "edge_features")
    )
    addition = Addition.of(stored.schema, nodes.ids[: len(nodes)], nodes.is_item(), *edges)
    described = np.unique(np.concatenate([addition.described, *(layer.described for layer in stored.layers)]))
    described = described[stored.described(described)]
    return replace(
        addition,
        described=described,
        node_features=stored.history.node_features(described),
        node_marks=np.full(len(described), os.urandom(MARK.itemsize), MARK),
        receipts=np.concatenate([addition.receipts, *(layer.receipts for layer in stored.layers)]),
    )
