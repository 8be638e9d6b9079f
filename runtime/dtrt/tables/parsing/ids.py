"""An id is its text, without surrounding spaces. Arrow is imported only for an Arrow column."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import InputError
from dtrt.history import keys
from dtrt.schema import Nodes
from dtrt.schema.nodes import Unknown
from dtrt.tables.options import MAX_ID_LENGTH
from dtrt.tables.parsing.values import as_column, is_arrow

TOO_LONG = f"is longer than the limit of {MAX_ID_LENGTH:,} characters"
_SHORT = 32  # Up to this many values, a plain loop beats NumPy's fixed costs.


def id_text(value: object) -> str | None:
    """The id that a value stands for, or None if it is missing or cannot be one."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool | np.timedelta64):
        return None
    if isinstance(value, int | np.integer | UUID):
        return str(value)
    if isinstance(value, float | np.floating):
        # Past the mantissa, neighbouring ids have already been rounded into one. NaN fails too.
        if not abs(value) < 2 ** (np.finfo(type(value)).nmant + 1):
            return None
        return str(int(value)) if value == int(value) else str(value)
    if isinstance(value, Decimal) and value.is_finite():
        return str(int(value)) if value == int(value) else str(value)
    if isinstance(value, bytes):
        try:
            return id_text(value.decode())
        except UnicodeDecodeError:
            return None
    return None


def why_not_id(value: object) -> str:
    """Finish a sentence about a value that `id_text` refused."""
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return f"is {value}, a float too large to be an exact id (keep such ids as text or integers)"
    if value is None or isinstance(value, str | float | np.floating):
        return "is missing"
    return f"is {value!r:.60}, where an id is text or a number"


def _distinct(column: Any) -> tuple[list[Any], Ints]:
    """The different values of a NumPy or Arrow column, and each row's index among them."""
    if is_arrow(column):
        from dtrt.tables import arrow

        return arrow.distinct(column)
    if column.dtype.kind in "iu" and len(column) and column.min() >= 0:
        values, codes = keys.distinct(column)
    else:
        values, codes = np.unique(column, return_inverse=True)
    return (values.tolist() if values.dtype.kind in "iu" else list(values)), codes


def id_column(given: Any, name: str) -> Any:
    """`as_column`, with a long list of integers as an array."""
    values = as_column(given, name)
    if (
        isinstance(values, list)
        and len(values) > _SHORT
        and type(values[0]) is int
        and set(map(type, values)) == {int}
    ):
        numbers = np.array(values)
        return numbers if numbers.dtype.kind in "iu" else values
    return values


def read_ids(given: Any, name: str, longest: float = MAX_ID_LENGTH) -> tuple[list[str], Ints | None]:
    """The texts of a column of ids and, if repeats were dropped, each row's index among them."""
    values = id_column(given, name)
    codes = None
    if isinstance(values, np.ndarray) and len(values) <= _SHORT:
        values = list(values)
    elif not isinstance(values, list):
        values, codes = _distinct(values)
    kinds = set(map(type, values))
    to_text: Callable[[Any], Any] = id_text
    if kinds == {str}:  # The same results as id_text's, without a call to Python for each.
        to_text = str.strip
    elif kinds == {int}:
        to_text = str
    texts = list(map(to_text, values))
    if not all(texts) or max(map(len, texts), default=0) > longest:
        at = next(at for at, text in enumerate(texts) if not text or len(text) > longest)
        row = at if codes is None else int(np.argmax(codes == at))
        raise InputError(
            f"{name}[{row}] {TOO_LONG if texts[at] else why_not_id(values[at])}. Fix or drop that pair."
        )
    return texts, codes


def find_nodes(nodes: Nodes, given: Any, side: int, unknown: Unknown, name: str | None = None) -> Ints:
    """`Nodes.number` for a user's column of ids."""
    name = name or ("src", "dst")[side]
    column = id_column(given, name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column) > _SHORT:
        return nodes.number_integers(column, side, unknown)
    texts, codes = read_ids(column, name)
    found = nodes.number(texts, side, unknown)
    return found if codes is None else found.take(codes)
