"""Read edges to observe, with the clock and the encoders of a trained model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from dtrt.arrays import Floats
from dtrt.errors import InputError
from dtrt.live.addition import Addition, Hashes, mixed, text_hashes
from dtrt.nodes import Nodes, is_scalar
from dtrt.tables import arrow, cells, encoding, names
from dtrt.tables.columns import find_column, listing
from dtrt.tables.edge_features import EdgeFeatures
from dtrt.tables.features import Feature, Numbers, load_matrix, parse_features
from dtrt.tables.log import column_ids, describe_nodes
from dtrt.tables.node_features import read_node_features
from dtrt.tables.options import DEFAULTS, ReadOptions, Source
from dtrt.tables.pairs import read_pairs
from dtrt.tables.schema import Encoder, Schema
from dtrt.tables.sources import open_table
from dtrt.tables.table import Table, gather, quoted, shorten

_ID_COLUMNS = ("edgeid", "eventid")
_WITHOUT = "pass --edge-features none to store them as missing"


def read_addition(
    source: Source,
    schema: Schema,
    nodes: Nodes,
    options: ReadOptions,
    edge_id: str | int | None,
    key: str | None,
) -> tuple[Addition, list[str]]:
    """The edges of a file or a table, and notes on how it was read."""
    with read_pairs(source, schema, options, nodes=nodes) as pairs:
        table, roles, options = pairs.table, pairs.roles, pairs.options
        if roles.time is None:
            raise InputError(f"{table.name}: an edge needs a time. It has {listing(table)}. Pass --time.")
        encoders = [] if options.edge_features == "none" else schema.edge_encoders
        columns = options.edge_features or _feature_columns(table, schema, encoders)
        if options.edge_features is None:
            encoders = [encoder for encoder in encoders if encoder.width]
        wanted = EdgeFeatures(table, roles, source, replace(options, edge_features=columns))
        id_column = _id_column(table, edge_id)
        id_columns = [*roles[:2], *(() if id_column is None else (id_column,))]
        held, times = [], []
        for batch, ticks in pairs.checked():
            wanted.add(batch)
            if id_column is not None:
                cells.check_ids(table, batch, id_column, batch.columns[id_column])
            held.append(replace(batch, columns=[batch.columns[i] for i in (*id_columns, *wanted.columns)]))
            times.append(ticks)
        rows = gather(held)
        features = wanted.finish(rows, rows.columns[len(id_columns) :], encoders)
        table.settle(rows)
        notes = table.report() + ([] if id_column is None else [f"Edge ids are in {table.label(id_column)}"])

    features = _matched(schema.edge_encoders, encoders, features, len(rows.good), table.name)
    encoded, hashes = _encoded(schema, features, len(rows.good))
    (sources, src), (targets, dst), *edge_ids = (
        column_ids(arrow.keep(column, rows.good)) for column in rows.columns[: len(id_columns)]
    )
    cells.check_spelling(table.name, sources + targets, nodes)
    is_item = (np.arange(len(sources) + len(targets)) >= len(sources)) & schema.bipartite
    ends, ticks = np.stack([src, dst + len(sources)], axis=1), np.concatenate(times)[rows.good]  # type: ignore[arg-type]
    addition = Addition.of(schema, sources + targets, is_item, ends, ticks, encoded[rows.good])
    if edge_ids:
        addition = addition.identified(*edge_ids[0])
    elif key is not None:
        addition = addition.keyed(key, hashes[rows.good])
    addition, more = with_node_features(addition, options.node_features, options)
    return addition, notes + more


def _id_column(table: Table, wanted: str | int | None) -> int | None:
    if wanted is None:
        return next((i for i, name in enumerate(table.names) if names.key(name) in _ID_COLUMNS), None)
    return None if wanted == "none" and wanted not in table.names else find_column(table, wanted, "--edge-id")


def _feature_columns(table: Table, schema: Schema, encoders: Sequence[Encoder]) -> Any:
    """The training file's feature columns in this one. None leaves it to a known layout."""
    wanted = [encoder.column for encoder in encoders if encoder.width]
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
                f"Add it, name the columns in --edge-features, or {_WITHOUT}."
            ) from None
    return columns or "none"


