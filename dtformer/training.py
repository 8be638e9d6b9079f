"""From a log of edges to a model folder."""

import logging
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from dtformer.calibrating import fit_calibration
from dtformer.dataset import Dataset, sample
from dtformer.eager import contest_logits, pick_device
from dtformer.evaluation import MODEL, NEGATIVES, evaluate
from dtformer.fitting import fit
from dtformer.negatives import Negatives
from dtformer.network import DTFormer
from dtformer.settings import Settings
from dtrt import folder as folders
from dtrt.stored import Stored
from dtrt.tables import ReadOptions, read_log

_CALIBRATION_NEGATIVES = 4
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    protocol: str
    test: dict[str, dict[str, float]]
    """Metrics by scorer: the model and each baseline."""
    epochs: list[dict[str, float]]
    best_epoch: int

    def __str__(self) -> str:
        header = "".join(f"{name.upper().replace('HITS', 'Hits'):>9}" for name in self.test[MODEL])
        rows = (
            f"{name:<11}" + "".join(f"{value:>9.3f}" for value in row.values())
            for name, row in self.test.items()
        )
        return "\n".join([f"Test: {self.protocol}", " " * 11 + header, *rows])


def train(
    edges: Any,
    model: str | os.PathLike[str] = "model",
    *,
    preset: str = "default",
    snapshot: str | None = None,
    snapshots: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Train on a file or a data frame, and save the model folder.

    `options` are the reading options (src, time_unit, bipartite, ...) and any of the settings (epochs, seed, ...).
    """
    reading = ReadOptions(
        **{field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
    )
    settings, where = Settings.of(preset, options), pick_device(device)
    folders.check_destination(Path(model), overwrite=overwrite)
    log = read_log(edges, reading)
    data = Dataset.prepare(log, settings, snapshot, snapshots)
    for line in (*log.notes, *data.describe(), f"Training the {preset} preset on {where}."):
        _log.info("%s", line)
    del log

    network, curve = fit(data, settings, where, progress)
    training = settings.training
    rng = np.random.default_rng([training.seed, 1])
    held_out = Negatives(data, data.validation, _CALIBRATION_NEGATIVES).draw(
        sample(data.validation, training.validation_edges, rng), rng
    )
    calibration = fit_calibration(contest_logits(network, data.features, held_out))
    report = Report(
        protocol=f"{settings.features.history} history, filtered, {min(training.test_edges, len(data.test)):,} "
        f"test edges against {NEGATIVES:,} negatives each",
        test=evaluate(
            network, data, data.test, training.test_edges, np.random.default_rng([training.seed, 2]), progress
        ),
        epochs=curve,
        best_epoch=1 + int(np.argmin([epoch["validation_loss"] for epoch in curve])),
    )

    stored = Stored(data.schema, data.nodes, data.features, calibration)
    times = data.features.history.times
    split = {"validation_from": int(times[data.validation.start]), "test_from": int(times[data.test.start])}
    manifest = {
        **stored.manifest(),
        "preset": preset,
        "split": split,
        "training": vars(report),
        "settings": settings.flat(),
    }
    weights = safetensors.torch.save(network.cpu().state_dict())
    folders.create(
        Path(model), manifest, {"weights.safetensors": weights, **stored.files()}, overwrite=overwrite
    )
    return report


def load_network(folder: folders.Folder, stored: Stored) -> DTFormer:
    # On top of the paper preset, which changes nothing: a setting added later must mean what its absence meant.
    network = DTFormer(Settings.of("paper", folder.manifest["settings"]), stored.features)
    network.load_state_dict(safetensors.torch.load(folder.read("weights.safetensors")))
    return network.eval().requires_grad_(False)
