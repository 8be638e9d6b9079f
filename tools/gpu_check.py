"""Check parity and throughput on every GPU backend that runs here, beside eager PyTorch. It needs no data files.

Exits with 1 if a backend is present and fails, and with 2 if there is no GPU backend to check.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import torch

import dtexport
import dtformer
from dtformer.synthetic import generate_log
from dtformer.training import eager_scorer
from dtrt import BackendError, Scorer
from dtrt.backends import ACCELERATORS
from dtrt.batches import default_threads
from dtrt.errors import UnavailableError
from dtrt.exported import TOLERANCE
from reporting import print_table
from timing import distinct_pairs, seconds

NODES = 2000
SECONDS_PER_TIMING = 0.7


def brief_model(edges: Any, folder: Path, fp16: bool = False, **options: Any) -> Path:
    """An exported model with barely trained weights, which score as fast as any."""
    dtformer.train(edges, folder, epochs=1, epoch_edges=400, validation_edges=100, test_edges=0, **options)
    dtexport.export(folder, fp16=fp16)
    return folder


def eager(model: Path, device: str) -> Scorer:
    return eager_scorer(model, device, 1 if device == "cpu" else default_threads())


def throughput(scorer: Scorer) -> float:
    """End to end, on as many distinct pairs as take a moment."""
    draw = partial(distinct_pairs, np.arange(NODES), rng=np.random.default_rng(0))
    scorer.score(*draw(256))
    count = 256
    while count < 10**6 and seconds(scorer.score, *draw(count)) < SECONDS_PER_TIMING / 4:
        count *= 4
    return count / float(np.median([seconds(scorer.score, *draw(count)) for _ in range(3)]))


def latency(scorer: Scorer) -> float:
    return float(np.median([seconds(scorer.score, src, src + 1) for src in range(30)]))


def check(
    model: Path, name: str, queries: list[tuple[np.ndarray, ...]], fp16: bool
) -> dict[str, dict[str, str]]:
    reference = eager(model, "cpu")
    expected = np.concatenate([reference.score(*query) for query in queries])
    loaders = {("PyTorch, cpu", "fp32"): lambda: reference}
    if torch.cuda.is_available():
        loaders["PyTorch, cuda", "fp32"] = partial(eager, model, "cuda")
    loaders["cpu", "fp32"] = partial(Scorer.load, model, "cpu")
    for backend in ACCELERATORS:
        for precision in ("fp32", "fp16")[: 1 + fp16]:
            loaders[backend, precision] = partial(Scorer.load, model, backend, fp16=precision == "fp16")

    loaders["auto", "fp32"] = partial(Scorer.load, model)

    rows = {}
    for (backend, precision), load in loaders.items():
        try:
            scorer = load()
            backend += f" ({scorer.backend})" * (backend == "auto")
            worst = np.abs(np.concatenate([scorer.score(*query) for query in queries]) - expected).max()
            row = {
                "Result": "passed" if worst <= TOLERANCE[precision] else "FAILED",
                "Largest difference": f"{worst:.1g}",
                "Pairs/s": f"{throughput(scorer):,.0f}",
                "One pair": f"{latency(scorer) * 1e3:.2g} ms",
            }
        except UnavailableError as error:
            row = {"Result": f"not run: {error.__cause__}"}
        except BackendError as error:
            row = {"Result": f"FAILED: {error}"}
        rows[f"{backend}, {precision}"] = row
    print_table(name, rows)
    return {label: row for label, row in rows.items() if label.startswith(ACCELERATORS) or "cuda" in label}


@click.command(help=__doc__)
def main() -> None:
    if shutil.which("nvidia-smi"):
        subprocess.run(
            ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=False
        )
    click.echo(
        f"PyTorch {torch.__version__}, training on {'cuda' if torch.cuda.is_available() else 'cpu'}.\n"
    )
    torch.backends.cudnn.allow_tf32 = False  # As in the backends, or the GRU could miss the tolerance.
    ends, times = generate_log(40_000, NODES)
    rows = [slice(-1, None), slice(0, 3), slice(100, None, 200)]
    queries = [(ends[part, 0], ends[part, 1][::-1], times[part]) for part in rows]
    models = {
        "Default preset": ({}, True),
        "Default preset, GRU": ({"intersect": "gru"}, False),
        "Paper preset, MLP": ({"preset": "paper", "intersect": "mlp"}, False),
    }
    edges, results = pa.table({"src": ends[:, 0], "dst": ends[:, 1], "time": times}), []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (options, fp16) in models.items():
            model = brief_model(edges, Path(scratch, name), fp16, **options)
            results += [row["Result"] for row in check(model, name, queries, fp16).values()]
    if any(result.startswith("FAILED") for result in results):
        sys.exit(1)
    if "passed" not in results:
        click.echo("No GPU backend can run here, so none was checked.", err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
