"""The rows that have a target."""

from dataclasses import dataclass, replace
from pathlib import Path

from speed.processes import Timing, ask, command, duration, probe, rounded
from speed.wide import BRIEF, queries

TARGET_GFLOPS = 180  # The targets are for two cores of this speed, and scale with it.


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
        self._peers, self._scale = peers, peers.gflops / TARGET_GFLOPS

    def add(
        self, name: str, timing: Timing, target: float = 0, *, pairs: bool = False, scaled: bool = True
    ) -> None:
        """The target is a rate, or seconds if the timing has a count of 1."""
        scale, row = (
            self._scale if scaled else 1,
            {"Measured": str(timing), "Target": "", "Scaled": "", "Met": ""},
        )
        if target and timing.count == 1:
            met = [timing.seconds <= target / by for by in (1, scale)]
            row |= {"Target": duration(target), "Scaled": duration(target / scale) * scaled}
        elif target:
            met = [timing.rate >= target * by for by in (1, scale)]
            row |= {"Target": rounded(target), "Scaled": rounded(target * scale) * scaled}
        if target:
            row["Met"] = "yes" if all(met) else "**unscaled**" if met[0] else "**no**"
        ratios = self._peers.ratios(timing.rate)
        self.rows[name] = row | (ratios if pairs else dict.fromkeys(ratios, ""))


def trained(edges: Path, snapshots: int, model: Path) -> Timing:
    timing = command(
        "dtformer", "train", edges, "--snapshots", snapshots, "--model", model, "--device", "cpu"
    )
    command("dtformer", "export", "--model", model)
    return timing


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
    probe("export", model=paper)

    def score(model: Path, count: int, draw: str = "pairs") -> Timing:
        return probe("call", model=model, seed=seed, method="score", draw=draw, count=count)

    peers = Peers(
        ask("matmul")[0], probe("tgm", model=small, seed=seed), probe("lightgbm", model=small, seed=seed)
    )
    table = Table(peers)
    table.add("TGM's DyGFormer, pairs", peers.tgm, pairs=True)
    table.add("LightGBM's trees, pairs", peers.lightgbm, pairs=True)
    table.add("`Scorer.score`, default preset", usual := score(small, 200_000), 35_000, pairs=True)
    if large:
        half = score(large / "model", 200_000)
    table.add(
        "The same, 1,000 candidates for each source", score(small, 200_000, "ranking"), 60_000, pairs=True
    )
    table.add("`Scorer.score`, paper preset", score(paper, 5000), 700, pairs=True)
    table.add("Feature building alone, when ranking", probe("feed", model=small, seed=seed), 2e6, pairs=True)

    def score_file(count: int) -> Timing:
        pairs, count = queries(small, seed, "pairs", count)
        arguments = "score", pairs, "--model", small, "--out", folder / "out.csv", "--backend", "cpu"
        return sorted(
            (command("dtrt", *arguments, count=count) for _ in range(3)), key=lambda one: one.seconds
        )[1]

    table.add(
        "`dtrt score`, a million rows, against 80% of `Scorer.score`",
        score_file(10**6),
        0.8 * score(small, 10**6).rate,
        pairs=True,
        scaled=False,
    )
    nodes = ask("node_count", model=wide)[0]
    for name, count in (("200 sources", 200), ("one source", 1)):
        timing = probe("call", model=wide, seed=seed, method="recommend", draw="sources", count=count)
        table.add(
            f"`recommend`, {name} a call, candidates covered",
            replace(timing, count=count * nodes),
            1.5e6,
            pairs=True,
        )
    table.add("One pair", score(small, 1), 1e-3)
    table.add("`dtrt score`, three rows", replace(score_file(3), count=1), 1)
    table.add(f"Train the default preset, {next(iter(logs))}", trainings[0], 180)
    table.add(f"The same, {list(logs)[-1]}", trainings[-1], 900)
    table.add(
        "Train the paper preset, edges", probe("train_steps", edges=edges, snapshots=snapshots, steps=10), 100
    )
    table.add(
        "Evaluate every test edge", command("dtformer", "evaluate", "--model", small, "--backend", "cpu"), 120
    )
    if large:
        on = {"model": large / "model", "seed": seed}
        table.add("Ten million edges: read and index", probe("read", edges=large / "edges.csv"), 30)
        table.add("Load them", probe("load", model=on["model"]), 1)
        table.add(
            "Score on them, against half the rate above", half, usual.rate / 2, pairs=True, scaled=False
        )
        table.add(
            "Observe, 1,000 edges a call", probe("observe", **on, count=1000, calls=1000), 1e5, scaled=False
        )
        table.add("Observe one edge", probe("observe", **on, count=1, calls=20_000), 1e-3, scaled=False)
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
