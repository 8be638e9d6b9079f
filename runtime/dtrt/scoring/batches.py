"""Run any number of pairs through a network in bounded memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.backends import Runner
from dtrt.backends.split import SplitRunner
from dtrt.caller import CALLER
from dtrt.features import FeatureBuilder
from dtrt.features.axes import Output, table_rows
from dtrt.history import Queries
from dtrt.scoring.kept import kept_for
from dtrt.scoring.threads import side_by_side

_CHUNK = 2**17  # Pairs that are planned together.
_MOMENT_CHUNK = 2**16  # Pairs whose own inputs are built together. With fewer, threads wait for the GIL.
_FEW = 16  # Planning, or a new moment's table of rows, would cost these more than it saves.
_WORTH_A_THREAD = 1024  # Pairs. With fewer, threads mostly wait for the GIL.


def run_pairs(
    runner: Runner,
    features: FeatureBuilder,
    queries: Queries,
    *,
    output: Output = "logits",
    threads: int = 1,
    keep: bool = True,
) -> Floats:
    """One result per pair, in input order. There must be at least one pair.

    Without `keep`, no state is kept or reused, which suits a history that is made up for one call.
    """
    count = len(queries)
    caller = CALLER.get()
    caller.check()

    def run_batch(batch: Queries) -> Floats:
        caller.check()
        return runner.run(features.build(batch), output)

    threads = max(min(threads, count // min(_WORTH_A_THREAD, runner.batch_size)), 1)
    if isinstance(runner, SplitRunner) and output == "logits":
        return _by_moment(runner, features, queries, threads, keep)
    if count <= min(_FEW, runner.batch_size):
        return run_batch(queries)

    def run_chunk(chunk: Queries) -> Floats:
        plan = features.plan(chunk, runner.batch_size)
        batches = np.array_split(plan.order, math.ceil(len(plan.order) / runner.batch_size))
        results: Floats = np.concatenate([run_batch(chunk[batch]) for batch in batches])
        return results.take(plan.places, axis=0)

    return _in_chunks(run_chunk, queries, _CHUNK, threads)


def _by_moment(
    runner: SplitRunner, features: FeatureBuilder, queries: Queries, threads: int, keep: bool
) -> Floats:
    """Pairs that share a moment take their ends' states from those that are kept."""
    caller, history = CALLER.get(), features.history
    kept = kept_for(runner, features) if keep else None

    def halves_of(pairs: Queries) -> Ints:
        return table_rows(np.minimum(pairs.ends, history.node_count), history.undirected)

    def run_piece(piece: Queries) -> Floats:
        caller.check()
        cutoff = int(piece.cutoffs[0])
        is_worth_keeping = len(piece) > min(_FEW, runner.batch_size)
        if kept and cutoff == piece.cutoffs[-1] and (is_worth_keeping or kept.is_familiar(cutoff)):
            table, rows = kept.find(runner, features, cutoff, halves_of(piece))
            inputs = features.build_pairs(Queries.at(piece.ends, cutoff)) | {"rows": rows}
            return runner.in_batches(partial(runner.head.look_up, table), inputs)
        return runner.run(features.build(piece), "logits")

    def run_chunk(chunk: Queries) -> Floats:
        return np.concatenate(list(map(run_piece, _pieces(chunk, runner.batch_size, by_moment=keep))))

    size = max(_MOMENT_CHUNK, runner.head.batch_size)
    if queries.is_one_moment:
        cutoff = int(queries.cutoffs[0])
        # The threads share out the missing nodes first, or each would work out the same ones.
        if (
            kept
            and threads > 1
            and len(missing := kept.missing(runner, features, cutoff, halves_of(queries)))
        ):
            parts = np.array_split(missing, max(threads, len(missing) // size))
            side_by_side(partial(kept.find, runner, features, cutoff), parts, threads)
        return _in_chunks(run_chunk, queries, size, threads)
    order = queries.cutoffs.argsort(kind="stable")
    logits = np.empty(len(order), np.float32)
    logits[order] = _in_chunks(run_chunk, queries[order], size, threads)
    return logits


def _pieces(queries: Queries, most: int, *, by_moment: bool) -> list[Queries]:
    """Halve queries in order of cutoff, until each piece is one batch or else, `by_moment`, has one cutoff."""
    if len(queries) <= most or (by_moment and queries.cutoffs[0] == queries.cutoffs[-1]):
        return [queries]
    halves = queries[: len(queries) // 2], queries[len(queries) // 2 :]
    return [piece for half in halves for piece in _pieces(half, most, by_moment=by_moment)]


def _in_chunks(work: Callable[[Queries], Floats], queries: Queries, most: int, threads: int) -> Floats:
    count = len(queries)
    if threads == 1 and count <= most:
        return work(queries)
    chunks_for_each_thread = math.ceil(count / (threads * most))
    size = math.ceil(count / (threads * chunks_for_each_thread))
    chunks = [queries[first : first + size] for first in range(0, count, size)]
    return np.concatenate(side_by_side(work, chunks, threads))
