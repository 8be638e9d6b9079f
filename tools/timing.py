"""What the speed scripts share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dtexport
import dtformer
from dtrt.arrays import Ints


def brief_model(edges: Any, folder: Path, fp16: bool = False, **options: Any) -> Path:
    """An exported model with barely trained weights, which score as fast as any."""
    dtformer.train(edges, folder, epochs=1, epoch_edges=400, validation_edges=100, test_edges=0, **options)
    dtexport.export(folder, fp16=fp16)
    return folder


def distinct_pairs(ids: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Uniformly random pairs, no two alike, so that dropping repeats saves nothing."""
    cells = rng.choice(len(ids) ** 2, min(count, len(ids) ** 2), replace=False)
    return ids[cells // len(ids)], ids[cells % len(ids)]


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def rate(score: Callable[..., object], draw: Callable[[], tuple[Any, ...]], repeats: int = 3) -> float:
    """Pairs a second: the median over fresh draws, after one that warms up."""
    rates = [len(query[0]) / seconds(score, *query) for query in (draw() for _ in range(repeats + 1))]
    return float(np.median(rates[1:]))
