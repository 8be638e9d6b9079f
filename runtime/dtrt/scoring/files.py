"""Score or recommend from one file to another. The command line and Ray's workers both call this."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Floats
from dtrt.live.addition import Addition
from dtrt.scoring import percentiles
from dtrt.scoring.events import score_events
from dtrt.scoring.predictor import Predictor
from dtrt.scoring.recommending import Recommender
from dtrt.scoring.threads import one_ahead
from dtrt.storage.state import ModelState
from dtrt.tables import ReadOptions, arrow
from dtrt.tables.options import Source
from dtrt.tables.output import Writer, cold_words
from dtrt.tables.readers.id_lists import IdList
from dtrt.tables.readers.new_edges import read_addition
from dtrt.tables.readers.pairs import PairChunk, read_pairs
from dtrt.tables.readers.queries import read_queries


def score_file(
    predictor: Predictor, pairs: Source, options: ReadOptions, writer: Writer, *, percentile: bool = False
) -> list[str]:
    """Write each row with its score, and give the reader's notes."""
    state = predictor.state

    def score(chunk: PairChunk) -> tuple[PairChunk, Floats, Flags]:
        queries = read_queries(state, chunk.src, chunk.dst, chunk.ticks)
        if percentile:
            percentiles.check_pairs(state, queries.cutoffs)
        return chunk, predictor.scores(queries), predictor.cold(queries)

    with read_pairs(pairs, state.schema, options, nodes=state.nodes) as chunks:
        for chunk, scores, cold in one_ahead(score, chunks):
            writer.write(chunk, scores, cold, _percentiles(state, scores) if percentile else None)
    return chunks.notes


def score_events_file(
    predictor: Predictor,
    events: Source,
    options: ReadOptions,
    writer: Writer,
    *,
    percentile: bool = False,
    allow_gap: bool = False,
    edge_id: str | None = None,
    key: str | None = None,
    store: Callable[[Addition], Predictor] | None = None,
) -> list[str]:
    """The same for real events, which are all held in memory, since any row may come before any other.

    `store` observes them before any is written, and gives the predictor that holds them.
    """
    new = read_addition(events, predictor.state, options, edge_id, key, keep_rows=True)
    writer.protect(new.chunks[0].stat)
    if percentile and not allow_gap:
        percentiles.check_events(predictor.state, new.addition.edges.times)
    if store:
        predictor = store(new.addition)
    scores, cold = score_events(predictor, new.addition)
    stop = 0
    for chunk in new.chunks:
        rows = slice(stop, stop + int(chunk.good.sum()))
        stop = rows.stop
        writer.write(
            chunk,
            scores[rows],
            cold[rows],
            _percentiles(predictor.state, scores[rows]) if percentile else None,
        )
    return new.notes


def _percentiles(state: ModelState, scores: Floats) -> Floats:
    return state.calibration.percentile(scores).round(3)


def write_recommendations(
    predictor: Predictor, recommender: Recommender, sources: IdList, time: Any, writer: Writer
) -> None:
    """Write one row for each result, in the order of the sources."""
    writer.protect(sources.stat)
    ticks = predictor.ticks(time)
    numbers = recommender.sources(sources.ids, ticks)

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
        write(src, block.ids, block.ranks + 1, block.scores, predictor.cold(block.queries))
