"""Work in threads. NumPy and the runners release the GIL, so whole pieces of work can overlap.

Each pool lives for one call: a long-lived one would not survive a fork.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

from dtrt.caller import CALLER


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)  # Part of each batch holds the GIL, so returns diminish.


def side_by_side[T, R](work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    if threads == 1 or len(items) == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads, initializer=CALLER.set, initargs=(CALLER.get(),)) as pool:
        return list(pool.map(work, items))


def one_ahead[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but it works on the next item while the caller uses this result."""
    with ThreadPoolExecutor(1) as pool:
        for current, _ in pairwise(chain((pool.submit(work, item) for item in items), [None])):
            assert current is not None
            yield current.result()
