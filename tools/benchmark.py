"""Time scoring on the CPU, beside TGM and this machine's matmul rate. Run it with nothing else running.

EDGES is a log with integer ids; the published figures use UCI's. Without one, a log of UCI's size is generated.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from dtformer.synthetic import generate_log, write_log
from dtrt import Scorer
from experiments import print_table
from tgm_peer import Peer
from timing import brief_model, distinct_pairs, rate, seconds

TARGET_GFLOPS = 180  # The targets are for two cores of this speed, and scale with it.


def matmul_gflops() -> float:
    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    return 2 * 2048**3 / min(seconds(np.matmul, matrix, matrix) for _ in range(8)) / 1e9


def command_seconds(model: Path, src: np.ndarray, dst: np.ndarray) -> float:
    pairs = model.with_name("pairs.csv")
    np.savetxt(pairs, np.column_stack([src, dst]), "%d", ",", header="src,dst", comments="")
    command = [Path(sys.executable).with_name("dtrt"), "score", pairs, "--model", model, "--backend", "cpu"]
    command += ["--out", model.with_name("scores.csv")]
    return float(
        np.median(
            [seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3)]
        )
    )


@click.command(help=__doc__)
@click.argument("edges", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--snapshots", default=29, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(edges: Path | None, snapshots: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        if edges is None:
            write_log(edges := Path(scratch, "edges.csv"), *generate_log(60_000, 1900, seed))
        folders = {
            name: brief_model(edges, Path(scratch, name), preset=name, snapshots=snapshots, device="cpu")
            for name in ("default", "paper")
        }
        default, paper = (Scorer.load(folder, "cpu") for folder in folders.values())
        ids, history = np.array(default.stored.nodes.ids, np.int64), default.stored.features.history
        peer = Peer(history.ends, history.times // (default.stored.schema.clock.second or 1))

        def candidates() -> tuple[np.ndarray, np.ndarray]:
            sources = rng.choice(ids, 200, replace=False)
            lists = [rng.choice(ids, min(1000, len(ids)), replace=False) for _ in sources]
            return sources.repeat(len(lists[0])), np.concatenate(lists)

        gflops = matmul_gflops()
        tgm = rate(peer.score, lambda: distinct_pairs(np.arange(len(ids)), 3000, rng))
        million = distinct_pairs(ids, 10**6, rng)
        in_python = rate(default.score, lambda: million)
        rates = {
            "`Scorer.score`, default preset": (
                rate(default.score, lambda: distinct_pairs(ids, 200_000, rng)),
                35_000,
            ),
            "The same, 1,000 candidates per source": (rate(default.score, candidates), 60_000),
            "`Scorer.score`, paper preset": (rate(paper.score, lambda: distinct_pairs(ids, 5000, rng)), 700),
        }
        rates = {
            name: (measured, target * gflops / TARGET_GFLOPS) for name, (measured, target) in rates.items()
        }
        whole_process = len(million[0]) / command_seconds(folders["default"], *million)
        rates[f"`dtrt score`, {len(million[0]):,} rows"] = whole_process, 0.8 * in_python
        rates["`Scorer.score` on the same rows"] = in_python, 0
        rates["Default preset, calls of 1,000 pairs"] = (
            rate(default.score, lambda: distinct_pairs(ids, 1000, rng), 50),
            0,
        )
        rates["TGM's DyGFormer, patch 2"] = tgm, 0
        one_pair = 1000 / rate(default.score, lambda: distinct_pairs(ids, 1, rng), 1000)
        three_rows = command_seconds(folders["default"], *distinct_pairs(ids, 3, rng))

    click.echo(f"Matmul: {gflops:.0f} GFLOP/s, so targets are scaled by {gflops / TARGET_GFLOPS:.2f}.\n")
    rows = {
        name: {
            "Pairs/s": f"{measured:,.0f}",
            "Target": f"{target:,.0f}" if target else "",
            "Times TGM": f"{measured / tgm:.1f}",
        }
        for name, (measured, target) in rates.items()
    }
    print_table("", rows)
    click.echo(f"One pair: {one_pair:.2f} ms. `dtrt score` on three rows: {three_rows:.2f} s.")


if __name__ == "__main__":
    main()
