"""Write results as CSV, Parquet or JSON lines."""

import gzip
import io
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrt.arrays import Flags, Floats
from dtrt.errors import InputError
from dtrt.storage.syncing import sync_file, sync_folder
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.formats import duck
from dtrt.tables.options import OTHER_OUT, OUTPUT_FORMATS
from dtrt.tables.parsing.numbers import SIGNED
from dtrt.tables.readers.pairs import PairChunk
from dtrt.tables.table import count, quoted
from dtrt.terminal import harmless

PARTIAL = ".dtrt-{}.partial"
_SUFFIXES = {
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_FORMULA = r"(?s)^\s*([=+-].|@.*[(|!=+*&])"
# Numbers, telephone numbers and runs of signs.
_HARMLESS = rf"^\s*({SIGNED}|\+[\d ().\-/]{{7,}}|[+=-]+)\s*$"


class Writer:
    """Writes batches of rows under one header. `notes` is complete when the file is closed."""

    def __init__(self, file: IO[bytes], out: Path | None, form: str, escape: bool, stack: ExitStack) -> None:
        self.notes: list[str] = []
        self._file, self._out, self._form, self._escape, self._stack = file, out, form, escape, stack
        self._names: list[str] | None = None
        self._sink: Any = None
        self._escaped = 0

    def protect(self, source: os.stat_result | None) -> None:
        """Refuse to replace a file that is being read."""
        if source and self._out and self._out.is_file() and os.path.samestat(source, self._out.stat()):
            raise InputError(f"{self._out} is the input file.", OTHER_OUT)

    def write(self, chunk: PairChunk, scores: Floats, cold: Flags, percentiles: Floats | None = None) -> None:
        """Write a chunk's rows, with the scores (good,) and cold flags (good, 2) of its good ones."""
        if self._names is None:
            self.protect(chunk.stat)

        def spread(values: Any) -> Any:
            """One value for every row, with zeros in the bad ones."""
            if len(values) == len(chunk.good):
                return values
            every = np.zeros((len(chunk.good), *values.shape[1:]), values.dtype)
            every[chunk.good] = values
            return every

        added = {
            "score": arrow.from_numpy(spread(scores), chunk.good),
            "cold": cold_words(spread(cold)),
        }
        if percentiles is not None:
            added["percentile"] = arrow.from_numpy(spread(percentiles), chunk.good)
        self.write_columns([*chunk.names, *added], [*chunk.columns, *added.values()], len(added))

    def write_columns(self, names: list[str], columns: list[Column], added: int) -> None:
        """The last `added` columns are ours, and keep their names."""
        if self._names is None:
            self._names = self._unique(names, added)
            if self._form in ("csv", "tsv"):
                self._write_text([arrow.strings([name]) for name in self._names])
        if self._form == "parquet":
            self._write_parquet(pa.table(columns, names=self._names))
        elif self._form == "jsonl":
            self._write_json(pa.table(columns, names=self._names))
        else:
            self._write_text(columns)

    def _unique(self, names: list[str], added: int) -> list[str]:
        """Rename input columns that clash, so that the added columns always have their own names."""
        unique = list(names)
        taken = set[str]()
        for i in sorted(range(len(names)), key=lambda i: i < len(names) - added):
            if not names[i] and self._form in ("parquet", "jsonl"):
                unique[i] = f"column_{i + 1}"
            while unique[i] and unique[i].strip().lower() in taken:
                unique[i] += "_input"
            if names[i] and unique[i] != names[i]:
                self.notes.append(f"The input's column {quoted(names[i])} is written as {quoted(unique[i])}.")
            taken.add(unique[i].strip().lower())
        return unique

    def _write_text(self, columns: list[Column]) -> None:
        separator = "\t" if self._form == "tsv" else ","
        cells = [self._text_cells(column, separator) for column in columns]
        self._write_lines(pc.binary_join_element_wise(*cells, arrow.literal(separator)))

    def _text_cells(self, column: Column, separator: str) -> Column:
        cells = arrow.as_text(column)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return cells
        data = arrow.text_bytes(cells)
        if self._escape and any(char in data for char in b"=+-@"):
            first = pc.utf8_slice_codeunits(pc.ascii_ltrim_whitespace(cells), 0, 1)
            risky = arrow.to_numpy(pc.is_in(first, value_set=arrow.strings("=+-@")), bool)
            suspects = arrow.keep(cells, risky)
            risky[risky.copy()] = arrow.matches(suspects, _FORMULA) & ~arrow.matches(suspects, _HARMLESS)
            self._escaped += int(risky.sum())
            cells = _wrapped(cells, risky, "'", "")
        if any(char in data for char in f'"\r\n{separator}'.encode()):
            special = arrow.matches(cells, f'["\r\n{separator}]')
            cells = _wrapped(pc.replace_substring(cells, '"', '""'), special, '"', '"')
        return cells

    def _write_lines(self, lines: Column) -> None:
        text = arrow.text_bytes(pc.binary_join_element_wise(lines, arrow.literal(""), arrow.literal("\n")))
        self._file.write(harmless(text.decode()).encode() if self._file.isatty() else text)

    def _write_parquet(self, table: Any) -> None:
        if self._sink is None:
            import pyarrow.parquet

            self._sink = self._stack.enter_context(pyarrow.parquet.ParquetWriter(self._file, table.schema))
        self._sink.write_table(table)

    def _write_json(self, table: Any) -> None:
        if self._sink is None:
            self._sink = self._stack.enter_context(duck.connect())
            self._sink.execute("SET TimeZone = 'UTC'")
        for i, column in enumerate(table.columns):
            if pa.types.is_floating(column.type):  # JSON has no NaN or infinity.
                values = arrow.to_numpy(column, np.float64)
                finite = arrow.from_numpy(values, np.isfinite(values) & ~arrow.is_null(column))
                table = table.set_column(i, table.column_names[i], finite)
        self._sink.register("results", table.__arrow_c_stream__())
        sql = "SELECT to_json(struct_pack(*COLUMNS(*)))::VARCHAR FROM results"
        for lines in self._sink.sql(sql).to_arrow_table().column(0).chunks:
            self._write_lines(lines)

    def _finish(self) -> None:
        if self._escaped:
            self.notes.append(
                f"Put a ' before {count(self._escaped, 'cell')} that a spreadsheet would run as a formula. "
                "Pass --no-escape, or write Parquet or JSON lines, to get them exactly."
            )


def cold_words(cold: Flags) -> Column:
    return arrow.strings(["", "src", "dst", "both"]).take(arrow.from_numpy(cold[:, 0] + 2 * cold[:, 1]))


def _wrapped(cells: Column, rows: Flags, before: str, after: str) -> Column:
    if not rows.any():
        return cells
    wrapped = pc.binary_join_element_wise(
        arrow.literal(before), cells, arrow.literal(after), arrow.literal("")
    )
    return pc.if_else(arrow.from_numpy(rows), wrapped, cells)


@contextmanager
def write_scores(out: Path | None, *, format: str | None = None, escape: bool = True) -> Iterator[Writer]:
    """Write to `out`, which appears only on success, or to standard output. The suffix gives the format."""
    out = None if out is None or str(out) == "-" else Path(out)
    name = out.name.lower() if out else ""
    form = format or _SUFFIXES.get(Path(name.removesuffix(".gz")).suffix, "csv")
    if form not in OUTPUT_FORMATS:
        raise InputError(f"The output format cannot be {form!r}. Choose from: {' '.join(OUTPUT_FORMATS)}")
    with ExitStack() as stack:
        file: Any = stack.enter_context(_opened(out) if out else _standard_output())
        if form == "parquet" and file.isatty():
            raise InputError("Parquet cannot be shown on a terminal. Write it to a file.")
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))
        writer = Writer(file, out, form, escape, stack)
        yield writer
        writer._finish()


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        yield sys.stdout.buffer
    else:  # A notebook, or a redirection to text.
        yield (held := io.BytesIO())
        sys.stdout.write(held.getvalue().decode())
    sys.stdout.flush()


@contextmanager
def _opened(out: Path) -> Iterator[IO[bytes]]:
    # A rename would replace a device, or the file that standard output is redirected to.
    in_place = (out.exists() and not out.is_file()) or re.fullmatch(
        r"/dev(/fd)?|/proc/.*", str(out.parent.resolve())
    )
    target = out if in_place else out.resolve()
    partial = target if in_place else target.with_name(PARTIAL.format(secrets.token_hex(6)))
    try:
        with partial.open("ab" if in_place else "xb") as file:
            if not in_place and target.exists():
                shutil.copymode(target, partial)
            yield file
            if not in_place:
                sync_file(file)
        if not in_place:
            partial.replace(target)
            sync_folder(target.parent)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.filename not in (None, str(partial)):
            raise
        raise InputError(f"{out} cannot be written: {error.strerror or error}.", OTHER_OUT) from None
    finally:
        if not in_place and partial.exists():
            partial.unlink()
