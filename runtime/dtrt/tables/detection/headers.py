"""Tell a header from a first row of data. Lines are passed over as titles only above a header.

Each finder takes a file's name and its first rows, and gives the header's index among them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import takewhile

from dtrt.errors import Hint, InputError
from dtrt.schema import Schema
from dtrt.schema.nodes import Nodes
from dtrt.tables.detection.looks import is_value
from dtrt.tables.names import id_candidates, key, names_columns
from dtrt.tables.options import ReadOptions
from dtrt.tables.parsing.numbers import is_number

_TITLE_ROWS = 30
_TITLE_ROWS_ABOVE_IDS = 8


def find_log_header(name: str, rows: list[list[str]], *, options: ReadOptions) -> int | None:
    """The header of a log, which has a time in every other row."""
    expected = [options.src, options.dst, options.time]
    at = _named_row(rows, expected, lambda row: _is_full(row, rows) and any(map(is_value, row)))
    if at is not None and _is_full(rows[at], rows) and len(_cells_below(rows, at) & {*rows[at]}) < 2:
        return at
    at = _first_full_row(rows)
    if at is None:
        return None
    if _is_numbered(rows[at]) and _has_long_values(rows[at + 1 :]):
        raise _doubt(name, rows[at])
    below = _cells_below(rows, at)
    return None if any(is_value(cell) or cell in below for cell in rows[at]) else at


def find_pairs_header(
    name: str, rows: list[list[str]], *, options: ReadOptions, schema: Schema, nodes: Nodes | None
) -> int | None:
    """The header of a file of pairs, which may be words from top to bottom."""
    if rows[:1] == [schema.columns]:
        return 0
    expected = [options.src, options.dst, options.time, *schema.role_names]

    def known(cell: str) -> bool:
        return nodes is not None and nodes.knows(cell)

    def is_data(row: list[str]) -> bool:
        return _is_full(row, rows) and (nodes is None or any(map(known, row)) or all(map(is_value, row)))

    named = _named_row(rows, expected, is_data)
    at = _first_full_row(rows) if named is None else named
    if at is None:
        return None
    row = [cell for cell in rows[at] if cell]
    below = _cells_below(rows, at)
    shapes = set(map(_shape, [*below, *(nodes.sample() if nodes else ())]))
    like_ids = [known(cell) or cell in below or cell != _shape(cell) in shapes for cell in row]
    if named is not None:
        # Ids such as "a,b" and "user1,user2" spell a header by accident.
        if any(like_ids) and all(cell != _shape(cell) for cell in row) and not set(row) <= set(expected):
            return None
        if all(like_ids):
            raise _doubt(name, row)
        return at
    if len(row) > 2 and _is_numbered(row) and _has_long_values(rows[at + 1 :]):
        raise _doubt(name, row)
    if not below or any(map(is_value, row)) or any(like_ids):
        return None
    if len(row) > 2 and any(map(is_value, rows[at + 1])):
        return at
    if any(re.search(r"\d.*\d|@", cell) for cell in row):
        return None
    if all("0" in shape for shape in shapes):
        return at
    raise _doubt(name, row)


def find_nodes_header(name: str, rows: list[list[str]], *, known: set[str]) -> int | None:
    """The header of a file of node features. Without one, ids come first."""
    at = _first_full_row(rows)
    if at is None or key(rows[at][0]) in ("", "id", "node", "nodeid"):
        return at
    values = [cell for cell in rows[at] if is_value(cell)]
    numbered = len(values) > 1 and _is_numbered(values) and not is_value(rows[at][0])
    return None if rows[at][0] in known or (values and not numbered) else at


def find_ids_header(
    name: str, rows: list[list[str]], *, wanted: object, side: int, trained: str, nodes: Nodes
) -> int | None:
    """The header of a list of sources (side 0) or destinations (1), whose column in training was called `trained`."""

    def is_data(cell: str) -> bool:
        return cell != wanted and (nodes.knows(cell) or is_value(cell))

    top = list(takewhile(lambda row: not any(map(is_data, row)), rows[:_TITLE_ROWS_ABOVE_IDS]))
    named = [at for at, row in enumerate(top) if wanted in row or id_candidates(row, side, trained)]
    if named:
        return named[-1]
    return 0 if top and len(top[0]) > 1 else None


def _named_row(
    rows: list[list[str]], expected: Iterable[object], is_data: Callable[[list[str]], bool]
) -> int | None:
    """The first row that names columns, if no data comes before it."""
    wanted = {key(name) for name in expected if isinstance(name, str) and not name.isdecimal()} - {""}
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        values = [cell for cell in row if is_value(cell)]
        named = names_columns(row) or (wanted and len(wanted & set(map(key, row))) >= min(2, len(wanted)))
        # Numbered feature columns aside, a row with a number or a date in it is data.
        if named and (
            not values or (len(row) - len(values) > 2 and len(values) > 1 and _is_numbered(values))
        ):
            return at
        if is_data(row):
            return None
    return None


def _cells_below(rows: list[list[str]], at: int) -> set[str]:
    """What the later rows hold, apart from repeats of this one, as when files are joined."""
    return {cell for row in rows[at + 1 :] if row != rows[at] for cell in row if cell}


def _first_full_row(rows: list[list[str]]) -> int | None:
    return next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if _is_full(row, rows)), None)


def _width(rows: list[list[str]]) -> int:
    return Counter(sum(map(bool, row)) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]


def _is_full(row: list[str], rows: list[list[str]]) -> bool:
    """Whether a row is wide enough to be a header or data, and so is no title."""
    return sum(map(bool, row)) >= min(_width(rows), 3) or is_number(row[0])


def _is_numbered(row: list[str]) -> bool:
    """Whether a row is 0, 1, 2..., as pandas names columns that have no names."""
    cells = [cell for cell in row if cell]
    return cells == [str(i) for i in range(len(cells))]


def _has_long_values(rows: list[list[str]]) -> bool:
    return bool(rows) and all(
        any(len(cell) > 7 and is_value(cell) and "." not in cell[:7] for cell in row) for row in rows
    )


def _shape(cell: str) -> str:
    """What ids such as "user1" and "user22", or "a" and "b", have in common."""
    return "a?" if len(cell) == 1 and cell.isalpha() else re.sub(r"\d+", "<0>", cell)


def _doubt(name: str, row: list[str]) -> InputError:
    shown = ", ".join(row)
    return InputError(
        f"{name}: the first row ({shown!r:.80}) could be a header or data.",
        Hint(" Pass {}", "header", True),
        Hint(" or {}.", "header", False),
    )
