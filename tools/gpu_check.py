"""Check parity and speed on every GPU backend that runs here, beside eager PyTorch. It needs no data files.

With --log, it first trains, exports and scores on that file with the commands. TRAINING are options for
`dtformer train`, as in: gpu_check.py --log edges.csv -- --snapshots 29

Exits with 1 if a backend is present and fails, and with 2 if there is no GPU backend to check.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import torch

import dtexport
import dtformer
from dtformer.data.synthetic import generate_log
from dtrt.backends import ACCELERATORS
from gpu import parity
from gpu.main_job import run_main_job
from reporting import print_table

ROOT = Path(__file__).resolve().parent.parent
MODELS: dict[str, tuple[dict[str, Any], bool]] = {
    "Default preset": ({}, True),
    "Default preset, GRU": ({"intersect": "gru"}, False),
    "Paper preset, MLP": ({"preset": "paper", "intersect": "mlp"}, False),
}
"""Each model's settings, and whether to check it in half precision too."""


def check_models(scratch: Path) -> list[tuple[str, str]]:
    """The label and result of each row. The weights are barely trained, and score as fast as any."""
    torch.backends.cudnn.allow_tf32 = False  # As in the backends, or the GRU could miss the tolerance.
    ends, times = generate_log(40_000, parity.NODES)
    parts = [slice(-1, None), slice(0, 3), slice(100, None, 200)]
    queries = [(ends[part, 0], ends[part, 1][::-1], times[part]) for part in parts]
    edges, results = pa.table({"src": ends[:, 0], "dst": ends[:, 1], "time": times}), []
    for name, (options, fp16) in MODELS.items():
        brief = {"epochs": 1, "epoch_edges": 400, "validation_edges": 100, "test_edges": 0}
        dtformer.train(edges, scratch / name, **brief, **options)
        dtexport.export(scratch / name, fp16=fp16)
        results += report(name, parity.check(scratch / name, queries, fp16))
    return results


def report(title: str, rows: dict[str, dict[str, str]]) -> list[tuple[str, str]]:
    print_table(title, rows)
    return [(label, row["Result"]) for label, row in rows.items()]


@click.command(help=__doc__)
@click.option(
    "--log", type=click.Path(exists=True, path_type=Path), help="Also run the main job on this log."
)
@click.option("--models/--no-models", default=True, help="Check three small generated models.")
@click.option("--tests", is_flag=True, help="Also run the backend tests, which need pytest.")
@click.argument("training", nargs=-1)
def main(log: Path | None, models: bool, tests: bool, training: tuple[str, ...]) -> None:
    if training and not log:
        raise click.UsageError("Options for training need --log.")
    if shutil.which("nvidia-smi"):
        subprocess.run(
            ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=False
        )
    click.echo(
        f"PyTorch {torch.__version__}, training on {'cuda' if torch.cuda.is_available() else 'cpu'}.\n"
    )
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        if log:
            results += report("dtrt score", run_main_job(log, training, Path(scratch)))
        if models:
            results += check_models(Path(scratch))
    if tests:
        suite = subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/dtrt/backends"], cwd=ROOT)
        results.append(("tests", "FAILED" if suite.returncode else "passed"))
    if any(result.startswith("FAILED") for _, result in results):
        sys.exit(1)
    if not any(
        label.startswith((*ACCELERATORS, "PyTorch, cuda")) and result == "passed" for label, result in results
    ):
        click.echo("No GPU backend can run here, so none was checked.", err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
