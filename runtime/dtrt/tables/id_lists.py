"""Read a file that lists nodes: sources to recommend for, or candidates."""

import os
from dataclasses import dataclass
from itertools import takewhile

from dtrt.errors import InputError
from dtrt.nodes import Nodes
from dtrt.tables import arrow, cells, names
from dtrt.tables.columns import find_column, listing
from dtrt.tables.log import column_ids
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.schema import Schema
from dtrt.tables.sources import open_table
from dtrt.tables.table import NO_SPACES, Table, gather, quoted

_TITLE_ROWS = 8


@dataclass(frozen=True)
class IdList:
    ids: list[str]
    notes: list[str]
    stat: os.stat_result | None = None


def read_id_list(source: Source, side: int, schema: Schema, nodes: Nodes, options: ReadOptions) -> IdList:
    """One id for each row, of sources (side 0) or destinations (1)."""
    wanted, trained = (options.src, options.dst)[side], schema.columns[schema.positions[side]]

    def find_header(_: str, rows: list[list[str]]) -> int | None:
        top = list(takewhile(lambda row: not any(map(is_data, row)), rows[:_TITLE_ROWS]))
        named = [at for at, row in enumerate(top) if wanted in row or names.id_candidates(row, side, trained)]
        return named[-1] if named else 0 if top and len(top[0]) > 1 else None

    def is_data(cell: str) -> bool:
        return cell != wanted and (nodes.knows(cell) or names.is_value(cell))

    with open_table(source, options, find_header, schema.separator or NO_SPACES) as table:
        rows = gather(list(table.batches()))
        column = _column(table, wanted, side, trained)
        cells.check_ids(table, rows, column, rows.columns[column])
        table.settle(rows)
        texts, codes = column_ids(arrow.keep(rows.columns[column], rows.good))
        cells.check_spelling(table.name, texts, nodes)
        if len(texts) > 1 and not any(map(nodes.knows, texts)):
            raise InputError(
                f"{table.name}: the model knows none of its ids, such as {quoted(texts[0])}. "
                f"Check their spelling, --separator and --{names.ROLES[side]}."
            )
        return IdList([texts[code] for code in codes.tolist()], table.report(), table.stat)


def _column(table: Table, wanted: str | int | None, side: int, trained: str) -> int:
    option = f"--{names.ROLES[side]}"
    if wanted is not None:
        return find_column(table, wanted, option)
    found = [0] if len(table.names) == 1 else names.id_candidates(table.names, side, trained)
    if len(found) != 1:
        raise InputError(
            f"{table.name}: cannot tell which column holds the ids. It has {listing(table)}. Pass {option}."
        )
    return found[0]
