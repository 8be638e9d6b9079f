"""Users' node ids and their indices. An id is its text, without surrounding spaces."""

from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from itertools import repeat
from typing import Any
from uuid import UUID

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError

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


def is_arrow(values: object) -> bool:
    return type(values).__module__.startswith("pyarrow")


def as_column(values: Any, name: str) -> Any:
    """A list, a 1-D NumPy array or an Arrow column, from any column or scalar."""
    if isinstance(values, list):
        return values
    if isinstance(values, str | bytes | int | float):
        return [values]
    if is_arrow(values) and hasattr(values, "type"):
        return [values.as_py()] if hasattr(values, "as_py") else values
    if hasattr(values, "__array__"):
        array = values if np.ma.isMaskedArray(values) else np.asarray(values)
        if array.ndim > 1:
            raise InputError(f"{name} has shape {array.shape}. Pass one value or one column.")
        array = array.reshape(-1)
        return array.tolist() if array.dtype.kind in "OUST" or np.ma.isMaskedArray(array) else array
    if isinstance(values, Set | Mapping):
        raise InputError(f"{name} is a {type(values).__name__}. Pass a list, so that results have an order.")
    return list(values) if isinstance(values, Iterable) else [values]


def distinct(column: Any) -> tuple[list[Any], Ints]:
    """The different values of a NumPy or Arrow column, and each row's index among them."""
    if is_arrow(column):
        from dtrt.tables import arrow

        return arrow.distinct(column)
    if column.dtype.kind in "iu" and len(column) and column.min() >= 0 and column.max() < 8 * len(column):
        present = np.zeros(int(column.max()) + 1, bool)
        present[column] = True
        return np.flatnonzero(present).tolist(), (np.cumsum(present) - 1)[column]
    values, codes = np.unique(column, return_inverse=True)
    return (values.tolist() if values.dtype.kind in "iu" else list(values)), codes


class Nodes:
    """The ids that a model knows. In a bipartite graph, sources and items have separate ids."""

    def __init__(self, ids: list[str], is_item: Flags | None = None) -> None:
        self.ids = ids
        self.is_item = is_item
        if is_item is None:
            self._index = (dict(zip(ids, range(len(ids)), strict=True)),) * 2
        else:
            sources, items = ({ids[i]: i for i in np.flatnonzero(on).tolist()} for on in (~is_item, is_item))
            self._index = (sources, items)

    def __len__(self) -> int:
        return len(self.ids)

    def knows(self, text: str) -> bool:
        """Whether either side has a node with this id."""
        return any(text in index for index in self._index)

    def indices(self, texts: Iterable[Any], side: int) -> Ints:
        """Indices of ids that are already text, as sources (0) or destinations (1); -1 if unknown."""
        return np.fromiter(map(self._index[side].get, texts, repeat(-1)), np.int64)

    def lookup(self, src: Any, dst: Any) -> Ints:
        """Indices (pairs, 2) of two columns of ids. A scalar on either side is repeated.

        Unknown ids get indices from `len(self)` up, which hold for this call only.
        """
        unknown: dict[tuple[bool, str], int] = {}
        sources, targets = self._find(src, 0, unknown), self._find(dst, 1, unknown)
        count = len(sources)
        if len(targets) != count:
            if _is_scalar(src):
                count = len(targets)
            elif not _is_scalar(dst):
                raise InputError(
                    f"src has {count} ids and dst has {len(targets)}. Pass equal lengths, or one bare id."
                )
        ends = np.empty((count, 2), np.int64)
        ends[:, 0], ends[:, 1] = sources, targets
        return ends

    def _find(self, given: Any, side: int, unknown: dict[tuple[bool, str], int]) -> Ints | list[int]:
        name, index = ("src", "dst")[side], self._index[side]
        values, codes = as_column(given, name), None
        if isinstance(values, list) and len(values) > _SHORT and set(map(type, values)) == {int}:
            numbers = np.array(values)
            values = numbers if numbers.dtype.kind in "iu" else values
        if isinstance(values, np.ndarray) and len(values) <= _SHORT:
            values = list(values)
        elif not isinstance(values, list):
            values, codes = distinct(values)

        def find(at: int) -> int:
            text = id_text(values[at])
            if text is None:
                row = at if codes is None else int(np.argmax(codes == at))
                raise InputError(f"{name}[{row}] {why_not_id(values[at])}. Fix or drop that pair.")
            if text in index:
                return index[text]
            return unknown.setdefault(
                (side == 1 and self.is_item is not None, text), len(self) + len(unknown)
            )

        if codes is None and len(values) <= _SHORT:
            return [find(at) for at in range(len(values))]
        kinds = set(map(type, values))
        keys = values if kinds == {str} else map(str if kinds == {int} else id_text, values)
        found = self.indices(keys, side)
        missed = np.flatnonzero(found < 0)
        found[missed] = [find(at) for at in missed.tolist()]
        return found if codes is None else found[codes]


def _is_scalar(values: Any) -> bool:
    return (
        isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0 or not isinstance(values, Iterable)
    )
