"""The default preset beside LightGBM and the rules, on the same edges and negatives. Finished runs are kept."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import click

import item_knn
import lightgbm_baseline
from dtformer.evaluation import MODEL, rank_edges
from dtformer.evaluation.saved import runtime_logits
from dtformer.settings import Settings, read_config
from experiments import (
    Ledger,
    files_argument,
    seeds_option,
    spread,
    threads_option,
    trained,
)
from reporting import identify, print_table

PROTOCOLS = {"snapshot": "default", "event": "paper"}


def measure(file: Path, threads: int, settings: dict[str, Any], split: str, edges: int) -> dict[str, Any]:
    with trained(file, threads, **settings) as (scorer, data, _, seconds):
        seed = settings["seed"]
        scorers = {
            MODEL: partial(runtime_logits, scorer.predictor),
            "LightGBM": lightgbm_baseline.Baseline(data, seed, threads).score,
        }
        if data.schema.bipartite:
            scorers |= item_knn.scorers(data, data.test if split == "test" else data.validation, threads)
        protocol, calibration = PROTOCOLS[settings["history"]], scorer.state.calibration
        result = rank_edges(
            data, scorers, calibration, protocol=protocol, split=split, edges=edges, seed=seed
        )
    return {
        "metrics": result.metrics["overall"],
        "calibration_error": result.calibration_error,
        "seconds": seconds,
    }


@click.command(help=__doc__)
@files_argument
@click.option(
    "--history", "histories", type=click.Choice(list(PROTOCOLS)), multiple=True, help="Default: both."
)
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="Settings to try instead.")
@click.option(
    "--split", type=click.Choice(["test", "validation"]), default="test", help="Tune on validation only."
)
@click.option("--edges", default=3000, show_default=True)
@seeds_option
@threads_option
@click.option("--ledger", type=click.Path(path_type=Path), default="quality.jsonl", show_default=True)
def main(
    files: list[Path],
    histories: list[str],
    config: Path | None,
    split: str,
    edges: int,
    seeds: int,
    threads: int,
    ledger: Path,
) -> None:
    names, changes = {file: identify(file)[0] for file in files}, read_config(config) if config else {}
    for history in histories or PROTOCOLS:
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for file, name in names.items():
            runs = []
            for seed in range(seeds):
                settings = changes | {"history": history, "seed": seed}
                key = {
                    "data": name,
                    "split": split,
                    "edges": edges,
                    "settings": Settings.of("default", settings).flat(),
                }
                runs.append(Ledger(ledger).run(key, partial(measure, file, threads, settings, split, edges)))
            mrr = {scorer: [run["metrics"][scorer]["mrr"] for run in runs] for scorer in runs[0]["metrics"]}
            for scorer, values in mrr.items():
                rows[scorer][name] = spread(values)
            rows[f"{MODEL} over LightGBM"][name] = f"{sum(mrr[MODEL]) / sum(mrr['LightGBM']) - 1:+.1%}"
            rows[f"{MODEL} AUC"][name] = spread(run["metrics"][MODEL]["auc"] for run in runs)
            rows["Calibration error, worst seed"][name] = (
                f"{max(run['calibration_error'] for run in runs):.3f}"
            )
            rows["Training seconds, worst seed"][name] = f"{max(run['seconds'] for run in runs):.0f}"
        print_table(f"MRR, {history} history, protocol {PROTOCOLS[history]}", rows)


if __name__ == "__main__":
    main()
