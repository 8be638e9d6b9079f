"""What each part of the default preset earns and costs: MRR on validation edges, and CPU time for a pair."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from dtformer.data.dataset import Dataset
from dtformer.evaluation import MODEL, rank_edges
from dtformer.evaluation.saved import runtime_logits
from dtrt import Scorer
from dtrt.history import Queries
from experiments import Ledger, files_argument, trained
from reporting import identify, print_table

VARIANTS: dict[str, dict[str, Any]] = {
    "The default": {},
    "No steps": {"step_partners": 0},
    "No node vectors": {"affinity_width": 0},
    "No summaries": {"summary_spans": []},
    "Encoders with nothing to read": {"channels": ["node"], "window": 2, "patch_sizes": [2]},
    "Joint encoders, twice as long and wide": {
        "joint": True,
        "window": 16,
        "patch_sizes": [8, 16],
        "channel_width": 8,
        "occurrence": "activity",
    },
}
EDGES, NEGATIVES = 4000, 100


def measure(file: Path, settings: dict[str, Any]) -> dict[str, float]:
    with trained(file, 1, history="event", **settings) as (scorer, data, _, _):
        scorers = {MODEL: partial(runtime_logits, scorer.predictor)}
        how = {"protocol": "craft", "split": "validation", "edges": EDGES, "negatives": NEGATIVES}
        result = rank_edges(data, scorers, scorer.state.calibration, **how)
        return {"mrr": result.metrics["overall"][MODEL]["mrr"], **microseconds(scorer, data)}


def microseconds(scorer: Scorer, data: Dataset) -> dict[str, float]:
    """For a pair, at the best of a few calls: in a ranking at one moment, and with a time of its own."""
    rng, index = np.random.default_rng(0), data.index

    def ranking() -> Queries:
        src = rng.choice(index.ends[:, 0], 50).repeat(1000)
        return scorer.state.features.queries(np.stack([src, rng.choice(index.ends[:, 1], len(src))], axis=1))

    def timed() -> Queries:
        ends = np.stack([rng.choice(side, 10_000) for side in index.ends.T], axis=1)
        return scorer.state.features.queries(ends, rng.choice(index.times, len(ends)))

    def each(queries: Queries) -> float:
        began = time.process_time()
        scorer.predictor.scores(queries)
        return (time.process_time() - began) / len(queries) * 1e6

    return {draw.__name__: min(each(draw()) for _ in range(5)) for draw in (ranking, timed)}


@click.command(help=__doc__)
@files_argument
@click.option("--epochs", default=6, show_default=True)
@click.option("--ledger", type=click.Path(path_type=Path), default="ablation.jsonl", show_default=True)
def main(files: list[Path], epochs: int, ledger: Path) -> None:
    rows: dict[str, dict[str, str]] = {variant: {} for variant in VARIANTS}
    for file in files:
        name = identify(file)[0]
        for variant, changes in VARIANTS.items():
            settings = changes | {"epochs": epochs}
            run = Ledger(ledger).run({"data": name, "settings": settings}, partial(measure, file, settings))
            rows[variant][name] = f"{run['mrr']:.3f}"
            rows[variant][f"{name}, microseconds"] = f"{run['ranking']:.2g}; {run['timed']:.2g}"
    print_table("", rows)


if __name__ == "__main__":
    main()
