"""From a log of edges to a model folder."""

import logging
import os
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from dtformer.calibrating import fit_calibration
from dtformer.dataset import sample
from dtformer.eager import contest_logits, pick_device
from dtformer.evaluation import MODEL, Evaluation, rank_edges
from dtformer.evaluation.ranking import NothingToRankError
from dtformer.fitting import fit
from dtformer.negatives import Negatives
from dtformer.network import DTFormer
from dtformer.preparing import prepare
from dtformer.settings import Settings
from dtrt import folder as folders
from dtrt.stored import Stored
from dtrt.tables import ReadOptions, read_log

_CALIBRATION_NEGATIVES = 4
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    epochs: list[dict[str, float]]
    best_epoch: int
    test: Evaluation | None
    """None after a refit, if test_edges is 0, or if no edge can be ranked."""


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
    data = prepare(log, settings, snapshot, snapshots)
    for line in (*log.notes, *data.describe(), f"Training the {preset} preset on {where}."):
        _log.info("%s", line)
    del log

    network, curve = fit(data, settings, where, progress)
    logits, training = partial(contest_logits, network, data.features), settings.training
    rng = np.random.default_rng([training.seed, 1])
    positions = sample(data.validation, training.validation_edges, rng)
    calibration = fit_calibration(
        logits(Negatives(data, data.validation, _CALIBRATION_NEGATIVES).draw(positions, rng))
    )
    test = None
    if data.test and training.test_edges:
        try:
            test = rank_edges(
                data,
                {MODEL: logits},
                calibration,
                edges=training.test_edges,
                seed=training.seed,
                progress=progress,
            )
        except NothingToRankError as error:
            _log.warning("%s", error)
    report = Report(curve, 1 + int(np.argmin([epoch["validation_loss"] for epoch in curve])), test)

    stored = Stored(data.schema, data.nodes, data.features, calibration)
    manifest = stored.manifest() | {
        "preset": preset,
        "split": data.split_times(),
        "settings": settings.flat(),
        "training": asdict(report),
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
