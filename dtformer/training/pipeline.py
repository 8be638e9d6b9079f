"""From a data set to a calibrated and tested network."""

import logging
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dtformer.data.dataset import Dataset, sample
from dtformer.data.negatives import Negatives
from dtformer.evaluation import MODEL, Evaluation, rank_edges
from dtformer.evaluation.ranking import NothingToRankError
from dtformer.network import DTFormer
from dtformer.network.eager import candidate_logits
from dtformer.settings import Settings
from dtformer.training.calibrating import fit_calibration
from dtformer.training.checkpoints import Checkpoints
from dtformer.training.loop import best_epoch, fit
from dtformer.training.processes import Processes
from dtrt.storage.calibration import Calibration
from dtrt.storage.manifest import Manifest
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Tombstones

_CALIBRATION_NEGATIVES = 4
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    epochs: list[dict[str, float]]
    best_epoch: int
    test: Evaluation | None
    """None after a refit, if test_edges is 0 or no edge can be ranked, and under torchrun in all ranks but 0."""


@dataclass(frozen=True)
class Fitted:
    """A network after its last epoch."""

    data: Dataset
    settings: Settings
    preset: str
    network: DTFormer
    curve: list[dict[str, float]]
    checkpoints: Checkpoints

    def report(self, test: Evaluation | None = None) -> Report:
        return Report(self.curve, best_epoch(self.curve), test)


def fit_network(
    data: Dataset,
    settings: Settings,
    preset: str,
    path: Path,
    processes: Processes,
    *,
    resume: bool,
    progress: bool,
    is_retrain: bool = False,
) -> Fitted:
    if processes.leads:
        many = f" in {processes.size} processes" if processes.size > 1 else ""
        training = settings.training
        size = f"up to {training.epochs:,} epochs of {training.epoch_size(len(data.training)):,} edges"
        for line in (*data.describe(), f"Training the {preset} preset on {processes.device}{many}: {size}."):
            _log.info("%s", line)
    checkpoints = Checkpoints(path, data, settings, processes, resume, is_retrain)
    network, curve = fit(data, settings, processes, checkpoints, progress and processes.leads)
    return Fitted(data, settings, preset, network, curve, checkpoints)


def finish(fitted: Fitted, tombstones: Tombstones, progress: bool) -> tuple[ModelState, Manifest, Report]:
    """Calibrate and test. The manifest lists no files yet."""
    data = fitted.data
    calibration, test = _calibrate_and_test(fitted.network, data, fitted.settings, progress)
    report = fitted.report(test)
    state = ModelState(data.schema, data.nodes, data.features, calibration, tombstones=tombstones)
    manifest = Manifest(
        **state.manifest_fields(),
        preset=fitted.preset,
        split=data.split_times(),
        settings=fitted.settings.flat(),
        training=asdict(report) | {"finished": int(time.time())},
    )
    return state, manifest, report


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
