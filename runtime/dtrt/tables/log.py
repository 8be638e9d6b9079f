"""Read a whole log of edges."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from dtrt.arrays import Flags, Floats, Ints
from dtrt.clock import BAD, DATE, NUMBER, Clock
from dtrt.errors import InputError
from dtrt.nodes import Nodes, id_text
from dtrt.tables import arrow, cells, encoding, names
from dtrt.tables.arrow import Column
from dtrt.tables.columns import Roles, log_roles
from dtrt.tables.edge_features import EdgeFeatures, dyglib_array
from dtrt.tables.features import Feature, category_keys, feature_name
from dtrt.tables.headers import find_header
from dtrt.tables.node_features import NodeTable, read_node_features
from dtrt.tables.options import DEFAULTS, ReadOptions, Source
from dtrt.tables.schema import Schema
from dtrt.tables.sources import open_table
from dtrt.tables.table import Rows, Table, gather, quoted, shorten
from dtrt.tables.times import fit_clock, parse_times

_UNIT_WORDS = {
    "ns": "nanoseconds",
    "us": "microseconds",
    "ms": "milliseconds",
    "s": "seconds",
    "m": "minutes",
    "h": "hours",
    "d": "days",
}


@dataclass(frozen=True)
class Log:
    nodes: Nodes  # In sorted order of id, sources before items.
    ends: Ints  # (edges, 2) int32, in file order.
    times: Ints  # (edges,) ticks.
    notes: list[str]
    layout: Schema  # Without encoders.
    edge_columns: list[Feature]
    node_columns: list[Feature]

    @property
    def clock(self) -> Clock:
        return self.layout.clock

    @property
    def bipartite(self) -> bool:
        return self.layout.bipartite

    @property
    def undirected(self) -> bool:
        return self.layout.undirected

    def encode(self, training: Flags) -> tuple[Schema, Floats, Floats]:
        """The schema and the features, (edges, width) and (nodes, width), fitted on `training` edges."""
        trained_nodes = np.zeros(len(self.nodes), bool)
        if self.node_columns:
            trained_nodes[self.ends[training]] = True
        edge_encoders = [encoding.fit(column, training) for column in self.edge_columns]
        node_encoders = [encoding.fit(column, trained_nodes) for column in self.node_columns]
        return (
            replace(self.layout, edge_encoders=edge_encoders, node_encoders=node_encoders),
            encoding.apply(edge_encoders, self.edge_columns, len(self.ends)),
            encoding.apply(node_encoders, self.node_columns, len(self.nodes)),
        )


def read_log(source: Source, options: ReadOptions = DEFAULTS) -> Log:
    """Read a path, "-" for standard input, or a pandas, Polars or Arrow table."""
    with open_table(
        source, options, partial(find_header, expected=[options.src, options.dst, options.time])
    ) as table:
        batches = table.batches()
        first = next(batches)
        roles = log_roles(table, first, options)
        assert roles.time is not None
        wanted = EdgeFeatures(table, roles, source, options)
        held = []
        for batch in chain([first], batches):
            wanted.add(batch)
            for end in roles[:2]:
                cells.check_ids(table, batch, end, batch.columns[end])
            held.append(
                replace(batch, columns=[batch.columns[i] for i in (*roles[:2], roles.time, *wanted.columns)])
            )
            if batch.first_fault and not options.skip_bad_rows:
                break
        rows = gather(held)
        del held, first, batch
        clock, ticks, time_note = _read_times(table, rows, roles.time, rows.columns.pop(2), options)
        if not options.skip_bad_rows:
            table.settle(rows)
        features = wanted.finish(rows, rows.columns[2:])
        table.settle(rows)
        if not rows.good.any():
            raise InputError("; ".join([f"{table.name} has no edges", *table.report()]) + ".")
        bipartite, undirected = _graph_kind(table, roles, options)
        notes = [
            *_describe(table, roles, wanted.used, bipartite),
            time_note,
            *wanted.describe(features),
            *table.report(),
        ]

    if not rows.good.all():
        ticks, features = ticks[rows.good], [feature.take(np.flatnonzero(rows.good)) for feature in features]
    src, dst = (arrow.keep(column, rows.good) for column in rows.columns[:2])
    del rows
    sides = [column_ids(src), column_ids(dst)] if bipartite else [column_ids(src, dst)]
    del src, dst
    pa.default_memory_pool().release_unused()

    end_names = [table.names[end] for end in roles[:2]]
    described = [
        read_node_features(one, options, [set(texts) for texts, _ in sides], end_names)
        for one in _node_sources(table, source, options)
    ]
    nodes, ends, node_features = _index(sides, described)
    del sides
    pa.default_memory_pool().release_unused()
    notes += [note for one in described for note in one.notes]
    _check_categories(options, features + node_features)
    columns = [name.strip() for name in table.names]
    layout = Schema(clock, bipartite, undirected, columns, [*roles[:2], roles.time])
    layout = replace(layout, separator=options.separator, decimal=options.decimal)
    return Log(nodes, ends, ticks, notes, layout, features, node_features)


def _read_times(
    table: Table, rows: Rows, column: int, given: Column, options: ReadOptions
) -> tuple[Clock, Ints, str]:
    given, label = cells.time_cells(table, given, options), table.label(column)
    times, form = parse_times(given, options.time_format)
    numbers, dates = (int((times.kind == kind).sum()) for kind in (NUMBER, DATE))
    if numbers and dates:
        odd = times.kind == (NUMBER if numbers <= dates else DATE)
        usual = "dates" if numbers <= dates else "numbers"
        rows.reject(
            odd, lambda at: f"{quoted(given[at])} in {label} is unlike the other times, which are {usual}"
        )
    times.kind[~rows.good] = BAD
    suffix = (names.words(table.names[column]) or [""])[-1]
    unit = options.time_unit or (suffix if suffix in ("ms", "us", "ns") else None)
    clock = fit_clock(
        times, unit, form, lambda at: f"{table.place(int(rows.numbers[at]))}: {quoted(given[at])} in {label}"
    )
    ticks = cells.to_ticks(table, rows, column, given, times, clock)
    if dates >= numbers or clock.format:
        note = f"dates{f' ({clock.format})' if clock.format else ''}, in UTC unless they have an offset"
    elif clock.unit is None:
        serial = (
            len(ticks)
            and 30_000 < np.median(times.whole) < 55_000
            and times.whole[rows.good].min(initial=10**5) > 20_000
        )
        note = "plain numbers" + (", though they could be a spreadsheet's days" if serial else "")
    else:
        note = f"{_UNIT_WORDS[clock.unit]} {'since 1970' if clock.dated else 'from 0'}"
    guessed = numbers > dates and not clock.dated and unit is None
    return clock, ticks, f"Times: {note}{' (--time-unit changes this)' * guessed}"


def _graph_kind(table: Table, roles: Roles, options: ReadOptions) -> tuple[bool, bool]:
    """Whether the graph is bipartite, and whether it is undirected. KONECT's first line says so."""
    konect = re.match(r"%\s*(sym|bip)\b", table.comments[0]) if table.comments else None
    kind, bipartite = konect and konect[1], options.bipartite
    if bipartite is None:
        bipartite = kind == "bip" or names.implies_bipartite(table.names[roles.src], table.names[roles.dst])
    return bipartite, options.undirected or kind == "sym"


