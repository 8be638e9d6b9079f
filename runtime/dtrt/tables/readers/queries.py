"""Pairs that were passed in Python, as columns or as single values. This does not import Arrow."""

from typing import Any

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import InputError
from dtrt.history import Queries
from dtrt.schema import Nodes
from dtrt.schema.nodes import Unknown
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ids import find_nodes
from dtrt.tables.parsing.values import is_scalar


def read_queries(state: ModelState, src: Any, dst: Any, ticks: Ints | None) -> Queries:
    ends = for_each_time(find_pairs(state.nodes, src, dst), ticks, src, dst)
    return state.features.queries(ends, ticks)


def find_pairs(nodes: Nodes, src: Any, dst: Any) -> Ints:
    """Indices (pairs, 2) of two columns of ids. Those of unknown ids hold for this call only."""
    unknown: Unknown = {}
    return paired(src, dst, find_nodes(nodes, src, 0, unknown), find_nodes(nodes, dst, 1, unknown))


def paired(src: Any, dst: Any, sources: Ints, targets: Ints) -> Ints:
    """(pairs, 2) from the numbers of the ids in `src` and `dst`. A scalar on either side is repeated."""
    count = len(sources)
    if len(targets) != count:
        if is_scalar(src):
            count = len(targets)
        elif not is_scalar(dst):
            raise InputError(
                f"src has {count} ids and dst has {len(targets)}. Pass equal lengths, or one bare id."
            )
    ends = np.empty((count, 2), np.int64)
    ends[:, 0], ends[:, 1] = sources, targets
    return ends


def for_each_time(rows: Ints, ticks: Ints | None, *given: Any) -> Ints:
    """The rows of node numbers that go with these times. If the ids were `given` bare, their one row is repeated."""
    if ticks is None or len(ticks) in (1, len(rows)):
        return rows
    if all(map(is_scalar, given)):
        return rows.repeat(len(ticks), axis=0)
    raise InputError(
        f"There are {len(ticks):,} times for a list of {len(rows):,}. Give one time, or one for each. "
        "To ask about the same ids at several times, pass them bare and not in a list."
    )
