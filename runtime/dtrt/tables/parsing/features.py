"""Parse feature columns: numbers, lists of numbers, categories and lists of tags."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrt.arrays import Flags, Floats
from dtrt.errors import Hint, InputError
from dtrt.schema import Encoder
from dtrt.schema.columns import Feature, Labels, Numbers, check_width
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.names import key
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.parsing.numbers import GROUPED, LIST, WITH_UNIT, whole_cell
from dtrt.tables.table import Rows, Table, quoted

_NUMBER = {mark: whole_cell(pattern) for mark, pattern in GROUPED.items()}
_LABELS_HINT = Hint(" (if the column holds labels, name it in {})", "categories")
_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none|\\n|-|\?|\.|[+-]?inf(inity)?|\[\s*\])$"


def parse_features(
    table: Table,
    rows: Rows,
    columns: dict[int, Column],
    options: ReadOptions,
    encoders: Sequence[Encoder] = (),
) -> list[Feature]:
    """Read columns as the kinds that their encoders were fitted on, or else as what they seem to be."""
    kinds: list[str | None] = ["labels" if is_category(table, i, options) else None for i in columns]
    if len(encoders) == len(kinds):
        kinds = ["numbers" if encoder.kind == "numbers" else "labels" for encoder in encoders]
    return [
        parse_feature(table, rows, i, cells, options.decimal, kind)
        for (i, cells), kind in zip(columns.items(), kinds, strict=True)
    ]


def parse_feature(
    table: Table, rows: Rows, column: int, cells: Column, decimal: str | None, kind: str | None
) -> Feature:
    """Read a column as `kind` ("numbers" or "labels"), or as what most of its cells are."""
    name = feature_name(table, column)
    label = table.label(column)
    if kind != "labels":
        # Where commas may be decimal, "1.234" may be a whole number.
        doubt = arrow.is_text(cells) and (decimal == "," or (decimal is None and table.separator == ";"))
        if not doubt and (numbers := arrow.try_cast(cells, pa.float64())) is not None:
            return Numbers(name, _floats(numbers)[:, None])
        if pa.types.is_integer(cells.type):  # Too long to be exact as floats, which is no loss here.
            return Numbers(name, _floats(cells)[:, None])
    text = pc.utf8_trim_whitespace(_as_text(cells))
    if kind != "labels":
        present = ~arrow.matches(text, _MISSING)
        mark = decimal or _decimal_mark(table, rows, label, text)
        single = arrow.matches(text, _NUMBER[mark])
        listed = single if (single | ~present).all() else arrow.matches(text, whole_cell(LIST))
        if kind == "numbers" or 2 * (single | listed).sum() > present.sum():
            is_list = (listed & ~single).sum() > single.sum()
            good = present & (listed if is_list else single)
            rows.reject(
                present & ~good,
                lambda at: (
                    f"{quoted(text[at])} in {label} is not a {'list of numbers' if is_list else 'number'}"
                ),
                _LABELS_HINT,
            )
            if is_list:
                return Numbers(name, _lists(table, rows, label, text, good))
            digits = pc.replace_substring_regex(arrow.keep(text, good), rf"[^\deE+\-{mark}]", "")
            values = np.full((len(text), 1), np.nan)
            values[good, 0] = _floats(pc.replace_substring(digits, ",", "."))
            return Numbers(name, values)
        if 2 * (with_unit := arrow.matches(text, whole_cell(WITH_UNIT))).sum() > present.sum():
            at = int(np.argmax(with_unit))
            raise InputError(
                f"{table.place(int(rows.numbers[at]))}: {quoted(text[at])} in {label} is a number with "
                "a unit. Remove the units",
                Hint(", or name the column in {}", "categories"),
                ".",
            )
    labels, codes = arrow.distinct(text)
    return Labels(name, [*(unicodedata.normalize("NFKC", cell).casefold() for cell in labels), ""], codes)


def feature_name(table: Table, column: int) -> str:
    return table.names[column].strip() or str(column + 1)


def category_keys(options: ReadOptions) -> set[str]:
    wanted = options.categories or ()
    return {key(str(name)) for name in (wanted.split(",") if isinstance(wanted, str) else wanted)}


def is_category(table: Table, column: int, options: ReadOptions) -> bool:
    return key(feature_name(table, column)) in category_keys(options)


def load_matrix(source: Source) -> Floats:
    """An array of numbers or a .npy file, as (rows, size)."""
    path = "The array" if isinstance(source, np.ndarray) else source
    try:
        matrix = (
            source if isinstance(source, np.ndarray) else np.load(source, mmap_mode="r", allow_pickle=False)
        )
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is not a plain .npy array"
        raise InputError(f"{path} cannot be read: {cause}.") from None
    if not isinstance(matrix, np.ndarray) or matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2):
        raise InputError(f"{path} should hold numbers, with one row for each edge or node.")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    check_width(matrix.shape[1], str(path))
    return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)


def _floats(cells: Column) -> Floats:
    values = arrow.to_numpy(cells, np.float64)
    values[arrow.is_null(cells)] = np.nan
    return values


def _as_text(cells: Column) -> Column:
    kind = cells.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = arrow.try_cast(cells, pa.list_(pa.string()))
        if items is not None and not pc.list_flatten(items).null_count:
            joined = pc.binary_join(items, arrow.literal(","))
            cells = pc.binary_join_element_wise(
                arrow.literal("["), joined, arrow.literal("]"), arrow.literal("")
            )
    return arrow.as_text(cells)


def _decimal_mark(table: Table, rows: Rows, label: str, text: Column) -> str:
    """The mark under which more cells are numbers, unless the other reading is just as likely."""
    point, comma = (arrow.matches(text, _NUMBER[mark]) for mark in ".,")
    semicolons = table.separator == ";"
    # "1,234" could be whole and "3,4" a list. Between semicolons, it is "1.234" that could be whole.
    doubtful = comma & arrow.matches(text, r"\." if semicolons else ",")
    if point.sum() > comma.sum() or not doubtful.any():
        return "," if semicolons and comma.sum() >= point.sum() else "."
    if semicolons and comma.sum() > point.sum():
        return ","
    if 2 * comma.sum() <= (~arrow.matches(text, _MISSING)).sum():
        return "."
    at = int(np.argmax(doubtful))
    raise InputError(
        f"{table.place(int(rows.numbers[at]))}: {quoted(text[at])} in {label} can be read in two ways. "
        "Write plain numbers",
        Hint(", or pass {}", "decimal", ","),
        Hint(" or {} to say which is the decimal mark", "decimal", "."),
        ".",
    )


def _lists(table: Table, rows: Rows, label: str, text: Column, good: Flags) -> Floats:
    """Cells that each hold the same number of numbers, as (rows, size)."""
    parts, counts = [], []
    for piece in arrow.pieces(arrow.keep(text, good)):
        for separator in ",;|":
            if separator.encode() in arrow.text_bytes(piece):
                piece = pc.replace_substring(piece, separator, " ")
        items = pc.ascii_split_whitespace(pc.ascii_trim(piece, "[](){} \t\n"))
        counts.append(arrow.to_numpy(pc.list_value_length(items), np.int64))
        flat = pc.list_flatten(items)
        numbers = arrow.try_cast(flat, pa.float64())
        parts.append(
            _floats(pc.replace_substring_regex(flat, "(?i)null|none", "nan") if numbers is None else numbers)
        )
    lengths = np.zeros(len(text), np.int64)
    lengths[good] = np.concatenate(counts)
    size = int(np.bincount(lengths[good]).argmax())
    check_width(size, f"{table.name}: {label}")
    rows.reject(
        good & (lengths != size),
        lambda at: f"{label} has {lengths[at]} numbers where most rows have {size}",
        Hint(" (if they are tags, name the column in {})", "categories"),
    )
    values = np.full((len(text), size), np.nan)
    places = np.flatnonzero(good)
    for sizes in counts:
        fits = sizes == size
        here, places = np.split(places, [len(sizes)])
        values[here[fits]] = parts.pop(0)[np.repeat(fits, sizes)].reshape(-1, size)
    return values
