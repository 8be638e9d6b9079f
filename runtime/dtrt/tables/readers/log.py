"""Read a whole log of edges."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from dtrt.arrays import Flags, Floats, Ints
from dtrt.errors import Hint, InputError
from dtrt.schema import encoders
from dtrt.schema.clock import BAD, DATE, NUMBER, Clock
from dtrt.schema.columns import Feature
from dtrt.schema.nodes import Nodes
from dtrt.schema.schema import Schema
from dtrt.tables import arrow, names
from dtrt.tables.arrow import Column
from dtrt.tables.detection.clocks import fit_clock
from dtrt.tables.detection.columns import Roles, log_roles
from dtrt.tables.detection.headers import find_log_header
from dtrt.tables.formats.sources import open_table
from dtrt.tables.options import DEFAULTS, ReadOptions, Source, listed_sources
from dtrt.tables.parsing import cells
from dtrt.tables.parsing.cells import column_ids
from dtrt.tables.parsing.features import category_keys, feature_name
from dtrt.tables.parsing.times import parse_times
from dtrt.tables.readers.edge_features import EdgeFeatures, dyglib_array
from dtrt.tables.readers.node_features import NodeTable, join_node_tables, read_node_features
from dtrt.tables.table import Rows, Table, gather, quoted, shorten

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
        edge_encoders = [encoders.fit(column, training) for column in self.edge_columns]
        node_encoders = [encoders.fit(column, trained_nodes) for column in self.node_columns]
        return (
            replace(self.layout, edge_encoders=edge_encoders, node_encoders=node_encoders),
            encoders.apply(edge_encoders, self.edge_columns, len(self.ends)),
            encoders.apply(node_encoders, self.node_columns, len(self.nodes)),
        )


def read_log(source: Source, options: ReadOptions = DEFAULTS) -> Log:
    """Read a path, "-" for standard input, or a pandas, Polars or Arrow table."""
    with open_table(source, options, partial(find_log_header, options=options)) as table:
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
            if fault := table.first_skipped:
                raise InputError(
                    f"{table.name} has no edges, only bad rows. The first is {table.locate(fault.row)}: ",
                    fault.reason,
                    ".",
                )
            raise InputError("; ".join([f"{table.name} has no edges", *table.report()]) + ".")
        bipartite, undirected = _graph_kind(table, roles, options)
        notes = [
            *_describe(table, roles, wanted.used, bipartite),
            time_note,
            *wanted.describe(features),
            *table.report(),
        ]

    if not rows.good.all():
        ticks = ticks[rows.good]
        features = [feature.take(np.flatnonzero(rows.good)) for feature in features]
    src, dst = (arrow.keep(column, rows.good) for column in rows.columns[:2])
    del rows
    sides = [column_ids(src), column_ids(dst)] if bipartite else [column_ids(src, dst)]
    del src, dst
    pa.default_memory_pool().release_unused()

    end_names = [table.names[end] for end in roles[:2]]
    node_tables = [
        read_node_features(one, options, [set(texts) for texts, _ in sides], end_names)
        for one in _node_sources(table, source, options)
    ]
    nodes, ends, node_features = _index(sides, node_tables)
    del sides
    pa.default_memory_pool().release_unused()
    notes += [note for one in node_tables for note in one.notes]
    _check_categories(options, features + node_features)
    columns = [name.strip() for name in table.names]
    layout = Schema(clock, bipartite, undirected, columns, [*roles[:2], roles.time])
    layout = replace(layout, separator=options.separator, decimal=options.decimal)
    return Log(nodes, ends, ticks, notes, layout, features, node_features)


def _read_times(
    table: Table, rows: Rows, column: int, given: Column, options: ReadOptions
) -> tuple[Clock, Ints, str]:
    given = cells.time_cells(table, given, options)
    label = table.label(column)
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
    return clock, ticks, f"Times: {note}" + (" (--time-unit changes this)" if guessed else "")


def _graph_kind(table: Table, roles: Roles, options: ReadOptions) -> tuple[bool, bool]:
    """Whether the graph is bipartite, and whether it is undirected. KONECT's first line says so."""
    konect = re.match(r"%\s*(sym|bip)\b", table.comments[0]) if table.comments else None
    kind = konect and konect[1]
    bipartite = options.bipartite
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


def _node_sources(table: Table, source: Source, options: ReadOptions) -> list[Source]:
    given = options.node_features
    is_unsaid = given is None or (isinstance(given, list | tuple) and not given)
    if is_unsaid and (beside := dyglib_array(table, source, "_node.npy")):
        return [beside]
    return listed_sources(given)


def _index(
    sides: list[tuple[list[str], Ints]], node_tables: list[NodeTable]
) -> tuple[Nodes, Ints, list[Feature]]:
    """Number the nodes, and put the edges and the node features in terms of those numbers."""
    nodes, features = join_node_tables([set(texts) for texts, _ in sides], node_tables)
    columns = [
        nodes.indices(texts, side).astype(np.int32)[codes] for side, (texts, codes) in enumerate(sides)
    ]
    return nodes, np.ascontiguousarray(np.concatenate(columns).reshape(2, -1).T), features


def _check_categories(options: ReadOptions, features: list[Feature]) -> None:
    if unknown := category_keys(options) - {names.key(feature.name) for feature in features}:
        raise InputError(
            Hint("{}", "categories"),
            f" names {quoted(min(unknown))}, which is not a feature.",
            Hint(" Add it to {}.", "edge_features"),
        )
