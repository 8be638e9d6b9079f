"""Train, export and score with the commands, as a user does, and compare every backend's scores with the CPU's."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

from dtrt import BackendError, Scorer
from dtrt.backends import ACCELERATORS
from dtrt.backends.agreement import TOLERANCE
from dtrt.backends.tensorrt.engines import tensorrt_flavour
from dtrt.errors import UnavailableError

PAIRS = 200_000


def run_main_job(log: Path, training: Sequence[str], folder: Path) -> dict[str, dict[str, str]]:
    """A row for each backend. Exits if training or the export fails."""
    try:
        tensorrt_flavour()
        engines = ["--trt"]
    except UnavailableError:
        engines = []
        click.echo("TensorRT is not installed, so the export builds no engines.")
    train = ["dtformer", "train", str(log.resolve()), "--no-progress", *training]
    for command in (train, ["dtformer", "export", *engines]):
        if run(command, folder).returncode:
            sys.exit(1)
    write_pairs(folder)

    rows, scores = {}, {}
    for backend in ("cpu", *ACCELERATORS, "auto"):
        if reason := why_absent(folder / "model", backend):
            rows[backend] = {"Result": f"not run: {reason}"}
            continue
        began = time.perf_counter()
        done = run(["dtrt", "score", "pairs.csv", "--backend", backend, "--out", f"{backend}.csv"], folder)
        seconds = time.perf_counter() - began
        if done.returncode:
            rows[backend] = {"Result": "FAILED"}
            continue
        scores[backend] = pyarrow.csv.read_csv(folder / f"{backend}.csv")["score"].to_numpy()
        worst = np.abs(scores[backend] - scores["cpu"]).max()
        rows[backend] = {
            "Result": "passed" if worst <= TOLERANCE["fp32"] else "FAILED",
            "Ran on": re.findall(r"Scored on (.+) in full", done.stdout)[0],
            "Largest difference from cpu": f"{worst:.1g}",
            "Seconds": f"{seconds:.1f}",
        }
    return rows


def run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    click.echo(f"$ {shlex.join(command)}")
    # A checkout that is not installed is on the import path, perhaps by relative names.
    path = [
        str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    ]
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    click.echo(done.stdout)
    return done


def write_pairs(folder: Path) -> None:
    """Real edges and random pairs in equal parts, with some ids that the log does not have."""
    state, rng = Scorer.load(folder / "model", "cpu").state, np.random.default_rng(0)
    ids = np.array(list(state.nodes.ids), object)
    real = state.history.at(rng.integers(len(state.history), size=PAIRS)).ends
    src, dst = ids[real[:, 0]], ids[real[:, 1]]
    dst[::2] = rng.permutation(dst[::2])
    src[::100] = [f"newcomer {row}" for row in range(len(src[::100]))]
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), folder / "pairs.csv")


def why_absent(model: Path, backend: str) -> str | None:
    try:
        Scorer.load(model, backend).close()
    except UnavailableError as error:
        return str(error.__cause__)
    except BackendError:
        pass  # It is present and at fault, which the command will show.
    return None
