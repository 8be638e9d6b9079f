"""Run any number of pairs through a network in bounded memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Protocol

import numpy as np

from dtrt.arrays import Floats, Ints, Tensors
from dtrt.features import FeatureBuilder

Output = Literal["logits", "embeddings"]
_CHUNK = 2**17  # Pairs that are planned together.
_FEW = 16  # Planning would cost these more than it saves.
_WORTH_A_THREAD = 256  # Pairs.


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

    if len(ends) <= min(_FEW, runner.batch_pairs):
        return run(slice(None))

    chunks = []
    # NumPy and the runners release the GIL, so whole batches run side by side.
    # The pool lives for one call: a long-lived one would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(ends), _CHUNK):
            plan = features.plan(ends[first : first + _CHUNK], now[first : first + _CHUNK])
            count = max(
                -(-len(plan.order) // runner.batch_pairs), min(threads, len(plan.order) // _WORTH_A_THREAD)
            )
            batches = np.array_split(plan.order + first, count)
            results = list((pool.map if threads > 1 and len(batches) > 1 else map)(run, batches))
            chunks.append(np.concatenate(results)[plan.places])
    return np.concatenate(chunks)
