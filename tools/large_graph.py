"""What steps and node vectors give the quieter nodes of a large generated graph with communities and sequences."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch

from dtformer.data.dataset import Dataset
from dtformer.data.preparing import prepare
from dtformer.evaluation import metrics
from dtformer.evaluation.protocols import Protocol
from dtformer.network.eager import candidate_logits
from dtformer.settings import Settings
from dtformer.training.pipeline import fit_network
from dtformer.training.processes import Processes
from dtrt.features import FeatureBuilder
from dtrt.tables.readers.log import read_log
from reporting import print_table

VARIANTS = {
    "The default": {},
    "No steps": {"step_partners": 0},
    "No steps and no node vectors": {"step_partners": 0, "affinity_width": 0},
}
BUSIEST = 2**15 - 1
COMMUNITY, LOCAL, VISIT, FOLLOWS = 2000, 0.8, 4, 0.5


def generate(edges: int, nodes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Visits of a few edges. Each goes to the successor of the last destination, or else mostly to the community."""
    weight = np.r_[0, np.minimum(rng.pareto(1.5, nodes) + 1, 1000).cumsum()]

    def draw(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.minimum(weight.searchsorted(rng.uniform(weight[low], weight[high]), "right") - 1, high - 1)

    def near(node: np.ndarray) -> np.ndarray:
        local = rng.random(len(node)) < LOCAL
        low = np.where(local, node - node % COMMUNITY, 0)
        return draw(low, np.where(local, np.minimum(low + COMMUNITY, nodes), nodes))

    visits = edges // VISIT
    src, successor = draw(np.zeros(visits, int), np.full(visits, nodes)), near(np.arange(nodes))
    dst = [near(src)]
    while len(dst) < VISIT:
        dst.append(np.where(rng.random(visits) < FOLLOWS, successor[dst[-1]], near(src)))
    times = 1_767_225_600 + rng.integers(120 * 86400, size=visits) + 60 * np.arange(VISIT)[:, None]
    return pd.DataFrame({"src": np.tile(src, VISIT), "dst": np.concatenate(dst), "time": times.ravel()})


def bands(data: Dataset, edges: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Test edges by how many of their ends are among the busiest nodes."""
    index = data.index
    is_busy = np.zeros(len(data.nodes), bool)
    is_busy[np.diff(index.by_node.starts).argsort()[-BUSIEST:]] = True
    busy_ends = is_busy[index.ends[data.test_start :]].sum(axis=1)
    chosen = {"A busy end": busy_ends > 0, "No busy end": busy_ends == 0}
    return {
        name: data.test_start + rng.permutation(flags.nonzero()[0])[:edges] for name, flags in chosen.items()
    }


@click.command(help=__doc__)
@click.option("--edges", default=10**7, show_default=True)
@click.option("--epochs", default=2, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(edges: int, epochs: int, seed: int) -> None:
    rng, shared = np.random.default_rng(seed), {"history": "event", "epochs": epochs, "seed": seed}
    whole = prepare(read_log(generate(edges, edges // 10, rng)), Settings.of("default", shared))
    protocol = Protocol("craft", whole, whole.test, 100, seed)
    drawn = {name: protocol.draw(positions) for name, positions in bands(whole, 2000, rng).items()}
    rows: dict[str, dict[str, str]] = {}
    for variant, changes in VARIANTS.items():
        settings, built = Settings.of("default", shared | changes), whole.features
        vectors = built.vectors if settings.features.affinity_width else None
        data = replace(whole, features=FeatureBuilder(built.history, built.grid, settings.features, vectors))
        with tempfile.TemporaryDirectory() as folder:
            alone = Processes(torch.device("cpu"))
            fitted = fit_network(data, settings, "default", Path(folder), alone, resume=False, progress=False)
        rows[variant] = {}
        for name, (lists, kept) in drawn.items():
            logits = candidate_logits(fitted.network, data.features, lists)
            rows[variant][name] = f"{(1 / metrics.ranks(logits[:, 0], logits[:, 2:], kept)).mean():.3f}"
    print_table("MRR, 100 negatives", rows)


if __name__ == "__main__":
    main()
