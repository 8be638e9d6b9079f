"""What an evaluation found, as data and as text."""

from dataclasses import dataclass
from typing import Any

from dtformer.evaluation.protocols import PROTOCOLS

MODEL = "DTFormer"
COLUMNS = {
    "mrr": "MRR",
    "hits@1": "Hits@1",
    "hits@3": "Hits@3",
    "hits@10": "Hits@10",
    "auc": "AUC",
    "ap": "AP",
}
GROUPS = {"overall": "All edges", "repeated": "Repeated pairs", "new": "New pairs", "cold": "Cold nodes"}


@dataclass(frozen=True)
class Evaluation:
    protocol: str
    history: str
    split: str
    edges: int
    left_out: int
    """Further edges, which filtering left with no negatives."""
    negatives: int
    seed: int
    metrics: dict[str, dict[str, dict[str, float]]]
    """By group of edges and then by scorer. A group with no edges is left out."""
    calibration_error: float
    reliability: list[dict[str, float]]
    over_time: list[dict[str, Any]]
    at_training: "Evaluation | None" = None
    """For recent edges: how the model did on the held-out edges of its training, by the same protocol."""

    @property
    def title(self) -> str:
        return (
            f"Protocol {self.protocol}, {self.history} history: {self.edges:,} {self.split} edges, "
            f"each against {self.negatives:,} {PROTOCOLS[self.protocol]}."
        ) + (f" Left out for want of negatives: {self.left_out:,}." if self.left_out else "")

    def table(self, group: str) -> list[list[str]]:
        """A header, and then one row for each scorer."""
        first, *others = COLUMNS
        rows = [[f"{GROUPS[group]} ({self.metrics[group][MODEL]['edges']:,})", "MRR", "95% interval"]]
        rows[0] += [COLUMNS[column] for column in others]
        for name, row in self.metrics[group].items():
            interval = f"{row['mrr_low']:.3f}-{row['mrr_high']:.3f}"
            rows.append([name, f"{row[first]:.3f}", interval, *(f"{row[column]:.3f}" for column in others)])
        return rows

    def text(self, groups: tuple[str, ...] = tuple(GROUPS)) -> str:
        tables = [
            "\n".join(
                f"{name:<26}{mrr:>6}{interval:>14}" + "".join(f"{cell:>9}" for cell in cells)
                for name, mrr, interval, *cells in self.table(group)
            )
            for group in groups
            if group in self.metrics
        ]
        error = f"Expected calibration error: {self.calibration_error:.3f}"
        return "\n\n".join([self.title, *tables, error, *self._beside_training()])

    def _beside_training(self) -> list[str]:
        if self.at_training is None:
            return []
        lines = [f"{'':<26}{'MRR':>6}{'95% interval':>14}{'Best rule':>11}{'Calibration error':>19}"]
        for name, one in ((f"At training ({self.at_training.split})", self.at_training), ("Recent", self)):
            rows = one.metrics["overall"]
            rule = max(row["mrr"] for scorer, row in rows.items() if scorer != MODEL)
            _, mrr, interval, *_ = one.table("overall")[1]
            lines.append(f"{name:<26}{mrr:>6}{interval:>14}{rule:>11.3f}{one.calibration_error:>19.3f}")
        then, now = (one.metrics["overall"][MODEL] for one in (self.at_training, self))
        verdict = "The intervals show no drop since training."
        if now["mrr_high"] < then["mrr_low"]:
            verdict = (
                "The model does worse than at training. `dtformer retrain` trains it on today's history."
            )
        return ["\n".join(lines), verdict]

    def __str__(self) -> str:
        return self.text()
