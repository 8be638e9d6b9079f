"""Read tables and arrays that describe nodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from dtrt.arrays import Flags
from dtrt.errors import Hint, InputError
from dtrt.schema import Encoder, Nodes
from dtrt.schema.columns import Feature, Numbers
from dtrt.tables import arrow, names
from dtrt.tables.detection.columns import find_column, find_columns, listing
from dtrt.tables.detection.headers import find_nodes_header
from dtrt.tables.formats.sources import open_table
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.parsing import cells
from dtrt.tables.parsing.features import feature_name, load_matrix, parse_features
from dtrt.tables.parsing.ids import id_text
from dtrt.tables.table import Rows, Table, gather, quoted, shorten

_WHICH_SIDE = (Hint(", or pass {}", "node_side", "src"), Hint(" or {}", "node_side", "dst"))


@dataclass(frozen=True)
class NodeTable:
    ids: list[str]
    sides: list[int]  # Which of the log's id spaces these ids belong to.
    features: list[Feature]
    notes: list[str]


def read_node_features(
    source: Source,
    options: ReadOptions,
    sides: list[set[str]],
    end_names: list[str],
    encoders: Sequence[Encoder] = (),
) -> NodeTable:
    """`sides` are the log's ids: one set, or the sources and the items of a bipartite graph.

    After training, the columns are those that have `encoders`.
    """
    if isinstance(source, np.ndarray) or (
        isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npy"
    ):
        return _read_matrix(source, options, sides)
    known = set().union(*sides)
    # How the log is laid out says nothing about this file.
    own = replace(options, input_format=None, separator=None, header=None)
    with open_table(source, own, partial(find_nodes_header, known=known)) as table:
        rows = gather(list(table.batches()))
        column = _id_column(table, rows, options, known, end_names)
        cells.check_ids(table, rows, column, rows.columns[column])
        values, codes = arrow.distinct(rows.columns[column])
        texts = [id_text(value) or "" for value in values]
        ids = [texts[code] for code in codes.tolist()]
        first: dict[str, int] = {}
        repeated = np.array([first.setdefault(text, row) != row for row, text in enumerate(ids)], bool)
        rows.reject(repeated, lambda at: f"node {quoted(ids[at])} already has a row")

        chosen = [
            i for i, name in enumerate(table.names) if i != column and (name.strip() or not table.headed)
        ]
        if options.node_columns is not None:
            chosen = find_columns(table, options.node_columns, "node_columns")
        wanted = shorten([quoted(encoder.column) for encoder in encoders]) or "features"
        if encoders:
            by_name = {names.key(encoder.column): encoder for encoder in encoders}
            chosen = [i for i in chosen if names.key(feature_name(table, i)) in by_name]
            encoders = [by_name[names.key(feature_name(table, i))] for i in chosen]
        if not chosen:
            raise InputError(
                f"{table.name} needs {wanted} beside its ids, but has only {listing(table, rows)}."
            )
        features = parse_features(table, rows, {i: rows.columns[i] for i in chosen}, options, encoders)
        table.settle(rows)
        good = np.flatnonzero(rows.good)
        ids = [ids[row] for row in good.tolist()]
        side = _side(table.name, table.names[column], ids, options, sides, end_names)
        notes = [
            f"Node features from {table.name}, by {table.label(column)}: "
            f"{shorten([feature.name for feature in features])}; "
            f"they cover {len(sides[side].intersection(ids)):,} of the {len(sides[side]):,} "
            f"{'nodes' if len(sides) == 1 else ('sources', 'items')[side]} that have edges",
            *table.report(),
        ]
    return NodeTable(ids, [side], [feature.take(good) for feature in features], notes)


def _id_column(table: Table, rows: Rows, options: ReadOptions, known: set[str], end_names: list[str]) -> int:
    if options.node_id is not None:
        return find_column(table, options.node_id, "node_id")
    keys = [names.key(name) for name in table.names]
    for usual in ({*map(names.key, end_names)} - {""}, {"nodeid", "node"}, {"id"}):
        if len(found := [i for i, key in enumerate(keys) if key in usual]) == 1:
            return found[0]
    # Ids are the column that has most of the log's ids.
    hits = [len(known.intersection(map(id_text, arrow.distinct(column)[0]))) for column in rows.columns[:20]]
    if not table.headed or (hits[0] == max(hits) and keys[0]):
        return 0
    best = [i for i, found_ids in enumerate(hits) if found_ids == max(hits)]
    if len(best) == 1 and max(hits):
        return best[0]
    raise InputError(
        f"{table.name}: cannot tell which column holds the ids. It has {listing(table, rows)}. Call it node_id",
        Hint(", or pass {}", "node_id"),
        ".",
    )


def _side(
    name: str, column: str, ids: list[str], options: ReadOptions, sides: list[set[str]], end_names: list[str]
) -> int:
    matching = [side for side, known in enumerate(sides) if not known.isdisjoint(ids)]
    if len(sides) == 2:
        named = [side for side, end in enumerate(end_names) if names.same_kind(end, column)]
        if options.node_side is not None:
            named = [names.ROLES.index(options.node_side)]
        matching = [side for side in matching if side in (named or matching)]
    if not matching:
        example = f", such as {quoted(ids[0])}," if ids else ""
        raise InputError(
            f"{name}: none of its ids{example} is in the edges. Check their spelling",
            Hint(", or pass {}", "node_id"),
            ".",
        )
    if len(matching) > 1:
        raise InputError(
            f"{name}: its ids match both sources and items. Name its column of ids as in the edges",
            *_WHICH_SIDE,
            ".",
        )
    return matching[0]


def _read_matrix(source: Source, options: ReadOptions, sides: list[set[str]]) -> NodeTable:
    """Row k describes the node whose id is k, as in DyGLib."""
    name = "the array of node features" if isinstance(source, np.ndarray) else str(source)
    matrix = load_matrix(source)
    chosen = list(range(len(sides)))
    if len(sides) == 2 and options.node_side is not None:
        chosen = [names.ROLES.index(options.node_side)]
    elif len(sides) == 2 and not sides[0].isdisjoint(sides[1]):
        raise InputError(f"{name}: sources and items share ids. Give a table", *_WHICH_SIDE, ".")
    ids = sorted(set().union(*(sides[side] for side in chosen)))
    for text in ids:
        if not (text.isdecimal() and len(text) < 19 and int(text) < len(matrix)):
            raise InputError(
                f"{name} has rows 0 to {len(matrix) - 1}, so none for node {quoted(text)}. "
                "Use a table with ids."
            )
    feature = Numbers("array", matrix[[int(text) for text in ids]])
    return NodeTable(ids, chosen, [feature], [f"Node features from {name}: {matrix.shape[1]} numbers"])


def join_node_tables(sides: list[set[str]], node_tables: list[NodeTable]) -> tuple[Nodes, list[Feature]]:
    """These ids and those that the tables describe, numbered, and each feature with a row for every one."""
    ids: list[str] = []
    is_item: list[Flags] = []
    for side, texts in enumerate(sides):
        more = sorted(texts.union(*(one.ids for one in node_tables if one.sides == [side])))
        ids += more
        is_item.append(np.full(len(more), side == 1))
    nodes = Nodes(ids, np.concatenate(is_item) if len(sides) == 2 else None)

    features = []
    for one in node_tables:
        rows = np.full(len(nodes), -1)
        for side in one.sides:
            found = nodes.indices(one.ids, side)
            rows[found[found >= 0]] = np.flatnonzero(found >= 0)
        features += [feature.take(rows) for feature in one.features]
    return nodes, features
