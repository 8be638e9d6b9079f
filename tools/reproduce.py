"""Reproduce the paper's Tables 1 to 3 and Figure 4. Stop it at any time: finished runs are kept."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from dtformer.evaluation import MODEL, rank_edges
from dtformer.evaluation.saved import runtime_logits
from dtformer.settings import Settings
from experiments import (
    Ledger,
    files_argument,
    seeds_option,
    spread,
    threads_option,
    trained,
)
from reporting import identify, print_table

BASIC = ["node", "edge"]
SIZES = [2, 4, 8, 16, 32]
# Each part's metrics, and its rows as changes to the paper preset.
PARTS: dict[str, tuple[list[str], dict[str, dict[str, Any]]]] = {
    "table1": (["mrr", "auc", "ap"], {"DTFormer": {}}),
    "table2": (
        ["auc", "ap"],
        {
            "Node and edge": {"channels": BASIC},
            **{f"+ {name}": {"channels": [*BASIC, name]} for name in ("position", "occurrence", "intersect")},
            "All five": {},
        },
    ),
    "table3": (["mrr", "auc", "ap"], {mode.upper(): {"intersect": mode} for mode in ("gru", "mlp", "sum")}),
    "figure4": (
        ["auc", "ap"],
        {", ".join(map(str, SIZES[-n:])): {"window": 256, "patch_sizes": SIZES[-n:]} for n in range(1, 6)},
    ),
}
# The paper's features and loss on a network as narrow as the default preset's, for a few CPU minutes a run.
NARROW = {
    **{
        name: value
        for name, value in vars(Settings.of("default").network).items()
        if name not in ("patch_sizes", "head_product")
    },
    "ages": [2**power for power in range(9)],
    "learning_rate": 3e-3,
    "averaging": 0.98,
    "batch_edges": 32,
    "epoch_edges": 6400,
    "epochs": 3,
    "validation_edges": 1000,
}


def measure(file: Path, threads: int, settings: dict[str, Any], ranked_edges: int) -> dict[str, float]:
    with trained(file, threads, preset="paper", history="event", **settings) as (
        scorer,
        data,
        report,
        seconds,
    ):

        def metrics(**options: Any) -> dict[str, float]:
            scorers, calibration = (
                {MODEL: partial(runtime_logits, scorer.predictor)},
                scorer.state.calibration,
            )
            result = rank_edges(
                data, scorers, calibration, protocol="paper", seed=settings["seed"], **options
            )
            return result.metrics["overall"][MODEL]

        # AUC and AP need one negative an edge, so they can afford every test edge. The second is a spare.
        classified = metrics(negatives=2)
        result = {
            "auc": classified["auc"],
            "ap": classified["ap"],
            "epochs": len(report.epochs),
            "seconds": seconds,
        }
        if ranked_edges:
            result |= {
                name: value for name, value in metrics(edges=ranked_edges).items() if name.startswith("mrr")
            }
        return result


@click.command(help=__doc__)
@files_argument
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Default: all four.")
@click.option("--narrow", is_flag=True, help="Use the default preset's width and a short schedule.")
@click.option("--minutes", default=0.0, help="Train each run for only as many epochs as fit in this time.")
@click.option("--edges", default=3000, show_default=True, help="Test edges to rank for MRR.")
@seeds_option
@threads_option
@click.option("--ledger", type=click.Path(path_type=Path), default="reproduce.jsonl", show_default=True)
def main(
    files: list[Path],
    parts: list[str],
    narrow: bool,
    minutes: float,
    edges: int,
    seeds: int,
    threads: int,
    ledger: Path,
) -> None:
    names = {file: identify(file)[0] for file in files}
    for part in parts or PARTS:
        metrics, variants = PARTS[part]
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for file, name in names.items():
            mode = "mlp" if part == "table1" and name in ("Email", "MathOverflow") else "sum"
            for label, changes in variants.items():
                runs = []
                for seed in range(seeds):
                    settings = (
                        {"intersect": mode, "seed": seed, "minutes": minutes}
                        | (NARROW if narrow else {})
                        | changes
                    )
                    ranked = edges * ("mrr" in metrics)
                    key = {"data": name, "ranked_edges": ranked, **settings}
                    runs.append(Ledger(ledger).run(key, partial(measure, file, threads, settings, ranked)))
                rows[label] |= {
                    f"{name} {metric.upper()}": spread(run[metric] for run in runs) for metric in metrics
                }
        print_table(part, rows)


if __name__ == "__main__":
    main()
