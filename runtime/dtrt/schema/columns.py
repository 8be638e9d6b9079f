"""A feature column once it has been read, and before it is encoded."""

import re
from dataclasses import dataclass, replace

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.errors import InputError

MAX_FEATURES = 4096


@dataclass(frozen=True)
class Numbers:
    name: str
    values: Floats  # (rows, size), with NaN for what is missing.

    def take(self, rows: Ints) -> "Numbers":
        """These rows, where -1 is a row with nothing in it."""
        values = self.values[rows]
        values[rows < 0] = np.nan
        return replace(self, values=values)


@dataclass(frozen=True)
class Labels:
    name: str
    cells: list[str]  # The different cells; the last is "", for missing.
    codes: Ints  # (rows,)

    def take(self, rows: Ints) -> "Labels":
        return replace(self, codes=np.where(rows < 0, len(self.cells) - 1, self.codes[rows]))


Feature = Numbers | Labels


def split_tags(cell: str, separator: str) -> set[str]:
    """The labels in a cell. With no `separator` between tags, that is the cell itself."""
    if not separator:
        return {cell} - {""}
    return {tag.strip(" '\"") for tag in re.sub(r"^\[|\]$", "", cell).split(separator)} - {""}


def check_width(width: int, what: str) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"{what} would give {width:,} features, over the limit of {MAX_FEATURES:,}. Use fewer."
        )
