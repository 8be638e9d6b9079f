"""Text with one row a line: comments, the separator, the header and rows of the wrong width."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import duckdb
import numpy as np

from dtrt.errors import Hint, InputError
from dtrt.tables import arrow
from dtrt.tables.formats import duck
from dtrt.tables.names import names_columns
from dtrt.tables.options import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from dtrt.tables.parsing.numbers import is_number
from dtrt.tables.table import BATCH_ROWS, NO_SPACES, SKIP_HINT, HeaderFinder, Rows, Table, count, quoted

_HEAD_ROWS = 200
_OVERFLOW = 2
# A # or % alone starts no comment: "#python" can be an id.
_COMMENT = re.compile(r"[#%]+(\s|$)|[#%]{2}|%(sym|asym|bip)\b|\s*$")
# DuckDB drops everything after a quote that never closes, so a last row proves that it reached the end.
_END = "\x04end\x04"


def open_delimited(
    name: str,
    blocks: Iterator[bytes],
    copy: Path,
    connection: duckdb.DuckDBPyConnection,
    options: ReadOptions,
    find_header: HeaderFinder,
    likely_separator: str | None,
) -> Table:
    lines = next(blocks).decode().split("\n")
    separator, top = options.separator, 0
    if re.fullmatch(r"sep=.", lines[0]):  # Excel's own hint.
        separator = separator or lines[0][-1]
        top = 1
    while top < len(lines) and _COMMENT.match(lines[top]):
        top += 1
    comments = [line for line in lines[:top] if line.strip()]
    sample = lines[top : top + _HEAD_ROWS]
    separator = separator or _find_separator(sample, copy, connection)
    unsplit = options.separator is None and separator == " "
    if unsplit and likely_separator and all(likely_separator in line for line in sample[:2] if line):
        separator = likely_separator
    elif unsplit and likely_separator == NO_SPACES:
        separator = ","
    dialect = _Dialect(separator, options.quoting)

    head = [row for row in islice(dialect.records(lines[top:]), _HEAD_ROWS) if "".join(row[2]).strip()]
    rows = [[cell.strip() for cell in cells] for _, _, cells in head]
    common = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    commented = next(dialect.records([comments[-1].lstrip("#% \t")]), (0, 0, []))[2] if comments else []
    notes = []
    header = 0 if options.header else None
    if options.header is None:
        header = find_header(name, rows)
    if header is not None and head:
        names = head[header][2]
        if header:
            notes.append(f"{name}: passed over {count(header, 'line')} above the header")
        rows = rows[header + 1 :]
        top += head[header][1]
    elif options.header is None and len(commented) == (common or len(commented)) and names_columns(commented):
        names = commented
    else:
        names = [""] * common
    if comments:
        notes.append(f"{name}: passed over {count(len(comments), 'comment line')} at the top")
    if not names:
        raise InputError(f"{name} has no rows. Check the step that wrote it.")
    if rows and "features" in names[-1].lower():  # JODIE has one name for all of its feature columns.
        width = Counter(map(len, rows)).most_common(1)[0][0]
        names += [f"{names[-1]}_{i + 2}" for i in range(width - len(names))]
    while (
        len(names) > 1
        and not names[-1].strip()
        and not any("".join(row[len(names) - 1 : len(names)]) for row in rows)
    ):
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(names):,} columns, over the limit of {MAX_COLUMNS:,}.")

    body = _Body(name, copy, connection, dialect, top, len(names))
    body.fill(chain(["\n".join(lines[top:]).encode()], blocks))
    overflow = len(names) + 64 if options.skip_bad_rows else _OVERFLOW
    return Table(name, names, lambda: body.scan(overflow), body.locate, separator, comments, notes)


def _find_separator(lines: list[str], scratch: Path, connection: duckdb.DuckDBPyConnection) -> str:
    """Ask DuckDB's sniffer. It does not try spaces, so they are the answer when it finds nothing."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", "\n".join(lines)).split("\n") if line.strip()]
    later = lines[len(lines) // 2 :]
    if not any(set(line) & set(",;|\t") for line in later):
        return " "
    # The sniffer trusts the first line, which may be a title.
    for start in range(min(len(lines), 20)):
        scratch.write_text("\n".join(lines[start:]) + "\n", encoding="utf-8", newline="")
        try:
            [(found,)] = connection.execute(
                "SELECT Delimiter FROM sniff_csv(?, quote = '', escape = '', comment = '', "
                "all_varchar = true, ignore_errors = true)",
                [str(scratch)],
            ).fetchall()
        except duckdb.Error:
            continue
        usual = 2 * sum(found in line for line in later) >= len(later)
        if usual and all(found in line for line in lines[start : start + 2]):
            return " " if found == "\t" and _mixes_spaces_and_tabs(lines, later) else str(found)
    return " "


def _mixes_spaces_and_tabs(lines: list[str], later: list[str]) -> bool:
    """Whether spaces separate cells too, and are not part of ids such as "New York"."""
    if all(" " in line.strip() and all(map(is_number, line.split())) for line in later):
        return True
    return len({len(line.split()) for line in lines}) == 1 and not all("\t" in line for line in lines)


class _Dialect:
    def __init__(self, separator: str, quoting: bool) -> None:
        self.separator = separator
        self.quote = '"' if quoting else ""

    def tidy(self, block: bytes) -> bytes:
        """In whitespace-separated text, leave one space between cells and none around them."""
        if self.separator != " ":
            return block
        parts = block.split(b'"') if self.quote else [block]
        for i in range(0, len(parts), 2):
            part = parts[i].replace(b"\t", b" ")
            while b"  " in part:
                part = part.replace(b"  ", b" ")
            parts[i] = part.replace(b"\n ", b"\n").replace(b" \n", b"\n")
        return b'"'.join(parts).strip(b" ")

    def records(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells, with no cells if its quotes are broken.

        DuckDB does not say where a row was, so this serves the first rows and the messages.
        """
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
        single = self.separator if len(self.separator) == 1 else "\x1f"
        reader = csv.reader(
            (
                self.tidy(line.rstrip("\n").encode()).decode().replace(self.separator, single) + "\n"
                for line in lines
            ),
            delimiter=single,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        done = 0
        try:
            for cells in reader:
                if cells:
                    yield done + 1, reader.line_num, cells
                done = reader.line_num
        except csv.Error:
            yield done + 1, done + 1, []


class _Body:
    """The rows below the header, in a scratch file."""

    def __init__(
        self,
        name: str,
        path: Path,
        connection: duckdb.DuckDBPyConnection,
        dialect: _Dialect,
        top: int,
        width: int,
    ) -> None:
        self.name, self.path, self.connection, self.dialect = name, path, connection, dialect
        self.top, self.width = top, width
        self.row_bytes = 1  # In the block with the longest rows.

    def fill(self, blocks: Iterable[bytes]) -> None:
        with self.path.open("wb") as out:
            for block in map(self.dialect.tidy, blocks):
                out.write(block)
                self.row_bytes = max(self.row_bytes, len(block) // (block.count(b"\n") + 1))
            out.write(f"\n{_END}\n".encode())

    def scan(self, overflow: int) -> Iterator[Rows]:
        """Read with `overflow` more columns, so that a row of the wrong width arrives in its place."""
        names = [f"c{i}" for i in range(self.width + overflow)]
        batch_rows = min(BATCH_ROWS, 1 + (16 << 20) // self.row_bytes)
        # DuckDB keeps what it has read until it reaches its limit. It works on 2,048 rows at a time.
        limit = (48 << 20) + 2048 * (4 * self.row_bytes + 128 * len(names))
        self.connection.execute(f"SET memory_limit = '{limit} bytes'")
        sql = (
            f"SELECT {', '.join(names[: self.width])}, concat({', '.join(names[self.width :])}) "
            "FROM read_csv($1, columns = $2, delim = $3, quote = $4, escape = $4, comment = '', "
            "nullstr = $5, allow_quoted_nulls = false, auto_detect = false, header = false, "
            "new_line = '\\n', null_padding = true, strict_mode = true, parallel = false, "
            "hive_partitioning = false, "
            f"max_line_size = {MAX_LINE_BYTES}, buffer_size = {2 * MAX_LINE_BYTES})"
        )
        values = [
            str(self.path),
            dict.fromkeys(names, "VARCHAR"),
            self.dialect.separator,
            self.dialect.quote,
            "\n",
        ]
        start, ended = 0, False
        try:
            for batch in duck.stream(self.connection, sql, values, batch_rows):
                ended = len(batch) > 0 and batch.column(0)[-1].as_py() == _END
                *columns, extra = batch.slice(0, len(batch) - ended).columns
                yield self._checked(Rows.of(columns, start, len(extra)), extra)
                start += len(extra)
        except duck.FAILURES as error:
            raise self._diagnose(len(names), duck.first_line(error)) from None
        if not ended:
            raise self._diagnose(len(names), "a quote is never closed")

    def _checked(self, rows: Rows, extra: arrow.Column) -> Rows:
        def cells(at: int) -> list[str]:
            return [cell for column in rows.columns if (cell := column[at].as_py()) is not None]

        def shown(at: int) -> str:
            return quoted(self.dialect.separator.join(cells(at)))

        rows.reject(
            ~arrow.is_blank(extra),
            lambda at: (
                f"there are more than {self.width} cells: {quoted(extra[at].as_py())} follows {shown(at)}"
            ),
        )
        if rows.columns[-1].null_count:
            blank = np.logical_and.reduce([arrow.is_blank(column) for column in rows.columns])
            rows.reject(
                arrow.is_null(rows.columns[-1]) & ~blank,
                lambda at: f"{shown(at)} has {count(len(cells(at)), 'cell')} where {self.width} are expected",
            )
        return rows

    def locate(self, row: int) -> str:
        with self.path.open(encoding="utf-8") as file:
            first, _, _ = next(islice(self.dialect.records(file), row, None), (row + 1, 0, []))
        return f"line {self.top + first}"

    def _diagnose(self, most: int, cause: str) -> InputError:
        """Find what DuckDB gave up on. Rows cannot be told apart past it, so it cannot be skipped."""
        with self.path.open(encoding="utf-8") as file:
            for first, _, cells in self.dialect.records(file, strict=True):
                hints = []
                if not cells:
                    fault = "a quote is not closed where its cell ends. Fix the row"
                    hints = [Hint(", or pass {}", "quoting", False)]
                elif len(cells) > most:
                    fault = f"there are {len(cells)} cells where {self.width} are expected. Fix the row"
                    hints = [SKIP_HINT] if most == self.width + _OVERFLOW else []
                elif sum(len(cell.encode()) + 1 for cell in cells) > MAX_LINE_BYTES:
                    fault = f"the row is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                else:
                    continue
                return InputError(f"{self.name}, line {self.top + first}: {fault}", *hints, ".")
        return InputError(
            f"{self.name} cannot be read as a table ({cause}). Check its quotes",
            Hint(" and {}", "separator"),
            ".",
        )
