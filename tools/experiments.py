"""What the quality and reproduction scripts share: training, and a ledger that makes them resumable."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import dtformer
from dtformer.data.dataset import Dataset
from dtformer.training.pipeline import Report
from dtrt import Scorer
from dtrt.storage.folder import Folder
from reporting import identify

files_argument = click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
threads_option = click.option("--threads", default=1, show_default=True, help="Cores for each run.")
seeds_option = click.option("--seeds", default=3, show_default=True)


class Ledger:
    """Finished runs, one JSON line each. A run that is there is not repeated."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def run(self, key: dict[str, Any], work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        key = json.loads(json.dumps(key))
        for line in self._path.read_text().splitlines() if self._path.exists() else []:
            if (entry := json.loads(line))["key"] == key:
                return entry["result"]
        click.echo(f"Running {key}", err=True)
        result = work()
        with self._path.open("a") as file:
            file.write(json.dumps({"key": key, "result": result}) + "\n")
        return result


@contextmanager
def trained(
    file: Path, threads: int, part: Any = None, **options: Any
) -> Iterator[tuple[Scorer, Dataset, Report, float]]:
    """Train in a scratch folder, on a file or on a table of a `part` of it.

    Gives the scorer, its data, the report and the seconds that took.
    """
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        report = dtformer.train(
            file if part is None else part, folder, test_edges=0, **identify(file)[1], **options
        )
        seconds = time.perf_counter() - began
        scorer = Scorer.load(folder, threads=threads)
        yield scorer, Dataset.restore(scorer.state, Folder.open(folder).manifest.split), report, seconds


def spread(values: Iterable[float]) -> str:
    """The mean, and the standard deviation if there are several."""
    listed = list(values)
    return f"{np.mean(listed):.3f}" + (f" ± {np.std(listed, ddof=1):.3f}" if len(listed) > 1 else "")
