"""The default preset under each protocol that FILES are known by. Finished runs are kept."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import dtformer
import item_knn
import lightgbm_baseline
from dtformer.evaluation import MODEL, rank_edges
from dtformer.evaluation.saved import runtime_logits
from dtformer.settings import Settings, read_config
from experiments import Ledger, files_argument, seeds_option, spread, threads_option, trained
from reporting import identify, print_table

Figures = dict[str, float]
PAPERS = ("UCI", "Bitcoin-OTC", "Email", "MathOverflow", "Reddit-Title", "Reddit-Body")


@dataclass(frozen=True)
class Run:
    file: Path
    threads: int
    settings: dict[str, Any]
    split: str
    edges: int
    peers: bool


def beside_peers(protocol: str, run: Run) -> Figures:
    with trained(run.file, run.threads, **run.settings) as (scorer, data, _, seconds):
        seed = run.settings["seed"]
        scorers = {MODEL: partial(runtime_logits, scorer.predictor)}
        if run.peers:
            scorers["LightGBM"] = lightgbm_baseline.Baseline(data, seed, run.threads).score
        if run.peers and data.schema.bipartite:
            scorers |= item_knn.scorers(data, getattr(data, run.split), run.threads)
        result = rank_edges(
            data,
            scorers,
            scorer.state.calibration,
            protocol=protocol,
            split=run.split,
            edges=run.edges,
            seed=seed,
        )
    overall = result.metrics["overall"]
    return {f"MRR, {name}": row["mrr"] for name, row in overall.items()} | {
        "AUC": overall[MODEL]["auc"],
        "Calibration error": result.calibration_error,
        "Training seconds": seconds,
    }


def published(run: Run) -> Figures:
    """AP takes every edge of the split, and MRR five times the usual sample."""
    with trained(run.file, run.threads, **run.settings) as (scorer, _, _, seconds):
        evaluate = partial(dtformer.evaluate, scorer.folder.path, split=run.split, seed=run.settings["seed"])
        ranked = evaluate(protocol="craft", negatives=100, edges=5 * run.edges).metrics["overall"][MODEL]
        paired = evaluate(protocol="dyglib", negatives=1).metrics["overall"][MODEL]
    return {"MRR, 100 negatives": ranked["mrr"], "AP": paired["ap"], "Training seconds": seconds}


def last_item(run: Run) -> Figures:
    """Every user's last item is the test, and the one before it the validation."""
    table = pd.read_csv(run.file)
    table["ts"] += table["pos"]  # The times are whole days.
    from_end = table.groupby("user")["pos"].transform("max") - table.pop("pos")
    place = ["test", "validation"].index(run.split)
    with trained(run.file, run.threads, table[from_end > place], **run.settings) as (scorer, _, _, seconds):
        result = dtformer.evaluate_held_out(table[from_end == place], scorer.folder.path)
    return {"Hits@10": result.hits, "NDCG@10": result.ndcg, "Training seconds": seconds}


@dataclass(frozen=True)
class Protocol:
    data_sets: tuple[str, ...]
    settings: dict[str, Any]
    measure: Callable[[Run], Figures]


PROTOCOLS = {
    "snapshot": Protocol(PAPERS, {"history": "snapshot"}, partial(beside_peers, "default")),
    "event": Protocol((*PAPERS, "MovieLens"), {"history": "event"}, partial(beside_peers, "paper")),
    "published": Protocol(("MOOC", "UCI", "Enron"), {"history": "event", "split": (70, 15, 15)}, published),
    "last-item": Protocol(("Beauty",), {"history": "event", "refit": True}, last_item),
}


@click.command(help=__doc__)
@files_argument
@click.option(
    "--protocol", "protocols", type=click.Choice(list(PROTOCOLS)), multiple=True, help="Default: all."
)
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="Settings to try instead.")
@click.option(
    "--split", type=click.Choice(["test", "validation"]), default="test", help="Tune on validation only."
)
@click.option("--edges", default=3000, show_default=True)
@click.option(
    "--peers/--no-peers", default=True, help="Also fit LightGBM and item-kNN, which no setting changes."
)
@seeds_option
@threads_option
@click.option("--ledger", type=click.Path(path_type=Path), default="quality.jsonl", show_default=True)
def main(
    files: list[Path],
    protocols: list[str],
    config: Path | None,
    seeds: int,
    threads: int,
    ledger: Path,
    **how: Any,
) -> None:
    names, changes = {file: identify(file)[0] for file in files}, read_config(config) if config else {}
    for title in protocols or PROTOCOLS:
        protocol = PROTOCOLS[title]
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for file in (file for file in files if names[file] in protocol.data_sets):
            runs = []
            for seed in range(seeds):
                settings = changes | protocol.settings | {"seed": seed}
                key = {"data": names[file], **how, "settings": Settings.of("default", settings).flat()}
                runs.append(
                    Ledger(ledger).run(key, partial(protocol.measure, Run(file, threads, settings, **how)))
                )
            figures = {figure: [run[figure] for run in runs] for figure in runs[0]}
            for figure, values in figures.items():
                rows[figure][names[file]] = spread(values)
            if trees := figures.get("MRR, LightGBM"):
                rows["Over LightGBM"][names[file]] = f"{sum(figures[f'MRR, {MODEL}']) / sum(trees) - 1:+.1%}"
        if rows:
            print_table(title, rows)


if __name__ == "__main__":
    main()
