"""Make an addition from what a user gave. Arrow is imported only if there are features."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.errors import InputError
from dtrt.history import Edges
from dtrt.live.addition import Addition
from dtrt.schema import Schema
from dtrt.storage.receipts import Hashes
from dtrt.storage.state import ModelState
from dtrt.tables.options import DEFAULTS, ReadOptions, listed_sources
from dtrt.tables.parsing.ids import read_ids
from dtrt.tables.parsing.ticks import read_ticks
from dtrt.tables.readers.queries import for_each_time, paired

type Coded = tuple[list[str], Ints]
"""Texts, and each row's index among them."""


def build_addition(
    schema: Schema,
    sources: list[str],
    targets: list[str],
    edges: Edges,
    feature_hashes: Hashes,
    edge_ids: Coded | None,
    key: str | None,
    options: ReadOptions,
) -> tuple[Addition, list[str]]:
    """Edges whose ends index `sources` and `targets`, with the options' node features and notes on reading those."""
    is_target = np.arange(len(sources) + len(targets)) >= len(sources)
    edges = Edges(edges.ends + np.array([0, len(sources)]), edges.times, edges.features)
    addition = Addition.of(schema, sources + targets, is_target & schema.bipartite, edges)
    if edge_ids is not None:
        addition = replace(addition.identified(*edge_ids), key=key)
    elif key is not None:
        addition = addition.keyed(key, feature_hashes)
    if not (node_sources := listed_sources(options.node_features)):
        return addition, []
    from dtrt.tables.readers.new_features import encode_node_features

    nodes, features, notes = encode_node_features(node_sources, addition, options)
    return addition.with_node_features(nodes.ids, nodes.is_item(), features), notes


def from_columns(
    state: ModelState,
    src: Any,
    dst: Any,
    time: Any,
    *,
    edge_features: Any = None,
    node_features: Any = None,
    edge_id: Any = None,
    key: str | None = None,
) -> Addition:
    """From the arguments of `Scorer.observe`."""
    schema = state.schema
    sources, source_codes = _coded(src, "src")
    targets, target_codes = _coded(dst, "dst")
    ends = paired(src, dst, source_codes, target_codes)
    try:
        "".join(sources + targets).encode()
    except UnicodeEncodeError:
        raise InputError(
            "An id holds half of a surrogate pair, so it is not text. Fix or drop that edge."
        ) from None
    if time is None:
        raise InputError("An edge needs its time.")
    ticks = read_ticks(schema.clock, time)
    ends = for_each_time(ends, ticks, src, dst)

    features: Floats = np.empty((len(ends), 0), np.float32)
    hashes = np.zeros(len(ends), np.uint64)
    if state.history.feature_width or edge_features is not None:
        from dtrt.tables.readers.new_features import encode_edge_features

        features, hashes = encode_edge_features(edge_features, schema, len(ends))
    edge_ids = None if edge_id is None else _coded(edge_id, "edge_id")
    if edge_ids and (count := len(edge_ids[1])) != len(ends):
        raise InputError(f"There are {len(ends):,} edges but {count:,} edge ids. Give one for each.")
    edges = Edges(ends, np.full(len(ends), ticks), features)
    options = DEFAULTS if node_features is None else ReadOptions(node_features=node_features)
    key = None if key is None else str(key)
    return build_addition(schema, sources, targets, edges, hashes, edge_ids, key, options)[0]


def _coded(given: Any, name: str) -> Coded:
    texts, codes = read_ids(given, name)
    return texts, np.arange(len(texts)) if codes is None else codes
