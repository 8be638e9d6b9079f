"""A network in two parts: one that gives each node's state, and a head that looks two of them up in a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dtrt.arrays import Floats, Tensors
from dtrt.backends.runner import Runner
from dtrt.features.axes import INPUTS, SIDES, Output, as_table, share_width
from dtrt.history.keys import distinct
from dtrt.storage.graphs import OnnxGraphs

TABLE_BYTES = 640 * 2**20
_MOMENTS = 2
_FEWEST_ROWS = 2**15


class Table:
    """Halves of states. Rows are only ever added, so a reader needs no lock, and a GPU copies each row once."""

    def __init__(self, rows: Floats, used: int) -> None:
        self.rows, self.used = rows, used

    def add(self, rows: Floats) -> None:
        self.rows[self.used : self.used + len(rows)] = rows
        self.used += len(rows)


def table_capacity(nodes: int, row_bytes: int) -> int:
    """Rows enough for every node at a few moments, if those fit."""
    return min(max(_MOMENTS * SIDES * nodes, _FEWEST_ROWS), TABLE_BYTES // row_bytes)


def with_own_rows(table: Table, inputs: Tensors) -> Tensors:
    """A batch with a table of just the rows that it reads, for a device that does not hold the whole."""
    rows, places = distinct(inputs["rows"])
    return inputs | {"table": table.rows.take(rows, axis=0), "rows": places.astype(np.int32)}


class Head(Runner, Protocol):
    def look_up(self, table: Table, inputs: Tensors) -> Floats:
        """The logits of a batch whose `rows` are in this table."""


@dataclass(eq=False)
class SplitRunner:
    nodes: Runner
    head: Head
    row_bytes: int
    factors: slice
    """Where in a row they lie."""

    def __post_init__(self) -> None:
        self.batch_size = max(min(self.nodes.batch_size // 2, self.head.batch_size), 1)

    def run(self, inputs: Tensors, output: Output) -> Floats:
        if output == "embeddings":
            return self.nodes.run(inputs, "node_embeddings").take(inputs["pairs"], axis=0)
        inputs = inputs | {"table": as_table(self.nodes.run(inputs, "states"))}
        return self.in_batches(lambda batch: self.head.run(batch, "logits"), inputs)

    def in_batches(self, run_head: Callable[[Tensors], Floats], inputs: Tensors) -> Floats:
        size, count = self.head.batch_size, len(inputs["rows"])
        if count <= size:
            return run_head(inputs)
        of_pairs = [name for name in inputs if INPUTS[name].is_per_pair]
        batches = (
            inputs | {name: inputs[name][first : first + size] for name in of_pairs}
            for first in range(0, count, size)
        )
        return np.concatenate(list(map(run_head, batches)))


def open_parts(graphs: OnnxGraphs, open_part: Callable[[OnnxGraphs], Head]) -> Runner:
    first, *rest = map(open_part, graphs.parts())
    if not rest:
        return first
    share = share_width(graphs.folder.manifest.settings["head_widths"])
    return SplitRunner(first, rest[0], graphs.row_bytes, slice(share, None))
