"""From a log of edges to a model folder."""

import logging
import os
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from dtformer.calibrating import fit_calibration
from dtformer.checkpoints import Checkpoints
from dtformer.dataset import Dataset, sample
from dtformer.eager import EagerRunner, contest_logits, pick_device
from dtformer.evaluation import MODEL, Evaluation, rank_edges
from dtformer.evaluation.ranking import NothingToRankError
from dtformer.fitting import best_epoch, fit
from dtformer.negatives import Negatives
from dtformer.network import DTFormer
from dtformer.preparing import prepare
from dtformer.settings import Settings
from dtformer.team import join_team
from dtrt import Scorer
from dtrt import folder as folders
from dtrt.backends import Backend
from dtrt.calibration import Calibration
from dtrt.live import retraining
from dtrt.stored import Stored
from dtrt.tables import ReadOptions, read_log

_CALIBRATION_NEGATIVES = 4
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    epochs: list[dict[str, float]]
    best_epoch: int
    test: Evaluation | None
    """None after a refit, if test_edges is 0 or no edge can be ranked, and under torchrun in all ranks but 0."""


def train(
    edges: Any,
    model: str | os.PathLike[str] = "model",
    *,
    preset: str = "default",
    snapshot: str | None = None,
    snapshots: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    resume: bool = False,
    observed: str | None = None,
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
    path = Path(model)
    folders.check_destination(path, overwrite=overwrite)
    forgets = len(retraining.forgets(path))
    with join_team(where) as team:
        log = read_log(edges, reading)
        data = prepare(log, settings, snapshot, snapshots)
        stored = Stored(data.schema, data.nodes, data.features, Calibration())
        if team.leads:
            retraining.check_observed(path, stored, observed)
            many = f" in {team.size} processes" * (team.size > 1)
            for line in (*log.notes, *data.describe(), f"Training the {preset} preset on {where}{many}."):
                _log.info("%s", line)
        del log
        checkpoints = Checkpoints(path, data, settings, team, resume)
        network, curve = fit(data, settings, team, checkpoints, progress and team.leads)
    if not team.leads:
        return Report(curve, best_epoch(curve), None)

    calibration, test = _calibrate_and_test(network, data, settings, progress)
    report = Report(curve, best_epoch(curve), test)
    manifest = {
        "preset": preset,
        "split": data.split_times(),
        "settings": settings.flat(),
        "training": asdict(report),
    }
    weights = {"weights.safetensors": safetensors.torch.save(network.cpu().state_dict())}
    retraining.replace_model(
        path,
        replace(stored, calibration=calibration),
        manifest,
        weights,
        overwrite=overwrite,
        choice=observed,
        forgets_before=forgets,
    )
    checkpoints.clear()
    return report


def _calibrate_and_test(
    network: DTFormer, data: Dataset, settings: Settings, progress: bool
) -> tuple[Calibration, Evaluation | None]:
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
    return calibration, test


def load_network(folder: folders.Folder, stored: Stored) -> DTFormer:
    # On top of the paper preset, which changes nothing: a setting added later must mean what its absence meant.
    network = DTFormer(Settings.of("paper", folder.manifest["settings"]), stored.features)
    network.load_state_dict(safetensors.torch.load(folder.read("weights.safetensors")))
    return network.eval().requires_grad_(False)


def eager_scorer(model: str | os.PathLike[str], device: str, threads: int) -> Scorer:
    """A Scorer that runs the network in PyTorch, to compare the backends with."""

    def backend(folder: folders.Folder) -> Backend:
        return Backend("pytorch", EagerRunner(load_network(folder, Stored.load(folder)).to(device)))

    return Scorer(model, backend, threads)
