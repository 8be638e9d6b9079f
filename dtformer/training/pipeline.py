"""From a log of edges to a model folder."""

import logging
import os
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from dtformer.data.dataset import Dataset, sample
from dtformer.data.negatives import Negatives
from dtformer.data.preparing import prepare
from dtformer.evaluation import MODEL, Evaluation, rank_edges
from dtformer.evaluation.ranking import NothingToRankError
from dtformer.network import DTFormer
from dtformer.network.eager import candidate_logits, pick_device
from dtformer.settings import Settings
from dtformer.training.calibrating import fit_calibration
from dtformer.training.checkpoints import Checkpoints
from dtformer.training.loop import best_epoch, fit
from dtformer.training.processes import join_processes
from dtrt.live import retraining
from dtrt.storage import folder as folders
from dtrt.storage.calibration import Calibration
from dtrt.storage.manifest import Manifest
from dtrt.storage.state import ModelState
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log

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
    reading, changes = ReadOptions.taken_from(options)
    settings = Settings.of(preset, changes)
    where = pick_device(device)
    path = Path(model)
    folders.check_destination(path, overwrite=overwrite)
    forgets = len(retraining.forgets(path))
    with join_processes(where) as processes:
        log = read_log(edges, reading)
        data = prepare(log, settings, snapshot, snapshots)
        state = ModelState(data.schema, data.nodes, data.features, Calibration())
        if processes.leads:
            retraining.check_observed(path, state, observed)
            many = f" in {processes.size} processes" if processes.size > 1 else ""
            for line in (*log.notes, *data.describe(), f"Training the {preset} preset on {where}{many}."):
                _log.info("%s", line)
        del log
        checkpoints = Checkpoints(path, data, settings, processes, resume)
        network, curve = fit(data, settings, processes, checkpoints, progress and processes.leads)
    if not processes.leads:
        return Report(curve, best_epoch(curve), None)

    calibration, test = _calibrate_and_test(network, data, settings, progress)
    report = Report(curve, best_epoch(curve), test)
    state = replace(state, calibration=calibration)
    manifest = Manifest(
        **state.manifest_fields(),
        preset=preset,
        split=data.split_times(),
        settings=settings.flat(),
        training=asdict(report),
    )
    weights = {folders.WEIGHTS: safetensors.torch.save(network.cpu().state_dict())}
    retraining.replace_model(
        path,
        state,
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
    logits = partial(candidate_logits, network, data.features)
    training = settings.training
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
