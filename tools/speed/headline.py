"""The main figures, on real logs and beside the peers."""

from dataclasses import dataclass, replace
from pathlib import Path

from speed.processes import Timing, ask, command, probe, rounded
from speed.wide import BRIEF, queries


@dataclass(frozen=True)
class Peers:
    gflops: float
    tgm: Timing
    lightgbm: Timing

    def ratios(self, rate: float) -> dict[str, str]:
        return {
            "x TGM": rounded(rate / self.tgm.rate),
            "x LightGBM": f"{rate / self.lightgbm.rate:.2g}",
            "Per GFLOP": rounded(rate / self.gflops),
        }


class Table:
    def __init__(self, peers: Peers) -> None:
        self.rows: dict[str, dict[str, str]] = {}
        self._peers = peers

    def add(self, name: str, timing: Timing, *, pairs: bool = False) -> None:
        """A rate of `pairs` is also set beside the peers'."""
        self.rows[name] = {"Measured": str(timing)} | (self._peers.ratios(timing.rate) if pairs else {})


def trained(edges: Path, snapshots: int, model: Path) -> Timing:
    return command("dtformer", "train", edges, "--snapshots", snapshots, "--model", model, "--device", "cpu")


def measure(
    logs: dict[str, tuple[Path, int]], large: Path | None, folder: Path, seed: int
) -> tuple[Peers, Table, dict[str, dict[str, str]]]:
    """The first log stands for UCI and the last for MathOverflow. `large` holds the ten-million-edge case."""
    models = {name: folder / name for name in logs}
    trainings = [trained(*logs[name], model) for name, model in models.items()]
    (small, *_), (*_, wide), (edges, snapshots) = models.values(), models.values(), next(iter(logs.values()))
    probe(
        "train", edges=edges, model=(paper := folder / "paper"), preset="paper", snapshots=snapshots, **BRIEF
    )

    def score(model: Path, count: int, draw: str = "pairs") -> Timing:
        return probe("call", model=model, seed=seed, method="score", draw=draw, count=count)

    peers = Peers(
        ask("matmul")[0], probe("tgm", model=small, seed=seed), probe("lightgbm", model=small, seed=seed)
    )
    table = Table(peers)
    table.add("TGM's DyGFormer, pairs", peers.tgm, pairs=True)
    table.add("LightGBM's trees, pairs", peers.lightgbm, pairs=True)
    table.add("`Scorer.score`, default preset", score(small, 200_000), pairs=True)
    table.add("The same, 1,000 candidates for each source", score(small, 200_000, "ranking"), pairs=True)
    table.add("`Scorer.score`, paper preset", score(paper, 5000), pairs=True)
    table.add("Feature building alone, when ranking", probe("feed", model=small, seed=seed), pairs=True)

    def score_file(count: int) -> Timing:
        pairs, count = queries(small, seed, "pairs", count)
        arguments = "score", pairs, "--model", small, "--out", folder / "out.csv", "--backend", "cpu"
        return sorted(
            (command("dtrt", *arguments, count=count) for _ in range(3)), key=lambda one: one.seconds
        )[1]

    table.add("`dtrt score`, a million rows", score_file(10**6), pairs=True)
    nodes = ask("node_count", model=wide)[0]
    for name, count in (("200 sources", 200), ("one source", 1)):
        timing = probe("call", model=wide, seed=seed, method="recommend", draw="sources", count=count)
        table.add(
            f"`recommend`, {name} a call, candidates covered",
            replace(timing, count=count * nodes),
            pairs=True,
        )
    table.add("One pair", score(small, 1))
    table.add("`dtrt score`, three rows", replace(score_file(3), count=1))
    table.add(f"Train the default preset, {next(iter(logs))}", trainings[0])
    table.add(f"The same, {list(logs)[-1]}", trainings[-1])
    table.add(
        "Train the paper preset, edges", probe("train_steps", edges=edges, snapshots=snapshots, steps=10)
    )
    table.add(
        "Evaluate every test edge", command("dtformer", "evaluate", "--model", small, "--backend", "cpu")
    )
    if large:
        on = {"model": large / "model", "seed": seed}
        table.add("`Scorer.score` on ten million edges", score(on["model"], 200_000), pairs=True)
        table.add("Observe, 1,000 edges a call", probe("observe", **on, count=1000, calls=1000))
        table.add("Observe one edge", probe("observe", **on, count=1, calls=20_000))
        table.add(
            "Score, with three layers observed",
            probe("score_after_observing", **on, count=200_000),
            pairs=True,
        )
        table.add("The same, one pair", probe("score_after_observing", **on, count=1))

    shares = {name: ask("recall", model=model, seed=seed, sources=200)[0] for name, model in models.items()}
    recall = {
        label: {name: f"{pair[at]:.1%}" for name, pair in shares.items()}
        for at, label in enumerate(("Any destination", "`--exclude-seen`"))
    }
    return peers, table, recall
