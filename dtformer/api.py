"""`train` and `retrain`. Each ends in one step that puts new weights, with their graphs, in the model folder."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch

from dtexport.publishing import traced
from dtformer.data.admitting import admitted_log
from dtformer.data.preparing import prepare, prepare_again
from dtformer.network.eager import pick_device
from dtformer.settings import Settings
from dtformer.training.pipeline import Fitted, Report, finish, fit_network
from dtformer.training.processes import join_processes
from dtrt.backends.reference import made_up_reference
from dtrt.errors import BackendError, Hint
from dtrt.live import replacing
from dtrt.storage.calibration import Calibration
from dtrt.storage.folder import WEIGHTS, digest, reading
from dtrt.storage.manifest import Precision
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Tombstones
from dtrt.storage.writing import Draft, check_destination
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log

_log = logging.getLogger(__name__)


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
    allow_gap: bool = False,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Train on a file or a data frame, and save a model folder that is ready to score with.

    `options` are the reading options (src, time_unit, bipartite, ...) and any of the settings (epochs, seed, ...).
    """
    read_options, changes = ReadOptions.taken_from(options)
    settings = Settings.of(preset, changes)
    settings.check_size()
    where = pick_device(device)
    path = Path(model)
    check_destination(path, overwrite=overwrite)
    tombstones = replacing.tombstones_in(path)
    with join_processes(where) as processes:
        # Only the leader needs to see the folder.
        tombstones = Tombstones.from_bytes(processes.from_leader(tombstones.to_bytes()))
        log, tombstones = admitted_log(read_log(edges, read_options), path, tombstones, allow_gap)
        data = prepare(log, settings, snapshot, snapshots)
        if processes.leads:
            replacing.check_observed(
                path, ModelState(data.schema, data.nodes, data.features, Calibration()), observed
            )
            for note in log.notes:
                _log.info("%s", note)
        del log
        fitted = fit_network(data, settings, preset, path, processes, resume=resume, progress=progress)
    if not processes.leads:
        return fitted.report()
    next_state = partial(replacing.from_log, choice=observed)
    return _install(path, fitted, tombstones, next_state, overwrite=overwrite, progress=progress)


def retrain(
    model: str | os.PathLike[str] = "model",
    *,
    device: str = "auto",
    resume: bool = False,
    progress: bool = False,
    **changes: Any,
) -> Report:
    """Train anew on a folder's own history, with its own snapshots and settings, or with these `changes` to them."""
    where = pick_device(device)
    path = Path(model)
    manifest, state = reading(path, lambda folder: (folder.manifest, ModelState.load(folder)))
    settings = Settings.saved(manifest.settings, changes)
    settings.check_size()
    check_destination(path, overwrite=True)
    with join_processes(where) as processes:
        state = replacing.honouring_old_forgets(state)
        data, tombstones = prepare_again(state, settings), state.tombstones
        del state
        fitted = fit_network(
            data,
            settings,
            manifest.preset,
            path,
            processes,
            resume=resume,
            progress=progress,
            is_retrain=True,
        )
    if not processes.leads:
        return fitted.report()
    return _install(path, fitted, tombstones, replacing.from_history, overwrite=True, progress=progress)


def _install(
    path: Path,
    fitted: Fitted,
    tombstones: Tombstones,
    next_state: Callable[[Path, ModelState], ModelState],
    *,
    overwrite: bool,
    progress: bool,
) -> Report:
    state, manifest, report = finish(fitted, tombstones, progress)
    network = fitted.network.cpu().requires_grad_(False)
    weights = safetensors.torch.save(network.state_dict())
    # Whatever precision a server runs the old model in, it needs of the new one.
    old = replacing.live_model(path)
    precisions: list[Precision] = ["fp32", "fp16"] if old and "fp16" in old.manifest.exports else ["fp32"]
    try:
        exports, files = traced(network, state, digest(weights), precisions)
    except BackendError as error:
        raise BackendError(
            error, f". {path} is as it was", Hint(", and {} takes this run up from here", "resume", True), "."
        ) from error
    draft = Draft(replace(manifest, exports=exports), {WEIGHTS: weights, **files})
    replacing.replace_model(
        path, draft, partial(next_state, path, state), made_up_reference, overwrite=overwrite
    )
    fitted.checkpoints.clear()
    return report
