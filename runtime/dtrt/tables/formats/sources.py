"""Open any source as a Table."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from dtrt.errors import InputError
from dtrt.tables import arrow
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.table import BATCH_ROWS, HeaderFinder, Table, numbered


@contextmanager
def open_table(
    source: Source, options: ReadOptions, find_header: HeaderFinder, likely_separator: str | None = None
) -> Iterator[Table]:
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            from dtrt.tables.formats.files import open_file

            table = open_file(os.fspath(source), options, find_header, likely_separator, stack)
        else:
            table = _open_frame(source)
        table.skip_bad_rows = options.skip_bad_rows
        yield table


def _open_frame(frame: Any) -> Table:
    if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
        if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index()
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        names = ["" if unnamed else str(name) for name in frame.columns]
        data = pa.table([_pandas_column(column) for _, column in frame.items()], names=names)
    else:
        try:
            data = pa.table(
                frame.collect() if hasattr(frame, "collect_schema") and hasattr(frame, "collect") else frame
            )
        except (TypeError, ValueError, pa.ArrowException):
            raise InputError(
                f"A {type(frame).__name__} cannot be read as a table. "
                "Pass a path, or a pandas, Polars or Arrow table."
            ) from None
    empty = pa.record_batch([pa.nulls(0, field.type) for field in data.schema], names=data.column_names)
    batches = data.to_batches(BATCH_ROWS) or [empty]
    return Table("the table", data.column_names, lambda: numbered(batches), lambda row: f"row {row} (from 0)")


def _pandas_column(column: Any) -> arrow.Column:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed types, or integers past 64 bits.
        cells = [
            int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
            for cell in column
        ]
        return pa.array([str(cell) for cell in cells], mask=column.isna().to_numpy())