def _describe(table: Table, roles: Roles, used: list[int], bipartite: bool) -> list[str]:
    found = [
        f"{role} is {table.label(at)}"
        for role, at in zip(("source", "destination", "time"), roles, strict=True)
        if at is not None
    ]
    notes = [f"Columns: {', '.join(found)}"]
    if bipartite:
        notes.append("Bipartite: sources and destinations have separate ids (--no-bipartite joins them)")
    if ignored := sorted(set(range(len(table.names))) - {*roles, *used}):
        notes.append(
            f"Ignored columns: {shorten([feature_name(table, i) for i in ignored])} (see --edge-features)"
        )
    return notes


def column_ids(*columns: Column) -> tuple[list[str], Ints]:
    """The ids in some columns, and each cell's index among them, one column after another."""
    if len({column.type for column in columns}) > 1:
        (texts, codes), (more, more_codes) = map(column_ids, columns)
        return texts + more, np.concatenate([codes, more_codes + len(texts)])
    values, codes = arrow.distinct(pa.chunked_array([piece for column in columns for piece in column.chunks]))
    return [id_text(value) or "" for value in values], codes


def _node_sources(table: Table, source: Source, options: ReadOptions) -> list[Source]:
    given = options.node_features
    sources = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not sources and (beside := dyglib_array(table, source, "_node.npy")):
        return [beside]
    return [one for one in sources if not (isinstance(one, str) and one == "none")]


def _index(
    sides: list[tuple[list[str], Ints]], described: list[NodeTable]
) -> tuple[Nodes, Ints, list[Feature]]:
    """Number the nodes, and put the edges and the node features in terms of those numbers."""
    nodes, features = describe_nodes([set(texts) for texts, _ in sides], described)
    columns = [
        nodes.indices(texts, side).astype(np.int32)[codes] for side, (texts, codes) in enumerate(sides)
    ]
    return nodes, np.ascontiguousarray(np.concatenate(columns).reshape(2, -1).T), features


def describe_nodes(sides: list[set[str]], described: list[NodeTable]) -> tuple[Nodes, list[Feature]]:
    """These ids and those that the tables describe, numbered, and each feature with a row for every one."""
    ids: list[str] = []
    is_item: list[Flags] = []
    for side, texts in enumerate(sides):
        more = sorted(texts.union(*(one.ids for one in described if one.sides == [side])))
        ids += more
        is_item.append(np.full(len(more), side == 1))
    nodes = Nodes(ids, np.concatenate(is_item) if len(sides) == 2 else None)

    features = []
    for one in described:
        rows = np.full(len(nodes), -1)
        for side in one.sides:
            found = nodes.indices(one.ids, side)
            rows[found[found >= 0]] = np.flatnonzero(found >= 0)
        features += [feature.take(rows) for feature in one.features]
    return nodes, features


def _check_categories(options: ReadOptions, features: list[Feature]) -> None:
    if unknown := category_keys(options) - {names.key(feature.name) for feature in features}:
        raise InputError(
            f"--categories names {quoted(min(unknown))}, which is not a feature. Add it to --edge-features."
        )
