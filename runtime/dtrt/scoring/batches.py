"""Run any number of pairs through a network in bounded memory."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from dtrt.arrays import Floats
from dtrt.backends import Runner
from dtrt.caller import CALLER
from dtrt.features import FeatureBuilder
from dtrt.features.axes import Output
from dtrt.history import Queries

T = TypeVar("T")
R = TypeVar("R")
_CHUNK = 2**17  # Pairs that are planned together.
_FEW = 16  # Planning would cost these more than it saves.
_WORTH_A_THREAD = 1024  # Pairs. With fewer, threads mostly wait for the GIL.


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)  # Part of each batch holds the GIL, so returns diminish.


def run_pairs(
    runner: Runner, features: FeatureBuilder, queries: Queries, *, output: Output = "logits", threads: int = 1
) -> Floats:
    """One result per pair, in input order. There must be at least one pair."""
    count = len(queries)
    caller = CALLER.get()
    caller.check()
    if count <= min(_FEW, runner.batch_pairs):
        return runner.run(features.build(queries), output)

    def run_batch(batch: Queries) -> Floats:
        caller.check()
        return runner.run(features.build(batch), output)

    def run_chunk(chunk: Queries) -> Floats:
        plan = features.plan(chunk, runner.batch_pairs)
        batches = np.array_split(plan.order, math.ceil(len(plan.order) / runner.batch_pairs))
        results = [run_batch(chunk[batch]) for batch in batches]
        return np.concatenate(results).take(plan.places, axis=0)

    threads = max(min(threads, count // min(_WORTH_A_THREAD, runner.batch_pairs)), 1)
    chunks_for_each_thread = math.ceil(count / (threads * _CHUNK))
    size = math.ceil(count / (threads * chunks_for_each_thread))
    chunks = [queries[first : first + size] for first in range(0, count, size)]
    return np.concatenate(_side_by_side(run_chunk, chunks, threads))


def _side_by_side(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """NumPy and the runners release the GIL, so whole pieces of work can run in threads."""
    if threads == 1 or len(items) == 1:
        return list(map(work, items))
    # The pool lives for one call: a long-lived one would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
