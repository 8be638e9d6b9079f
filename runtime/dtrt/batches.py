"""Run any number of pairs through a network in bounded memory."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Protocol, TypeVar

import numpy as np

from dtrt.arrays import Floats, Ints, Tensors
from dtrt.features import FeatureBuilder

Output = Literal["logits", "embeddings"]
T = TypeVar("T")
R = TypeVar("R")
_CHUNK = 2**17  # Pairs that are planned together.
_FEW = 16  # Planning would cost these more than it saves.
_WORTH_A_THREAD = 1024  # Pairs. With fewer, threads mostly wait for the GIL.


class Runner(Protocol):
    """Named arrays in, one array out. Threads may share one, and the result is the caller's to keep."""

    batch_pairs: int

    def run(self, inputs: Tensors, output: Output) -> Floats: ...


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)  # Part of each batch holds the GIL, so returns diminish.


def run_pairs(
    runner: Runner,
    features: FeatureBuilder,
    ends: Ints,
    now: Ints,
    *,
    output: Output = "logits",
    threads: int = 1,
) -> Floats:
    """One result per pair, in input order. There must be at least one pair."""

    def run(rows: Ints | slice) -> Floats:
        return runner.run(features.build(ends[rows], now[rows]), output)

    def run_chunk(first: int) -> Floats:
        plan = features.plan(ends[first : first + size], now[first : first + size], runner.batch_pairs)
        batches = np.array_split(plan.order + first, -(-len(plan.order) // runner.batch_pairs))
        return np.concatenate([run(batch) for batch in batches]).take(plan.places, axis=0)

    if len(ends) <= min(_FEW, runner.batch_pairs):
        return run(slice(None))
    threads = max(min(threads, len(ends) // min(_WORTH_A_THREAD, runner.batch_pairs)), 1)
    size = -(-len(ends) // (threads * -(-len(ends) // (threads * _CHUNK))))
    return np.concatenate(side_by_side(run_chunk, range(0, len(ends), size), threads))


def side_by_side(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """NumPy and the runners release the GIL, so whole pieces of work can run in threads."""
    if threads == 1 or len(items) == 1:
        return list(map(work, items))
    # The pool lives for one call: a long-lived one would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
