"""Read a file or a table of edges to observe, with the clock and the encoders of a trained model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrt.errors import Hint, InputError
from dtrt.history import Edges
from dtrt.live.addition import Addition
from dtrt.storage.state import ModelState
from dtrt.tables import arrow, names
from dtrt.tables.detection.columns import find_column, listing
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.parsing import cells
from dtrt.tables.readers.additions import build_addition
from dtrt.tables.readers.edge_features import EdgeFeatures
from dtrt.tables.readers.new_features import encode_columns, feature_columns
from dtrt.tables.readers.pairs import PairChunk, read_pairs
from dtrt.tables.table import Table, gather

_NAME_COLUMNS = Hint(", name the columns in {}", "edge_features")
_ID_COLUMNS = ("edgeid", "eventid")


class NewEdges(NamedTuple):
    addition: Addition
    notes: list[str]
    chunks: list[PairChunk]
    """The rows as they were written, if they were asked for. The good ones are the addition's edges, in order."""


def read_addition(
    source: Source,
    state: ModelState,
    options: ReadOptions,
    edge_id: str | int | None = None,
    key: str | None = None,
    *,
    keep_rows: bool = False,
) -> NewEdges:
    """`edge_id` names a column."""
    schema = state.schema
    with read_pairs(source, schema, options, nodes=state.nodes) as pairs:
        table, roles, options = pairs.table, pairs.roles, pairs.options
        if roles.time is None:
            raise InputError(
                f"{table.name}: an edge needs a time. It has {listing(table)}.", Hint(" Pass {}.", "time")
            )
        encoders = [] if options.edge_features == "none" else schema.edge_encoders
        columns = options.edge_features or feature_columns(table, schema, encoders, _NAME_COLUMNS)
        if options.edge_features is None:
            encoders = [encoder for encoder in encoders if encoder.width]
        wanted = EdgeFeatures(table, roles, source, replace(options, edge_features=columns))
        id_column = _edge_id_column(table, edge_id)
        id_columns = [*roles[:2], *(() if id_column is None else (id_column,))]
        held, times, whole = [], [], []
        for batch, ticks in pairs.checked():
            assert ticks is not None
            wanted.add(batch)
            if id_column is not None:
                cells.check_ids(table, batch, id_column, batch.columns[id_column])
            held.append(replace(batch, columns=[batch.columns[i] for i in (*id_columns, *wanted.columns)]))
            times.append(ticks)
            whole += [batch] if keep_rows else []
        rows = gather(held)
        features = wanted.finish(rows, rows.columns[len(id_columns) :], encoders)
        table.settle(rows)
        goods = np.split(rows.good, np.cumsum([len(ticks) for ticks in times]))
        chunks = [
            pairs.chunk(replace(batch, good=good), None) for batch, good in zip(whole, goods, strict=False)
        ]
        notes = table.report() + ([] if id_column is None else [f"Edge ids are in {table.label(id_column)}"])

    encoded, hashes = encode_columns(schema, encoders, features, len(rows.good), table.name)
    (sources, src), (targets, dst), *edge_ids = (
        cells.column_ids(arrow.keep(column, rows.good)) for column in rows.columns[: len(id_columns)]
    )
    cells.check_spelling(table.name, sources + targets, state.nodes)
    edges = Edges(np.stack([src, dst], axis=1), np.concatenate(times)[rows.good], encoded[rows.good])
    addition, more_notes = build_addition(
        schema, sources, targets, edges, hashes[rows.good], edge_ids[0] if edge_ids else None, key, options
    )
    return NewEdges(addition, notes + more_notes, chunks)


def _edge_id_column(table: Table, wanted: str | int | None) -> int | None:
    if wanted is None:
        return next((i for i, name in enumerate(table.names) if names.key(name) in _ID_COLUMNS), None)
    return None if wanted == "none" and wanted not in table.names else find_column(table, wanted, "edge_id")
