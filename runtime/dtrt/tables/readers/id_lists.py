"""Read a file that lists nodes: sources to recommend for, or candidates."""

import os
from dataclasses import dataclass
from functools import partial

from dtrt.errors import Hint, InputError
from dtrt.schema.nodes import Nodes
from dtrt.schema.schema import Schema
from dtrt.tables import arrow, names
from dtrt.tables.detection.columns import find_column, listing
from dtrt.tables.detection.headers import find_ids_header
from dtrt.tables.formats.sources import open_table
from dtrt.tables.options import ReadOptions, Source
from dtrt.tables.parsing import cells
from dtrt.tables.parsing.cells import column_ids
from dtrt.tables.table import NO_SPACES, Table, gather, quoted


@dataclass(frozen=True)
class IdList:
    ids: list[str]
    notes: list[str]
    stat: os.stat_result | None = None


def read_id_list(source: Source, side: int, schema: Schema, nodes: Nodes, options: ReadOptions) -> IdList:
    """One id for each row, of sources (side 0) or destinations (1)."""
    wanted = (options.src, options.dst)[side]
    trained = schema.role_names[side]
    find_header = partial(find_ids_header, wanted=wanted, side=side, trained=trained, nodes=nodes)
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
                "Check their spelling",
                Hint(", {}", "separator"),
                Hint(" and {}", names.ROLES[side]),
                ".",
            )
        return IdList([texts[code] for code in codes.tolist()], table.report(), table.stat)


def _column(table: Table, wanted: str | int | None, side: int, trained: str) -> int:
    role = names.ROLES[side]
    if wanted is not None:
        return find_column(table, wanted, role)
    found = [0] if len(table.names) == 1 else names.id_candidates(table.names, side, trained)
    if len(found) != 1:
        raise InputError(
            f"{table.name}: cannot tell which column holds the ids. It has {listing(table)}.",
            Hint(" Pass {}.", role),
        )
    return found[0]