def encode_edge_features(given: Any, schema: Schema, count: int) -> tuple[Floats, Hashes]:
    """From a table or a mapping with the training file's columns, from an array of numbers, or from "none"."""
    encoders = [encoder for encoder in schema.edge_encoders if encoder.width]
    features: list[Feature] = []
    if isinstance(given, str) and given == "none":
        encoders = []
    elif not schema.edge_encoders:
        raise InputError("This model was trained without edge features, so it cannot take any.")
    elif isinstance(given, np.ndarray | list):
        try:
            encoders, matrix = schema.edge_encoders, load_matrix(np.asarray(given, np.float64))
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                "edge_features should hold numbers, in one row of the same length for each edge."
            ) from None
        parts = np.split(matrix, np.cumsum([encoder.size for encoder in encoders])[:-1], axis=1)
        features = [Numbers("array", part) for part in parts]
    elif given is not None:
        with open_table(_as_table(given, count), DEFAULTS, lambda *_: 0) as table:
            table.name, rows = "edge_features", gather(list(table.scan()))
            columns = _feature_columns(table, schema, encoders) or range(1, len(table.names) + 1)
            held = {} if columns == "none" else {at - 1: rows.columns[at - 1] for at in columns}
            features = parse_features(table, rows, held, DEFAULTS, encoders)
            table.settle(rows)
    return _encoded(schema, _matched(schema.edge_encoders, encoders, features, count, "edge_features"), count)


def with_node_features(
    addition: Addition, given: Any, options: ReadOptions = DEFAULTS
) -> tuple[Addition, list[str]]:
    """The addition with the features in one source or a list of them, and notes on how they were read."""
    schema = addition.schema
    sources = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not (sources := [one for one in sources if not (isinstance(one, str | dict) and one in ("none", {}))]):
        return addition, []
    if not schema.node_encoders:
        raise InputError("This model was trained without node features, so it cannot take any.")
    sides = [set(compress(addition.ids, addition.is_item == side)) for side in range(1 + schema.bipartite)]
    end_names = [schema.columns[at] for at in schema.positions[:2]]
    tables = [
        read_node_features(_as_table(one), options, sides, end_names, schema.node_encoders) for one in sources
    ]
    # An array describes the edges' own ids, on either side.
    own = [ids if any(len(one.sides) == 2 for one in tables) else set() for ids in sides]
    nodes, features = describe_nodes(own, tables)

    unused, encoders = list(schema.node_encoders), []
    for feature in features:
        alike = [
            at for at, encoder in enumerate(unused) if names.key(encoder.column) == names.key(feature.name)
        ]
        if not alike or (len(alike) > 1 and len(features) != len(schema.node_encoders)):
            raise InputError(
                f"The node feature {quoted(feature.name)} does not match just one of the model's. "
                "Give the tables that training had, in the same order."
            )
        encoders.append(unused.pop(alike[0]))
    columns = _matched(schema.node_encoders, encoders, features, len(nodes), "The node features")
    encoded = encoding.apply(schema.node_encoders, columns, len(nodes))
    return addition.describing(nodes.ids, nodes.is_item(), encoded), [
        n for one in tables for n in one.notes[1:]
    ]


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
            f"{name} gives {len(features)} feature columns, and this model's are {wanted}. Give those, or {_WITHOUT}."
        )
    columns = {id(encoder): encoding.missing(encoder, count) for encoder in every}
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


def _encoded(schema: Schema, features: list[Feature], count: int) -> tuple[Floats, Hashes]:
    """The encoded features, and a hash of each edge's own values, which retraining does not change."""
    hashes = np.zeros(count, np.uint64)
    for feature in features:
        if isinstance(feature, Numbers):
            hashes = mixed(hashes, *np.nan_to_num(feature.values.astype(np.float64) + 0.0).view(np.uint64).T)
        else:
            hashes = mixed(hashes, text_hashes(feature.cells)[feature.codes])
    return encoding.apply(schema.edge_encoders, features, count), hashes
