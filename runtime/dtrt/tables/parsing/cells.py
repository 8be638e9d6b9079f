"""Check the id and time cells of some rows, in the same way for logs and for pairs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.schema.clock import AMBIGUOUS, BAD, NOT_DATE, OTHER_ORDER, OTHER_UNIT, TOO_FAR, Clock, Times
from dtrt.schema.nodes import Nodes
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.options import MAX_ID_LENGTH, ReadOptions
from dtrt.tables.parsing.ids import TOO_LONG, id_text, why_not_id
from dtrt.tables.parsing.numbers import DECIMAL_COMMA, respelled
from dtrt.tables.parsing.ticks import PROBLEMS
from dtrt.tables.table import Rows, Table, quoted

_SLICE = 1 << 18
_TIME_HINTS = {
    BAD: [Hint(" (for an unusual spelling, pass {})", "time_format")],
    AMBIGUOUS: [
        Hint(" (say which: {}", "time_format", "day-first"),
        Hint(" or {})", "time_format", "month-first"),
    ],
    TOO_FAR: [Hint(" (if its unit differs, pass {})", "time_unit")],
    OTHER_UNIT: [Hint(" (see {})", "time_unit")],
    OTHER_ORDER: [
        Hint(" (pass {}", "time_format", "day-first"),
        Hint(" or {})", "time_format", "month-first"),
    ],
    NOT_DATE: [Hint(" (pass {}", "time_format"), Hint(" or {})", "time_unit")],
}


def check_ids(table: Table, rows: Rows, column: int, cells: Column) -> None:
    label = table.label(column)
    if arrow.is_text(cells) or pa.types.is_integer(cells.type):
        rows.reject(arrow.is_blank(cells), lambda _: f"the id in {label} is missing")
    else:
        values, codes = arrow.distinct(cells)
        lengths = np.array([len(id_text(value) or "") for value in values], np.int64)[codes]
        rows.reject(lengths == 0, lambda at: f"the id in {label} {why_not_id(values[codes[at]])}")
        rows.reject(lengths > MAX_ID_LENGTH, lambda _: f"the id in {label} {TOO_LONG}")
    if table.separator and any(b"\n" in arrow.text_bytes(piece) for piece in arrow.pieces(cells)):
        # Two stray quotes make one cell of all the rows between them.
        broken = arrow.to_numpy(pc.match_substring(pc.utf8_trim_whitespace(cells), "\n"), bool)
        rows.reject(broken, lambda at: f"the id {quoted(cells[at])} in {label} runs over several lines")
    if arrow.is_text(cells) and (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_ID_LENGTH:
        lengths = arrow.to_numpy(pc.utf8_length(pc.utf8_trim_whitespace(cells)), np.int64)
        rows.reject(lengths > MAX_ID_LENGTH, lambda _: f"the id in {label} {TOO_LONG}")


def decimal_mark(table: Table, options: ReadOptions) -> str | None:
    return options.decimal or ("," if table.separator == ";" else None)


def time_cells(table: Table, cells: Column, options: ReadOptions) -> Column:
    if decimal_mark(table, options) == "," and arrow.is_text(cells):
        return pc.replace_substring_regex(cells, DECIMAL_COMMA, r"\1.\2")
    return cells


def to_ticks(table: Table, rows: Rows, column: int, cells: Column, times: Times, clock: Clock) -> Ints:
    """The ticks of every row, rejecting those that have none."""
    ticks, kind = np.empty(len(cells), np.int64), np.empty(len(cells), np.int8)
    for start in range(0, len(cells), _SLICE):
        part = slice(start, start + _SLICE)
        ticks[part], kind[part] = clock.convert(Times(*(values[part] for values in times)))

    def reason(at: int) -> InputError:
        if arrow.is_blank(cells[at : at + 1])[0]:
            return InputError(f"the time in {table.label(column)} is missing")
        fault = int(kind[at])
        return InputError(
            f"{quoted(cells[at])} in {table.label(column)} {PROBLEMS[fault]}", *_TIME_HINTS[fault]
        )

    # Skipping would drop rows that are sound.
    if (doubtful := ((kind == AMBIGUOUS) | (kind == OTHER_ORDER)) & rows.good).any():
        at = int(np.argmax(doubtful))
        raise InputError(f"{table.place(int(rows.numbers[at]))}: ", reason(at), ".")
    rows.reject(kind >= BAD, reason)
    return ticks


def check_spelling(name: str, texts: list[str], nodes: Nodes) -> None:
    """Spreadsheets and float columns respell whole numbers, which would silently make strangers of known nodes."""
    if not all(map(str.isdecimal, nodes.sample())):
        return
    for text in texts:
        if not (text.isascii() and text.isdecimal()) and not nodes.knows(text):
            meant = id_text(respelled(text))
            if meant and nodes.knows(meant):
                raise InputError(
                    f"{name}: the id {quoted(text)} is unknown, but looks like the model's {quoted(meant)}. "
                    "Save the ids as plain whole numbers."
                )


def column_ids(*columns: Column) -> tuple[list[str], Ints]:
    """The ids in some columns, and each cell's index among them, one column after another."""
    if len({column.type for column in columns}) > 1:
        (texts, codes), (more, more_codes) = map(column_ids, columns)
        return texts + more, np.concatenate([codes, more_codes + len(texts)])
    values, codes = arrow.distinct(pa.chunked_array([piece for column in columns for piece in column.chunks]))
    return [id_text(value) or "" for value in values], codes
