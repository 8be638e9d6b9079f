"""The main figures, on real logs and beside the peers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speed.processes import Timing, ask, command, probe, rounded
from speed.wide import BRIEF, queries

DRAWS = {
    "ranking": "ranking",
    "ranking, nodes drawn by activity": "active_ranking",
    "random pairs": "pairs",
    "random pairs, by activity": "active_pairs",
}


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


def trained(edges: Path, model: Path, *options: Any) -> Timing:
    return command("dtformer", "train", edges, "--model", model, "--device", "cpu", *options)


def measure(
    logs: dict[str, tuple[Path, int]], large: Path | None, folder: Path, seed: int
) -> tuple[Peers, Table, dict[str, dict[str, str]]]:
    """The first log stands for UCI and the last for MathOverflow, with Beauty aside. `large` has ten million edges."""
    models = {name: folder / name for name in logs}
    shops = [name for name in logs if name == "Beauty"]
    first, *_, last = (name for name in logs if name not in shops)
    trainings = {
        name: trained(
            log, models[name], *(("--history", "event") if name in shops else ("--snapshots", snapshots))
        )
        for name, (log, snapshots) in logs.items()
    }
    small, wide, (edges, snapshots) = models[first], models[last], logs[first]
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
    in_turns, _ = ask("beside_trees", models=[small, wide], draws=list(DRAWS.values()), seed=seed)
    for name, model, ratios in zip((first, last), (small, wide), in_turns, strict=True):
        for (title, draw), ratio in zip(DRAWS.items(), ratios, strict=True):
            table.add(row := f"{name}, {title}", score(model, 200_000, draw), pairs=True)
            table.rows[row]["x LightGBM, in turns"] = f"{ratio:.2g}"
        timing = probe("first_call", model=model, seed=seed, draw="ranking", count=200_000)
        table.add(f"{name}, ranking, the first call", timing, pairs=True)
    table.add(f"{first}, random pairs, paper preset", score(paper, 5000), pairs=True)
    table.add(f"{first}, ranking, the host's share alone", probe("feed", model=small, seed=seed), pairs=True)

    def score_file(count: int) -> Timing:
        pairs, count = queries(small, seed, "pairs", count)
        arguments = "score", pairs, "--model", small, "--out", folder / "out.csv", "--backend", "cpu"
        return sorted(
            (command("dtrt", *arguments, count=count) for _ in range(3)), key=lambda one: one.seconds
        )[1]

    table.add("`dtrt score`, a million rows", score_file(10**6), pairs=True)
    timing = probe("call", model=wide, seed=seed, method="recommend", draw="sources", count=200)
    table.add(f"`recommend` on {last}, 200 sources a call", timing)
    for name in (last, *shops):
        table.add(
            f"`recommend` on {name}, one source",
            probe("recommend_one", model=models[name], seed=seed, new_time=False),
        )
    for name in shops:
        timing = probe("recommend_one", model=models[name], seed=seed, new_time=True)
        table.add(f"`recommend` on {name}, one source at a new time", timing)
    table.add("One pair", score(small, 1))
    table.add("`dtrt score`, three rows", replace(score_file(3), count=1))
    for name, timing in trainings.items():
        table.add(f"Train and export the default preset, {name}", timing)
    table.add(
        "Train the paper preset, edges", probe("train_steps", edges=edges, snapshots=snapshots, steps=10)
    )
    table.add(
        "Evaluate every test edge", command("dtformer", "evaluate", "--model", small, "--backend", "cpu")
    )
    if large:
        on = {"model": large / "model", "seed": seed}
        timing = probe("first_call", **on, draw="ranking", count=200_000)
        table.add("Ten million edges, ranking, the first call", timing, pairs=True)
        table.add(
            "The same, once every node is kept", probe("rank_when_warm", **on, count=200_000), pairs=True
        )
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
