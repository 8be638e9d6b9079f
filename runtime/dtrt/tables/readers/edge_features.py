"""Choose the edge features of a log: those asked for, or those of a known layout."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.schema import Encoder
from dtrt.schema.columns import Feature, Numbers, check_width
from dtrt.tables import arrow
from dtrt.tables.detection.columns import Roles, find_columns
from dtrt.tables.names import key
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.parsing.features import load_matrix, parse_feature, parse_features
from dtrt.tables.table import Rows, Table, quoted, shorten

_JODIE = "commaseparatedlistoffeatures"


def dyglib_array(table: Table, source: Source, suffix: str) -> Path | None:
    """The feature file that DyGLib keeps beside ml_NAME.csv, if there is one."""
    if not _is_dyglib(table) or not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).with_name(Path(Path(source).name.removesuffix(".gz")).stem + suffix)
    return path if path.is_file() else None


def _is_dyglib(table: Table) -> bool:
    return {"u", "i", "ts", "idx"} <= set(map(key, table.names))


class EdgeFeatures:
    """Collects a log's features as its batches go by."""

    def __init__(self, table: Table, roles: Roles, source: Source, options: ReadOptions) -> None:
        self._table, self._options = table, options
        self.columns: list[int] = []  # To be held until the whole log is read.
        self._block: list[int] = []  # JODIE's are many and all numbers, so they are parsed as they come.
        self._parts: list[Numbers] = []
        self._matrix = None

        wanted: Source = options.edge_features
        if wanted is None:
            self._block = [i for i, name in enumerate(table.names) if key(name).startswith(_JODIE)]
            if len(self._block) == 1:
                self.columns = self._block
                self._block = []
            wanted = dyglib_array(table, source, ".npy")
        if isinstance(wanted, np.ndarray | os.PathLike) or (
            isinstance(wanted, str) and wanted.lower().endswith(".npy")
        ):
            self._name = "the array" if isinstance(wanted, np.ndarray) else str(wanted)
            self._matrix = load_matrix(wanted)
            self.columns = [list(map(key, table.names)).index("idx")] if _is_dyglib(table) else []
        elif wanted == "all" and wanted not in table.names:
            indices = ("", "idx", "unnamed0") if table.headed else ()
            self.columns = [
                i for i, name in enumerate(table.names) if i not in roles and key(name) not in indices
            ]
        elif wanted and (wanted != "none" or wanted in table.names):
            self.columns = find_columns(table, wanted, "edge_features")
        if taken := [i for i in self.columns if i in roles]:
            raise InputError(
                f"{table.name}: {table.label(taken[0])} is an id or the time.",
                Hint(" Take it out of {}.", "edge_features"),
            )
        check_width(len(self.used), f"{table.name}: its columns")

    @property
    def used(self) -> list[int]:
        return self.columns + self._block

    def add(self, rows: Rows) -> None:
        if self._block:
            parts = [
                parse_feature(self._table, rows, i, rows.columns[i], ".", "numbers") for i in self._block
            ]
            values = np.hstack([part.values for part in parts if isinstance(part, Numbers)], dtype=np.float32)
            self._parts.append(Numbers("features", values))

    def finish(self, rows: Rows, held: list[arrow.Column], encoders: Sequence[Encoder] = ()) -> list[Feature]:
        """The features of all rows, given the cells of `columns` and, after training, their encoders."""
        table, options = self._table, self._options
        if self._block:
            return [
                Numbers("features", np.concatenate([self._parts.pop(0).values for _ in list(self._parts)]))
            ]
        if self._matrix is not None:
            return [Numbers("array", self._matrix).take(self._matrix_rows(len(self._matrix), rows, held))]
        return parse_features(table, rows, dict(zip(self.columns, held, strict=True)), options, encoders)

    def _matrix_rows(self, length: int, rows: Rows, held: list[arrow.Column]) -> Ints:
        edges = len(rows.good)
        if not held:
            if length != edges:
                raise InputError(
                    f"{self._name} has {length:,} rows for {edges:,} edges. It needs one for each."
                )
            return np.arange(edges)
        index = parse_feature(self._table, rows, self.columns[0], held[0], ".", "numbers")
        assert isinstance(index, Numbers)
        inside = (index.values[:, 0] >= 0) & (index.values[:, 0] < length)
        rows.reject(~inside, lambda at: f"idx {quoted(held[0][at])} is not a row of {self._name}")
        return np.where(inside, index.values[:, 0], -1).astype(np.int64)

    def describe(self, features: list[Feature]) -> list[str]:
        def kind(feature: Feature) -> str:
            if not isinstance(feature, Numbers):
                return "labels"
            return "number" if feature.values.shape[1] == 1 else f"{feature.values.shape[1]} numbers"

        shown = [f"{self._name if self._matrix is not None else one.name} ({kind(one)})" for one in features]
        return [f"Edge features: {shorten(shown)}"] if shown else []
