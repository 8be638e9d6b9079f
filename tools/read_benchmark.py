"""Time reading with indexing, and reading with writing, on a generated CSV file, each in a process of its own.

python tools/read_benchmark.py --rows 10000000 --nodes 1000000
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from dtrt import tables

TIMES = {
    "epoch": "seconds",
    "fraction": "seconds + (i % 1000) * 0.001",
    "iso": "make_timestamp(seconds * 1000000)",
    "us": "strftime(make_timestamp(seconds * 1000000), '%m/%d/%Y %H:%M:%S')",
}


def generate(path: Path, rows: int, nodes: int, times: str) -> None:
    import duckdb

    duckdb.sql(
        f"SELECT 'n' || hash(i, 1) % {nodes} src, 'n' || hash(i, 2) % {nodes} dst, {TIMES[times]} AS time "
        f"FROM (SELECT i, 1600000000 + (hash(i) % 100000000)::BIGINT AS seconds FROM range({rows}) t(i))"
    ).write_csv(str(path))


def read_and_index(path: Path) -> None:
    """All that training does before its first step, node vectors included."""
    from dtformer.preparing import prepare
    from dtformer.settings import Settings

    prepare(tables.read_log(path), Settings.of())


def copy_pairs(path: Path) -> None:
    random = np.random.default_rng(0)
    with (
        tables.read_pairs(path, tables.Schema()) as chunks,
        tables.write_scores(path.with_name("out.csv")) as writer,
    ):
        for chunk in chunks:
            writer.write(chunk, random.random(len(chunk.src)), np.zeros((len(chunk.src), 2), bool))


def measure(task: Callable[[Path], None], path: Path) -> None:
    start, cpu = time.perf_counter(), time.process_time()
    task(path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{task.__name__:15} {seconds:6.2f} s {cpu:6.2f} CPU s {peak:6.0f} MB")


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--nodes", default=100_000, show_default=True)
@click.option("--times", type=click.Choice(list(TIMES)), default="epoch", show_default=True)
def main(rows: int, nodes: int, times: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "edges.csv"
        for step, *arguments in [
            (generate, path, rows, nodes, times),
            (measure, read_and_index, path),
            (measure, copy_pairs, path),
        ]:
            process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(1)


if __name__ == "__main__":
    main()
