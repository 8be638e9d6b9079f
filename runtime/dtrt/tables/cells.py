"""Check the id and time cells of some rows, in the same way for logs and for pairs."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrt.arrays import Ints
from dtrt.clock import AMBIGUOUS, BAD, OTHER_ORDER, PROBLEMS, Clock, Times
from dtrt.errors import InputError
from dtrt.nodes import Nodes, id_text, why_not_id
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.options import ReadOptions
from dtrt.tables.table import Rows, Table, quoted

_SLICE = 1 << 18
_GROUPED = r"[1-9]\d{0,2}([,. ']\d{3})+"
_DECIMAL = r"\d+(\.\d+)?([eE]\+?\d\d?)?"


def check_ids(table: Table, rows: Rows, column: int, cells: Column) -> None:
    label = table.label(column)
    if arrow.is_text(cells) or pa.types.is_integer(cells.type):
        rows.reject(arrow.is_blank(cells), lambda _: f"the id in {label} is missing")
    else:
        values, codes = arrow.distinct(cells)
        bad = np.array([id_text(value) is None for value in values], bool)[codes]
        rows.reject(bad, lambda at: f"the id in {label} {why_not_id(values[codes[at]])}")
    if table.separator and any(b"\n" in arrow.text_bytes(piece) for piece in arrow.pieces(cells)):
        # Two stray quotes make one cell of all the rows between them.
        broken = arrow.to_numpy(pc.match_substring(pc.utf8_trim_whitespace(cells), "\n"), bool)
        rows.reject(broken, lambda at: f"the id {quoted(cells[at])} in {label} runs over several lines")


def decimal_mark(table: Table, options: ReadOptions) -> str | None:
    return options.decimal or ("," if table.separator == ";" else None)


def time_cells(table: Table, cells: Column, options: ReadOptions) -> Column:
    if decimal_mark(table, options) == "," and arrow.is_text(cells):
        return pc.replace_substring_regex(cells, r"^(\s*[+-]?\d+),(\d+([eE][+-]?\d+)?\s*)$", r"\1.\2")
    return cells


def to_ticks(table: Table, rows: Rows, column: int, cells: Column, times: Times, clock: Clock) -> Ints:
    """The ticks of every row, rejecting those that have none."""
    ticks, kind = np.empty(len(cells), np.int64), np.empty(len(cells), np.int8)
    for start in range(0, len(cells), _SLICE):
        part = slice(start, start + _SLICE)
        ticks[part], kind[part] = clock.convert(Times(*(values[part] for values in times)))

    def reason(at: int) -> str:
        if arrow.is_blank(cells[at : at + 1])[0]:
            return f"the time in {table.label(column)} is missing"
        hint = " (for an unusual spelling, pass --time-format)" if kind[at] == BAD else ""
        return f"{quoted(cells[at])} in {table.label(column)} {PROBLEMS[kind[at]]}{hint}"

    # Skipping would drop rows that are sound.
    if (doubtful := ((kind == AMBIGUOUS) | (kind == OTHER_ORDER)) & rows.good).any():
        at = int(np.argmax(doubtful))
        raise InputError(f"{table.place(int(rows.numbers[at]))}: {reason(at)}.")
    rows.reject(kind >= BAD, reason)
    return ticks


def check_spelling(name: str, texts: list[str], nodes: Nodes) -> None:
    """Spreadsheets and float columns respell whole numbers, which would silently make strangers of known nodes."""
    if not all(map(str.isdecimal, nodes.ids[: len(nodes) : len(nodes) // 200 + 1])):
        return
    for text in texts:
        if not (text.isascii() and text.isdecimal()) and not nodes.knows(text):
            plain = unicodedata.normalize("NFKC", text)
            plain = re.sub(r"\D", "", plain) if re.fullmatch(_GROUPED, plain) else plain
            if re.fullmatch(_DECIMAL, plain) and nodes.knows(meant := id_text(Decimal(plain)) or ""):
                raise InputError(
                    f"{name}: the id {quoted(text)} is unknown, but looks like the model's {quoted(meant)}. "
                    "Save the ids as plain whole numbers."
                )
