"""Moves between Arrow, NumPy and Python.

`pa.array`, `pa.scalar`, `to_numpy` and any kernel given a Python value all import pandas if it is
installed, which doubles the start-up of a command. These work on buffers instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dtrt.arrays import Flags, Ints

type Column = Any  # An Arrow array, in one piece or chunked.


def pieces(column: Column) -> list[Column]:
    return list(column.chunks) if isinstance(column, pa.ChunkedArray) else [column]


def to_numpy(column: Column, dtype: Any) -> NDArray[Any]:
    """A writable copy of a column of numbers or booleans, with zero for null."""
    kind = np.dtype(np.uint8 if dtype is bool else dtype)
    parts = [
        np.frombuffer(piece.buffers()[1], kind, len(piece), piece.offset * kind.itemsize)
        for piece in pieces(pc.cast(column, pa.from_numpy_dtype(kind), safe=False))
        if len(piece)
    ]
    values: NDArray[Any] = np.concatenate([np.empty(0, kind), *parts], dtype=dtype, casting="unsafe")
    if column.null_count:
        values[is_null(column)] = 0
    return values


def from_numpy(values: NDArray[Any], valid: Flags | None = None) -> Column:
    def bits(flags: Flags) -> Any:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = bits(values) if values.dtype == bool else pa.py_buffer(native)
    validity = None if valid is None else bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(native.dtype), len(values), [validity, data])


def strings(texts: Sequence[str]) -> Column:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def literal(text: str) -> Any:
    return strings([text])[0]


def is_null(column: Column) -> Flags:
    return to_numpy(column.is_null(), bool)


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type))


def is_blank(column: Column) -> Flags:
    """Which cells are null, NaN or only spaces."""
    if is_text(column):
        blank = to_numpy(pc.utf8_is_space(column), bool)
        blank[to_numpy(pc.binary_length(column), np.int32) == 0] = True
        return blank
    return to_numpy(column.is_null(nan_is_null=True), bool)


def matches(column: Column, pattern: str) -> Flags:
    return to_numpy(pc.match_substring_regex(column, pattern), bool)


def keep(column: Column, rows: Flags) -> Column:
    return column if rows.all() else column.filter(from_numpy(rows))


def plain(column: Column) -> Column:
    """The same values, with dictionaries decoded and one type for every kind of text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        values = pa.string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return plain(column.cast(pa.dictionary(kind.index_type, values)).cast(values))
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    return column


def as_text(column: Column) -> Column:
    """Any column as text, with "" for null."""
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, structs and raw bytes.
        return strings(["" if value is None else str(value) for value in column.to_pylist()])
    return pc.coalesce(text, literal("")) if text.null_count else text


def try_cast(column: Column, kind: Any) -> Column | None:
    """The column as another type, if every cell converts."""
    try:
        column[:64].cast(kind)  # A cast that fails still visits every cell, slowly.
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def distinct(column: Column) -> tuple[list[Any], Ints]:
    """The different values of a column, and each row's index among them."""
    column = plain(column)
    if not len(column):
        return [], np.empty(0, np.int32)
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return column.to_pylist(), np.arange(len(column))
    encoded = pieces(pc.dictionary_encode(column, null_encoding="encode"))
    values = encoded[-1].dictionary
    codes = to_numpy(pa.chunked_array([piece.indices for piece in encoded]), np.int32)
    if pa.types.is_float32(values.type):  # As Python floats they would look more exact than they are.
        return list(np.where(is_null(values), np.float32("nan"), to_numpy(values, np.float32))), codes
    return values.to_pylist(), codes


def text_bytes(piece: Column) -> bytes:
    """The cells of an unchunked text column, end to end."""
    if not len(piece):
        return b""
    _, offsets, data = piece.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[piece.offset, piece.offset + len(piece)]]
    return bytes(data[start:stop]) if stop > start else b""
