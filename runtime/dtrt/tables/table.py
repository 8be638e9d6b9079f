"""One shape for every source: named columns, in batches, with rows that can be pointed at."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from dtrt.arrays import Flags, Ints
from dtrt.errors import Hint, InputError, Part, as_option
from dtrt.tables import arrow
from dtrt.tables.arrow import Column

BATCH_ROWS = 2**17
SKIP_HINT = Hint(", or pass {}", "skip_bad_rows", True)
NO_SPACES = ""
"""As the likely separator: lines with no other are one cell, spaces and all."""

# Given a file's name and its first rows, the index of the header among them.
type HeaderFinder = Callable[[str, list[list[str]]], int | None]


def quoted(value: object) -> str:
    """A user's value, short and safe inside a one-line message."""
    text = str(value)
    text = text if len(text) <= 60 else text[:57] + "..."
    return '"' + "".join(char if char.isprintable() else repr(char)[1:-1] for char in text) + '"'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True, order=True)
class Fault:
    row: int
    reason: InputError = field(compare=False)


@dataclass
class Rows:
    """Some rows of a table, and what is wrong with them."""

    columns: list[Column]
    numbers: Ints  # Each row's index in the source, for `Table.place`.
    good: Flags
    first_fault: Fault | None = None

    @classmethod
    def of(cls, columns: list[Column], start: int, length: int) -> "Rows":
        return cls(columns, np.arange(start, start + length), np.ones(length, bool))

    def reject(self, bad: Flags, reason: Callable[[int], Part], *hints: Hint) -> None:
        """Mark rows as bad. `reason` explains the one at a given position."""
        bad = bad & self.good
        if bad.any():
            at = int(np.argmax(bad))
            if self.first_fault is None or self.numbers[at] < self.first_fault.row:
                self.first_fault = Fault(int(self.numbers[at]), InputError(reason(at), *hints))
            self.good = self.good & ~bad

    def only(self, rows: Flags) -> "Rows":
        columns = [arrow.keep(column, rows) for column in self.columns]
        return Rows(columns, self.numbers[rows], self.good[rows], self.first_fault)


@dataclass
class Table:
    name: str
    names: list[str]  # As written; all empty if there is no header.
    scan: Callable[[], Iterable[Rows]]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    separator: str | None = None
    comments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stat: os.stat_result | None = None
    skip_bad_rows: bool = False
    skipped: int = 0
    _empty: int = 0
    first_skipped: Fault | None = None

    @property
    def headed(self) -> bool:
        return any(self.names)

    def label(self, column: int) -> str:
        name = self.names[column].strip()
        return f"column {quoted(name) if name else column + 1}"

    def place(self, row: int) -> str:
        return f"{self.name}, {self.locate(row)}"

    def batches(self) -> Iterator[Rows]:
        """The rows that hold anything. There is always one batch, if only an empty one."""
        self._empty = 0
        for rows in self.scan():
            empty = np.ones(len(rows.good), bool)
            for column in rows.columns:
                empty &= arrow.is_blank(column)
                if not empty.any():
                    break
            empty &= rows.good
            self._empty += int(empty.sum())
            yield rows.only(~empty) if empty.any() else rows

    def settle(self, rows: Rows) -> None:
        """Stop at the first bad row, or count them all if they are to be skipped."""
        if rows.first_fault is None:
            return
        if not self.skip_bad_rows:
            fault = rows.first_fault
            raise InputError(f"{self.place(fault.row)}: ", fault.reason, ". Fix the row", SKIP_HINT, ".")
        self.skipped += int((~rows.good).sum())
        self.first_skipped = min(self.first_skipped or rows.first_fault, rows.first_fault)

    def report(self) -> list[str]:
        """Lines that account for every row that was not used."""
        notes = list(self.notes)
        if self._empty:
            notes.append(f"{self.name}: passed over {count(self._empty, 'empty row')}")
        if fault := self.first_skipped:
            first = f"{self.locate(fault.row)}: {fault.reason.worded(as_option)}"
            skipped = count(self.skipped, "bad row")
            notes.append(f"{self.name}: skipped {skipped}; the first is {first}")
        return notes


def gather(batches: list[Rows]) -> Rows:
    """All batches as one, without copying their columns."""
    columns = [pa.chunked_array(pieces) for pieces in zip(*(rows.columns for rows in batches), strict=True)]
    numbers = np.concatenate([rows.numbers for rows in batches])
    good = np.concatenate([rows.good for rows in batches])
    first_fault = next((rows.first_fault for rows in batches if rows.first_fault), None)
    return Rows(columns, numbers, good, first_fault)


def shorten(items: list[str]) -> str:
    return ", ".join(items[:20]) + (f" and {len(items) - 20:,} more" if len(items) > 20 else "")


def numbered(batches: Iterable[Any]) -> Iterator[Rows]:
    start = 0
    for batch in batches:
        yield Rows.of([arrow.plain(column) for column in batch.columns], start, len(batch))
        start += len(batch)
