"""One model on every backend that runs here: its difference from PyTorch, its speed and its GPU memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from dtformer.network.loading import eager_scorer
from dtrt import BackendError, Scorer
from dtrt.backends import ACCELERATORS, Backend, cuda
from dtrt.backends.agreement import TOLERANCE
from dtrt.backends.nvidia import lanes
from dtrt.backends.nvidia.gpu import Gpu
from dtrt.errors import UnavailableError
from dtrt.scoring.threads import default_threads
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from dtrt.storage.manifest import Precision
from gpu.placement import left_on_cpu
from timing import distinct_pairs, ranking_pairs, seconds

NODES = 2000
SECONDS_PER_TIMING = 0.7
Queries = list[tuple[np.ndarray, ...]]


def check(model: Path, queries: Queries, fp16: bool) -> dict[str, dict[str, str]]:
    reference = eager_scorer(model, "cpu", 1)
    expected = np.concatenate([reference.score(*query) for query in queries])
    loaders: dict[tuple[str, Precision], Callable[[], Scorer]] = {("PyTorch, cpu", "fp32"): lambda: reference}
    if torch.cuda.is_available():
        loaders["PyTorch, cuda", "fp32"] = partial(eager_scorer, model, "cuda", default_threads())
    loaders["cpu", "fp32"] = partial(Scorer.load, model, "cpu")
    for backend in ACCELERATORS:
        for precision in ("fp32", "fp16")[: 1 + fp16]:
            loaders[backend, precision] = partial(Scorer.load, model, backend, fp16=precision == "fp16")
        if backend == "cuda":  # What each part of the tuning gains.
            loaders["cuda without replay", "fp32"] = partial(without_replay, model)
            loaders["cuda plain", "fp32"] = partial(Scorer, model, plain_cuda, default_threads())
    loaders["auto", "fp32"] = partial(Scorer.load, model)

    rows = {}
    for (backend, precision), load in loaders.items():
        try:
            row = measure(load, queries, expected, precision)
            if backend == "cuda" and (nodes := nodes_on_cpu(model, precision)):
                row["Result"] = f"FAILED: left on the CPU: {', '.join(nodes)}"
        except UnavailableError as error:
            row = {"Result": f"not run: {error.__cause__ or error}"}
        except BackendError as error:
            row = {"Result": f"FAILED: {error}"}
        rows[f"{backend}, {precision}"] = row
    return rows


def measure(
    load: Callable[[], Scorer], queries: Queries, expected: np.ndarray, precision: Precision
) -> dict[str, str]:
    free = free_gpu_memory()
    with load() as scorer:
        worst = np.abs(np.concatenate([scorer.score(*query) for query in queries]) - expected).max()
        notes = {route: why for route, why in scorer.passed_over.items() if route not in ACCELERATORS}
        return {
            "Result": "passed" if worst <= TOLERANCE[precision] and "tuned cuda" not in notes else "FAILED",
            "Backend": scorer.backend,
            "Largest difference": f"{worst:.1g}",
            "Random pairs/s": f"{throughput(scorer, distinct_pairs):,.0f}",
            "Ranked pairs/s": f"{throughput(scorer, ranking_pairs):,.0f}",
            "One pair": f"{latency(scorer, 1) * 1e3:.2g} ms",
            "100 pairs": f"{latency(scorer, 100) * 1e3:.2g} ms",
            **({"GPU memory": f"{(free - free_gpu_memory()) >> 20} MiB"} if free else {}),
            **{f"No {route}": why for route, why in notes.items()},
        }


def without_replay(model: Path) -> Scorer:
    with mock.patch.object(lanes, "BUCKETS", ()):
        return Scorer.load(model, "cuda")


def plain_cuda(folder: Folder) -> Backend:
    cuda.require_provider(gpu := Gpu(None, "cuda"))
    return Backend("cuda", cuda.open_plain(OnnxGraphs.open(folder), gpu))


def nodes_on_cpu(model: Path, precision: Precision) -> list[str]:
    parts = OnnxGraphs.open(Folder.open(model), precision).parts()
    return [node for part in parts for node in left_on_cpu(part.read())]


def free_gpu_memory() -> int:
    try:
        gpu = Gpu(None, "cuda")
    except UnavailableError:
        return 0
    with gpu.current():
        return int(gpu.call("cuMemGetInfo"))


def throughput(scorer: Scorer, pairs: Callable[..., tuple[np.ndarray, np.ndarray]]) -> float:
    """End to end, on as many distinct pairs as take a moment."""
    draw = partial(pairs, np.arange(NODES), rng=np.random.default_rng(0))
    scorer.score(*draw(count := 1000))
    while count < 10**6 and seconds(scorer.score, *draw(count)) < SECONDS_PER_TIMING / 4:
        count *= 4
    return count / float(np.median([seconds(scorer.score, *draw(count)) for _ in range(3)]))


def latency(scorer: Scorer, pairs: int) -> float:
    """The median of up to 30 calls."""
    taken: list[float] = []
    while len(taken) < 30 and sum(taken) < SECONDS_PER_TIMING:
        taken.append(seconds(scorer.score, len(taken), np.arange(pairs) + 30))
    return float(np.median(taken))
