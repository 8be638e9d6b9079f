"""Stream a file of pairs to be scored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import pyarrow.compute as pc

from dtrt.arrays import Flags, Ints
from dtrt.errors import Hint, InputError
from dtrt.schema.clock import COMPACT_FORMATS, Clock
from dtrt.schema.nodes import Nodes
from dtrt.schema.schema import Schema
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.detection.columns import pair_roles
from dtrt.tables.detection.headers import find_pairs_header
from dtrt.tables.formats.sources import open_table
from dtrt.tables.names import ROLES, key
from dtrt.tables.options import DEFAULTS, ReadOptions, Source
from dtrt.tables.parsing import cells
from dtrt.tables.parsing.times import parse_times
from dtrt.tables.table import Rows, Table


@dataclass(frozen=True)
class PairChunk:
    # The good rows.
    src: Column
    dst: Column
    ticks: Ints | None
    # Every row, as it was written.
    names: list[str]
    columns: list[Column]
    good: Flags
    stat: os.stat_result | None


class Pairs:
    """The chunks of a file, at least one, in order. `notes` is complete after the last."""

    def __init__(self, table: Table, schema: Schema, options: ReadOptions) -> None:
        self.table, self.options = table, options
        batches = table.batches()
        first = next(batches)
        self._batches = chain([first], batches)
        self.roles = pair_roles(table, first, options, schema)
        self._clock = _adjusted(schema.clock, options)
        self._trained_time = key(schema.role_names[2])
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[PairChunk]:
        for rows, ticks in self.checked():
            self.table.settle(rows)
            yield self.chunk(rows, ticks)
        self.notes = self.table.report() + self._time_notes()

    def chunk(self, rows: Rows, ticks: Ints | None) -> PairChunk:
        table, roles = self.table, self.roles
        by_role = dict(zip(roles, ROLES, strict=True))
        names = [
            name if table.headed else by_role.get(i, f"column_{i + 1}") for i, name in enumerate(table.names)
        ]
        src, dst = (arrow.keep(rows.columns[end], rows.good) for end in roles[:2])
        ticks = None if ticks is None else ticks[rows.good]
        return PairChunk(src, dst, ticks, names, rows.columns, rows.good, table.stat)

    def checked(self) -> Iterator[tuple[Rows, Ints | None]]:
        """Each batch with its bad ids and times marked, and the ticks of all its rows."""
        table, roles = self.table, self.roles
        for rows in self._batches:
            for end in roles[:2]:
                cells.check_ids(table, rows, end, rows.columns[end])
            if table.headed and table.separator:
                rows.reject(self._repeats_header(rows), lambda _: "the header is repeated")
            ticks = None
            if roles.time is not None:
                column = cells.time_cells(table, rows.columns[roles.time], self.options)
                times, form = parse_times(column, self._clock.format)
                self._clock = replace(self._clock, format=form)
                ticks = cells.to_ticks(table, rows, roles.time, column, times, self._clock)
            yield rows, ticks

    def _time_notes(self) -> list[str]:
        """Say what became of the time, unless the user or the training file's header settled it."""
        table, time = self.table, self.roles.time
        if self.options.time is not None or not table.headed or len(table.names) == 2:
            return []
        if time is None:
            return [f"{table.name}: no column was taken for the time (see --time)"]
        if key(table.names[time]) in (self._trained_time, "time", "timestamp"):
            return []
        return [f"{table.name}: {table.label(time)} was taken for the time (--time none leaves it out)"]

    def _repeats_header(self, rows: Rows) -> Flags:
        """Files that were joined leave headers among the pairs."""
        src, dst = (
            pc.equal(arrow.as_text(rows.columns[end]), arrow.literal(self.table.names[end]))
            for end in self.roles[:2]
        )
        return arrow.to_numpy(pc.and_(src, dst), bool)


@contextmanager
def read_pairs(
    source: Source, schema: Schema, options: ReadOptions = DEFAULTS, *, nodes: Nodes | None = None
) -> Iterator[Pairs]:
    """Open a file of pairs. The model's `nodes` help to tell a header from a first pair."""
    find_header = partial(find_pairs_header, options=options, schema=schema, nodes=nodes)
    options = replace(options, decimal=options.decimal or schema.decimal)
    with open_table(source, options, find_header, schema.separator) as table:
        yield Pairs(table, schema, options)


def _adjusted(clock: Clock, options: ReadOptions) -> Clock:
    """A model's clock, for a file that spells its times in another way."""
    if options.time_unit not in (None, clock.unit or "steps"):
        if clock.unit is None or options.time_unit == "steps":
            counted = "plain numbers" if clock.unit is None else "real times"
            raise InputError(
                f"This model's times are {counted}, so the unit {options.time_unit} cannot apply.",
                Hint(" Leave out {}.", "time_unit"),
            )
        clock = replace(clock, unit=options.time_unit)
    if options.time_unit is not None:
        clock = replace(
            clock, least=0, from_dates=False, format=None if clock.format in COMPACT_FORMATS else clock.format
        )
    return replace(clock, format=options.time_format or clock.format)
