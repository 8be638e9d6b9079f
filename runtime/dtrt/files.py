"""Score or recommend from one file to another. The command line and Ray's workers both call this."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from dtrt.arrays import Flags, Floats
from dtrt.model import Model
from dtrt.recommending import Recommender
from dtrt.tables import PairChunk, ReadOptions, arrow, read_pairs
from dtrt.tables.id_lists import IdList
from dtrt.tables.options import Source
from dtrt.tables.output import Writer, cold_words
from dtrt.tables.table import BATCH_ROWS

T = TypeVar("T")
R = TypeVar("R")


def score_file(
    model: Model, pairs: Source, options: ReadOptions, writer: Writer, *, percentile: bool = False
) -> list[str]:
    """Write each row with its score, and give the reader's notes."""
    stored, workers = model.stored, min(model.threads, 2)
    shared = replace(model, threads=-(-model.threads // workers))

    def score(chunk: PairChunk) -> tuple[Floats, Flags]:
        # Two full chunks side by side leave no thread waiting for the others at the end of each.
        return (shared if len(chunk.good) == BATCH_ROWS else model).score_ticks(
            chunk.src, chunk.dst, chunk.ticks
        )

    with read_pairs(pairs, stored.schema, options, nodes=stored.nodes) as chunks:
        for chunk, (scores, cold) in _ahead(score, chunks, workers):
            writer.write(
                chunk, scores, cold, stored.calibration.percentile(scores).round(3) if percentile else None
            )
    return chunks.notes


def _ahead(work: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[tuple[T, R]]:
    """Each item with its result, working on the next few while the caller reads and writes."""
    started: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            started.append((item, pool.submit(work, item)))
            if len(started) > workers:
                yield started[0][0], started.popleft()[1].result()
        for item, future in started:
            yield item, future.result()


def write_recommendations(
    model: Model, recommender: Recommender, sources: IdList, time: Any, writer: Writer
) -> None:
    """Write one row for each result, in the order of the sources."""
    writer.spare(sources.stat)
    numbers, ticks = recommender.sources(sources.ids), model.ticks(time)

    def write(src: list[str], dst: list[str], ranks: Any, scores: Any, cold: Any) -> None:
        columns = [
            arrow.strings(src),
            arrow.strings(dst),
            *map(arrow.from_numpy, (ranks, scores)),
            cold_words(cold),
        ]
        writer.write_columns(["src", "dst", "rank", "score", "cold"], columns, len(columns))

    write([], [], np.empty(0, np.int64), np.empty(0), np.empty((0, 2), bool))
    for block in recommender.blocks(numbers, ticks):
        src = [sources.ids[row] for row in block.rows.tolist()]
        write(src, block.ids, block.ranks + 1, block.scores, block.cold)
