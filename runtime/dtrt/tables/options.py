"""What a user can tell the reader, and the limits of what it reads."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from dtrt.errors import Hint, InputError
from dtrt.schema.clock import UNITS

type Source = Any  # A path, "-" for standard input, or a pandas, Polars or Arrow table.

MAX_LINE_BYTES = 2_000_000
MAX_COLUMNS = 10_000
MAX_ID_LENGTH = 4096

OTHER_OUT = Hint(" Pass another {}.", "out")
DAY_ORDERS = ("day-first", "month-first", "year-first")
OUTPUT_FORMATS = ("csv", "tsv", "parquet", "jsonl")
CHOICES = {
    "time_unit": (*UNITS, "steps"),
    "input_format": ("csv", "json", "parquet"),
    "decimal": (".", ","),
    "node_side": ("src", "dst"),
}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left out is worked out from the file. A column is a name, or a position from 1."""

    src: str | int | None = None
    dst: str | int | None = None
    time: str | int | None = None
    time_unit: str | None = None
    time_format: str | None = None
    bipartite: bool | None = None
    undirected: bool = False
    edge_features: str | os.PathLike[str] | Sequence[str | int] | None = None
    node_features: Source = None  # One source, or a list of them.
    node_id: str | int | None = None
    node_columns: str | Sequence[str | int] | None = None
    node_side: str | None = None
    categories: str | Sequence[str] | None = None
    skip_bad_rows: bool = False
    input_format: str | None = None
    separator: str | None = None
    header: bool | None = None
    quoting: bool = True
    decimal: str | None = None
    encoding: str | None = None

    @classmethod
    def taken_from(cls, keywords: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The reading options among some keywords, and the other keywords."""
        rest = dict(keywords)
        return cls(**{field.name: rest.pop(field.name) for field in fields(cls) if field.name in rest}), rest

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                choices = " ".join(allowed)
                raise InputError(Hint("{}", name), f" cannot be {value!r}. Choose from: {choices}")
        if self.time_format not in (None, *DAY_ORDERS) and "%" not in str(self.time_format):
            raise InputError(
                Hint("{}", "time_format"),
                f" cannot be {self.time_format!r}. "
                f"Pass {', '.join(DAY_ORDERS)} or a pattern such as '%d/%m/%Y %H:%M'.",
            )
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not 1 <= len(separator.encode()) <= 4 or set(separator) & set('"\r\n'):
                raise InputError(
                    Hint("{}", "separator"), f" cannot be {self.separator!r}. Pass a character, tab or space."
                )
            object.__setattr__(self, "separator", separator)
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                Hint("{}", "encoding"), f" {self.encoding!r} is unknown. Try utf-16 or cp1252."
            ) from None


DEFAULTS = ReadOptions()


def listed_sources(given: Any) -> list[Source]:
    """The node features that were given as one source, a list of them, or None. "none" and {} stand for none."""
    if given is None:
        return []
    sources = given if isinstance(given, list | tuple) else [given]
    return [one for one in sources if not (isinstance(one, str | dict) and one in ("none", {}))]
