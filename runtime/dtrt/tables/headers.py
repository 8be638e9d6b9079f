"""Tell a header from a first row of data. Lines are passed over as titles only above a header."""

import re
from collections import Counter
from collections.abc import Iterable

from dtrt.errors import InputError
from dtrt.nodes import Nodes
from dtrt.tables.names import is_number, is_value, key, names_columns

_TITLE_ROWS = 30


def find_header(name: str, rows: list[list[str]], *, expected: Iterable[object] = ()) -> int | None:
    """The header of a log, which has a time in every other row. `expected` are names that it may hold."""
    at = _named_row(rows, expected)
    if at is None:
        at = _first_full_row(rows)
        if at is not None and _is_numbered(rows[at]) and _has_long_values(rows[at + 1 :]):
            raise _doubt(name, rows[at])
        if at is None or any(map(is_value, rows[at])):
            return None
    return at


def find_pairs_header(
    name: str, rows: list[list[str]], *, expected: Iterable[object], nodes: Nodes | None
) -> int | None:
    """The header of a file of pairs, which may be words from top to bottom."""

    def known(cell: str) -> bool:
        return nodes is not None and nodes.knows(cell)

    at = _named_row(rows, expected)
    named = at is not None
    at = at if named else _first_full_row(rows)
    if at is None:
        return None
    row, below = [cell for cell in rows[at] if cell], rows[at + 1 :]
    if named:
        if len(row) == 2 and all(map(known, row)):
            raise _doubt(name, row)
        # Ids as short as "a,b" spell a usual header by accident.
        if len(row) > 2 or max(map(len, row)) > 1 or not any(map(known, row)):
            return at
    if len(row) > 2 and _is_numbered(rows[at]) and _has_long_values(below):
        raise _doubt(name, row)
    if any(map(is_value, row)) or any(map(known, row)):
        return None
    if any(map(is_value, below[0] if below else ())) and len(row) > 2:
        return at
    cells = [cell for other in below for cell in other if cell]
    shapes = {_shape(cell) for cell in (*cells, *(nodes.ids[:: len(nodes) // 200 + 1] if nodes else ()))}
    if any(
        cell in cells or re.search(r"\d.*\d|@", cell) or (_shape(cell) != cell and _shape(cell) in shapes)
        for cell in row
    ):
        return None
    if not below:
        return None
    if all(re.search(r"\d", shape) for shape in shapes):
        return at
    raise _doubt(name, row)


def find_nodes_header(name: str, rows: list[list[str]], *, known: set[str]) -> int | None:
    """The header of a file of node features: the last row before ids begin."""
    at = _first_full_row(rows)
    if at is None or sum(map(is_value, rows[at])) == len(rows[at]):
        return None
    if rows[at][0] in known and key(rows[at][0]) not in ("id", "node", "nodeid"):
        return None
    return None if is_value(rows[at][0]) else at


def _named_row(rows: list[list[str]], expected: Iterable[object]) -> int | None:
    """The first row that names columns, if no data comes before it."""
    wanted = {key(name) for name in expected if isinstance(name, str) and not name.isdecimal()} - {""}
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        values = [cell for cell in row if is_value(cell)]
        named = names_columns(row) or (wanted and len(wanted & set(map(key, row))) >= min(2, len(wanted)))
        # Numbered feature columns aside, a row with a number or a date in it is data.
        if named and (
            not values or (len(values) > 1 and _is_numbered(values) and len(row) - len(values) > 2)
        ):
            return at
        if _is_full(row, rows) and (values or _width(rows) == 2):
            return None
    return None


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
    return re.sub(r"\d+", "0", cell)


def _doubt(name: str, row: list[str]) -> InputError:
    shown = ", ".join(row)
    return InputError(
        f"{name}: the first row ({shown!r:.80}) could be a header or data. Pass --header or --no-header."
    )
