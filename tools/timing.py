"""What the speed scripts share."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dtrt.arrays import Floats, Ints


def distinct_pairs(ids: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Uniformly random pairs, no two alike, so that dropping repeats saves nothing."""
    cells = rng.choice(len(ids) ** 2, min(count, len(ids) ** 2), replace=False)
    return ids[cells // len(ids)], ids[cells % len(ids)]


def ranking_pairs(
    ids: Ints, count: int, rng: np.random.Generator, chances: Floats | None = None
) -> tuple[Ints, Ints]:
    """Distinct sources, each with 1,000 distinct candidates."""
    width = min(1000, len(ids))
    draw = partial(rng.choice, len(ids), replace=False, p=chances)
    sources = draw(min(max(count // width, 1), len(ids)))
    return ids[sources].repeat(width), ids[np.concatenate([draw(width) for _ in sources])]


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
