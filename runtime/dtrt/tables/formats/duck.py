"""DuckDB, kept off the network. It only ever opens scratch files that this package names."""

from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from dtrt.tables.table import BATCH_ROWS


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


# An error part-way through a stream comes back through Arrow.
FAILURES = (duckdb.Error, pa.ArrowException, OSError)


def stream(
    connection: duckdb.DuckDBPyConnection, sql: str, values: list[Any], rows: int = BATCH_ROWS
) -> Iterator[Any]:
    """The record batches of a query: at least one, so that its columns are known."""
    with connection.cursor() as cursor:
        reader = cursor.sql(sql, params=values).to_arrow_reader(rows)
        batch = None
        for batch in reader:
            yield batch
        if batch is None:
            yield pa.record_batch([pa.nulls(0, field.type) for field in reader.schema], schema=reader.schema)


def first_line(error: Exception) -> str:
    return str(error).splitlines()[0][:200]
