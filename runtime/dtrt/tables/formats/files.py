"""Open a path or standard input as a Table.

DuckDB reads a scratch copy: plain UTF-8 under a fixed name. So a user's file name never reaches it
as a pattern or a URL, and pipes, gzip, encodings and line ends are dealt with once.
"""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from duckdb import DuckDBPyConnection

from dtrt.errors import Hint, InputError
from dtrt.tables import arrow
from dtrt.tables.formats import duck
from dtrt.tables.formats.delimited import open_delimited
from dtrt.tables.formats.packing import check_unpacked, gunzipped
from dtrt.tables.options import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from dtrt.tables.table import HeaderFinder, Rows, Table, numbered, quoted

_BLOCK = 1 << 20
_JSON_NAME = r"(?i)\.(json|jsonl|ndjson)(\.gz)?$"
_CELL_BYTES = 4
_OTHER_FORMATS = {b"PK\3\4": "a zip archive or a workbook", b"\xfd7zXZ": "xz", b"(\xb5/\xfd": "zstd"}


def open_file(
    path: str, options: ReadOptions, find_header: HeaderFinder, likely_separator: str | None, stack: ExitStack
) -> Table:
    name = "standard input" if path == "-" else path if path.isprintable() else quoted(path)
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dtrt-"))) / "rows"
    connection = stack.enter_context(duck.connect())
    try:
        raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        stat = os.fstat(raw.fileno()) if isinstance(raw, io.BufferedReader) else None
        if not hasattr(raw, "peek"):
            raw = io.BufferedReader(raw)
            stack.callback(raw.detach)
        if raw.peek(2).startswith(b"\x1f\x8b"):
            raw = stack.enter_context(gunzipped(name, raw))
        start = raw.peek(8)
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise InputError(f"{name} is {kind}, which is not read. Unpack it, or save it as CSV.")
        if options.input_format == "parquet" or (
            options.input_format is None and start.startswith(b"PAR1\x15")
        ):
            with copy.open("wb") as out:
                shutil.copyfileobj(raw, out)
            table = _open_parquet(name, copy, connection)
        else:
            text = io.TextIOWrapper(raw, options.encoding or "utf-8", errors="surrogateescape")
            stack.callback(text.detach)  # Standard input stays open.
            first = text.read(_BLOCK).removeprefix("\ufeff")
            if not first.strip():
                raise InputError(f"{name} is empty. Check the step that wrote it.")
            looks_json = re.match(r'\s*(\{\s*"|\[\s*[{\]])', first) or re.search(_JSON_NAME, path)
            if options.input_format == "json" or (options.input_format is None and looks_json):
                table = _open_json(name, _blocks(name, first, text, whole_lines=False), copy, connection)
            else:
                blocks = _blocks(name, first, text, whole_lines=True)
                table = open_delimited(name, blocks, copy, connection, options, find_header, likely_separator)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file ({error}). Fetch it again.") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {options.encoding} text.", Hint(" Pass another {}.", "encoding")
        ) from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
    table.stat = stat
    return table


def _blocks(name: str, block: str, text: TextIO, *, whole_lines: bool) -> Iterator[bytes]:
    """The text as UTF-8 with LF line ends."""
    line = 1
    while block:
        rest = text.readline(MAX_LINE_BYTES) if whole_lines else ""
        try:
            data = (block + rest).encode()
        except UnicodeEncodeError as error:
            line += error.object.count("\n", 0, error.start)
            byte = ord(error.object[error.start]) & 255
            raise InputError(
                f"{name}, line {line}: byte 0x{byte:x} is not {text.encoding} text.",
                Hint(" Pass the file's {}, such as cp1252 or utf-16.", "encoding"),
            ) from None
        if len(rest) == MAX_LINE_BYTES:
            line += block.count("\n")
            raise InputError(f"{name}, line {line} is longer than the limit of {MAX_LINE_BYTES:,} bytes.")
        yield data
        line += data.count(b"\n")
        block = text.read(_BLOCK)


def _open_json(name: str, blocks: Iterator[bytes], copy: Path, connection: DuckDBPyConnection) -> Table:
    first = next(blocks)
    with copy.open("wb") as out:
        out.writelines(chain([first], blocks))
    start = first.lstrip()
    lines = not start.startswith(b"[") and not re.match(rb"\{\s*\n", start)
    layout = "newline_delimited" if lines else "array" if start.startswith(b"[") else "unstructured"
    # In JSON lines, a broken record becomes NULL and keeps its place.
    records = f"read_json_objects(?, format = '{layout}', ignore_errors = {lines})"
    with _reading(name, "JSON", copy):
        shapes = connection.execute(
            f"SELECT keys FROM (SELECT json_keys(json) keys, row_number() OVER () n FROM {records}) "
            f"GROUP BY keys ORDER BY min(n) LIMIT {10 * MAX_COLUMNS}",
            [str(copy)],
        ).fetchall()
    names = list(dict.fromkeys(key for (keys,) in shapes for key in keys or ()))
    if not names:
        raise InputError(f"{name} has no JSON records. It should be a list of objects, or one on each line.")
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(names):,} keys, over the limit of {MAX_COLUMNS:,}.")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in names]
    cells = ", ".join(f"cells[{i + 1}]" for i in range(len(names)))
    sql = (
        f"SELECT coalesce(json[1] != '{{', true), {cells} "
        f"FROM (SELECT json::VARCHAR json, json_extract_string(json, ?) cells FROM {records})"
    )

    def scan() -> Iterator[Rows]:
        with _reading(name, "JSON", copy):
            for rows in numbered(duck.stream(connection, sql, [pointers, str(copy)])):
                rows.reject(arrow.to_numpy(rows.columns.pop(0), bool), lambda _: "this is not a JSON record")
                yield rows

    def locate(row: int) -> str:
        if not lines:
            return f"record {row + 1}"
        with copy.open("rb") as file:
            return f"line {next(islice((n for n, line in enumerate(file, 1) if line.strip()), row, None))}"

    return Table(name, names, scan, locate)


def _open_parquet(name: str, copy: Path, connection: DuckDBPyConnection) -> Table:
    sql = "FROM read_parquet(?, hive_partitioning = false)"
    with _reading(name, "Parquet", copy):
        columns = connection.execute(f"DESCRIBE {sql}", [str(copy)]).fetchall()
        # The file's own sizes leave out the copies that a dictionary or a run of equal values stands for.
        texts = [
            f"sum(strlen(#{at}))" for at, column in enumerate(columns, start=1) if column[1] == "VARCHAR"
        ]
        size = 0
        for measures in filter(None, ([f"count(*) * {_CELL_BYTES * len(columns)}"], texts)):
            (sizes,) = connection.execute(f"SELECT {', '.join(measures)} {sql}", [str(copy)]).fetchall()
            size += sum(filter(None, sizes))
            check_unpacked(name, size, copy.stat().st_size)
    names = [column[0] for column in columns]

    def scan() -> Iterator[Rows]:
        with _reading(name, "Parquet", copy):
            yield from numbered(duck.stream(connection, sql, [str(copy)]))

    return Table(name, names, scan)


@contextmanager
def _reading(name: str, kind: str, copy: Path) -> Iterator[None]:
    try:
        yield
    except duck.FAILURES as error:
        cause = duck.first_line(error).replace(str(copy), name).rstrip(". ")
        raise InputError(
            f"{name} is not valid {kind} ({cause}). Fix it", Hint(", or pass {}", "input_format"), "."
        ) from None
