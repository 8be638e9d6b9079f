"""The features of edges and nodes to observe, through the encoders of a trained model."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from dtrt.arrays import Floats
from dtrt.errors import Hint, InputError
from dtrt.live.addition import Addition
from dtrt.schema import Encoder, encoders
from dtrt.schema.columns import Feature, Numbers
from dtrt.schema.nodes import Nodes
from dtrt.schema.schema import Schema
from dtrt.storage.receipts import Hashes, mixed, text_hashes
from dtrt.tables import names
from dtrt.tables.detection.columns import find_column, listing
from dtrt.tables.formats.sources import open_table
from dtrt.tables.options import DEFAULTS, ReadOptions, Source
from dtrt.tables.parsing.features import load_matrix, parse_features
from dtrt.tables.parsing.values import is_scalar
from dtrt.tables.readers.node_features import join_node_tables, read_node_features
from dtrt.tables.table import Table, gather, quoted, shorten

_WITHOUT = Hint(", or pass {} to store them as missing", "edge_features", "none")


def feature_columns(table: Table, schema: Schema, chosen: Sequence[Encoder], *remedies: Hint) -> Any:
    """The training file's feature columns in this one. None leaves it to a known layout."""
    wanted = [encoder.column for encoder in chosen if encoder.width]
    if wanted in (["features"], ["array"]) and wanted[0] not in schema.columns:
        return None
    columns = []
    for name in wanted:
        same_layout = not table.headed and len(table.names) == len(schema.columns) and name in schema.columns
        try:
            columns.append(1 + (schema.columns.index(name) if same_layout else find_column(table, name, "")))
        except InputError:
            raise InputError(
                f"{table.name} lacks the model's edge feature {quoted(name)}. It has {listing(table)}. "
                "Add it",
                *remedies,
                _WITHOUT,
                ".",
            ) from None
    return columns or "none"


def encode_edge_features(given: Any, schema: Schema, count: int) -> tuple[Floats, Hashes]:
    """From a table or a mapping with the training file's columns, from an array of numbers, or from "none"."""
    chosen = [encoder for encoder in schema.edge_encoders if encoder.width]
    features: list[Feature] = []
    if isinstance(given, str) and given == "none":
        chosen = []
    elif not schema.edge_encoders:
        raise InputError("This model was trained without edge features, so it cannot take any.")
    elif isinstance(given, np.ndarray | list):
        try:
            matrix = load_matrix(np.asarray(given, np.float64))
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                "edge_features should hold numbers, in one row of the same length for each edge."
            ) from None
        chosen = schema.edge_encoders
        parts = np.split(matrix, np.cumsum([encoder.size for encoder in chosen])[:-1], axis=1)
        features = [Numbers("array", part) for part in parts]
    elif given is not None:
        with open_table(_as_table(given, count), DEFAULTS, lambda *_: 0) as table:
            table.name = "edge_features"
            rows = gather(list(table.scan()))
            columns = feature_columns(table, schema, chosen) or range(1, len(table.names) + 1)
            held = {} if columns == "none" else {at - 1: rows.columns[at - 1] for at in columns}
            features = parse_features(table, rows, held, DEFAULTS, chosen)
            table.settle(rows)
    return encode_columns(schema, chosen, features, count, "edge_features")


def encode_node_features(
    sources: list[Source], addition: Addition, options: ReadOptions
) -> tuple[Nodes, Floats, list[str]]:
    """The nodes that some sources describe, their features, and notes on how they were read."""
    schema = addition.schema
    if not schema.node_encoders:
        raise InputError("This model was trained without node features, so it cannot take any.")
    sides = [set(compress(addition.ids, addition.is_item == side)) for side in range(1 + schema.bipartite)]
    tables = [
        read_node_features(_as_table(one), options, sides, schema.role_names[:2], schema.node_encoders)
        for one in sources
    ]
    # An array describes the edges' own ids, on either side.
    own = [ids if any(len(one.sides) == 2 for one in tables) else set() for ids in sides]
    nodes, features = join_node_tables(own, tables)

    unused = list(schema.node_encoders)
    chosen = []
    for feature in features:
        alike = [
            at for at, encoder in enumerate(unused) if names.key(encoder.column) == names.key(feature.name)
        ]
        if not alike or (len(alike) > 1 and len(features) != len(schema.node_encoders)):
            raise InputError(
                f"The node feature {quoted(feature.name)} does not match just one of the model's. "
                "Give the tables that training had, in the same order."
            )
        chosen.append(unused.pop(alike[0]))
    columns = _matched(schema.node_encoders, chosen, features, len(nodes), "The node features")
    notes = [note for one in tables for note in one.notes[1:]]
    return nodes, encoders.apply(schema.node_encoders, columns, len(nodes)), notes


def _as_table(given: Any, count: int = 1) -> Any:
    if not isinstance(given, Mapping):
        return given
    try:
        return pa.table(
            {str(name): [one] * count if is_scalar(one) else _column(one) for name, one in given.items()}
        )
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"Features need columns of equal length, each of one kind ({error}).") from None


def _column(values: Any) -> Any:
    return list(values) if getattr(values, "ndim", 1) > 1 else values


def _matched(
    every: Sequence[Encoder], given: Sequence[Encoder], features: list[Feature], count: int, name: str
) -> list[Feature]:
    """A feature for every encoder: these for the `given` ones, once checked, and missing ones for the rest."""
    if len(features) != len(given):
        wanted = shorten([quoted(encoder.column) for encoder in given]) or "none"
        raise InputError(
            f"{name} gives {len(features)} feature columns, and this model's are {wanted}. Give those",
            _WITHOUT,
            ".",
        )
    columns = {id(encoder): encoders.missing(encoder, count) for encoder in every}
    for encoder, feature in zip(given, features, strict=True):
        rows, size = feature.values.shape if isinstance(feature, Numbers) else (len(feature.codes), 1)
        if rows != count:
            raise InputError(f"{name} has {rows:,} rows for {count:,} edges. It needs one for each.")
        if isinstance(feature, Numbers) and np.isnan(feature.values).all():
            continue
        if size != encoder.size or isinstance(feature, Numbers) != (encoder.kind == "numbers"):
            held = f"{encoder.size} numbers" if encoder.kind == "numbers" else "labels"
            raise InputError(
                f"{name}: {quoted(encoder.column)} held {held} in training, and must hold the same."
            )
        columns[id(encoder)] = feature
    return list(columns.values())


def encode_columns(
    schema: Schema, chosen: Sequence[Encoder], features: list[Feature], count: int, name: str
) -> tuple[Floats, Hashes]:
    """The encoded features, and a hash of each edge's own values, which retraining does not change."""
    features = _matched(schema.edge_encoders, chosen, features, count, name)
    hashes = np.zeros(count, np.uint64)
    for feature in features:
        if isinstance(feature, Numbers):
            hashes = mixed(hashes, *np.nan_to_num(feature.values.astype(np.float64) + 0.0).view(np.uint64).T)
        else:
            hashes = mixed(hashes, text_hashes(feature.cells)[feature.codes])
    return encoders.apply(schema.edge_encoders, features, count), hashes
