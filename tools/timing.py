"""What the speed scripts share."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from dtrt.arrays import Ints


def distinct_pairs(ids: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Uniformly random pairs, no two alike, so that dropping repeats saves nothing."""
    cells = rng.choice(len(ids) ** 2, min(count, len(ids) ** 2), replace=False)
    return ids[cells // len(ids)], ids[cells % len(ids)]


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
