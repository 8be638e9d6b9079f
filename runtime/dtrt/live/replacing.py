"""Put a newly trained model in a folder, with all that the folder has observed and none of what it has forgotten."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dtrt.errors import FolderError, Hint, InputError
from dtrt.live.addition import Addition
from dtrt.live.applying import applied, as_addition, number, observed
from dtrt.live.following import following
from dtrt.live.forgetting import without
from dtrt.live.overlaps import carried, copies, trained
from dtrt.live.previous import NewReference, kept_beside
from dtrt.live.recognising import (
    Forgotten,
    Period,
    by_old_forgets,
    either,
    joined,
    missed,
    recognised,
    recorded,
    sparing,
)
from dtrt.storage.folder import MANIFEST, OBSERVED, WEIGHTS, WITH_MODEL, Folder, digest, reading
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Tombstones
from dtrt.storage.writing import Draft, check_destination, publish, writing

CHOICES = ("keep", "drop")
_DROP = Hint(", or pass {} to discard them", "observed", "drop")
_LOCK_SECONDS = 1800  # A finished run is worth a long wait.
_SAW_IT = "What was forgotten during training is left out of the history, though the weights saw it."
_log = logging.getLogger(__name__)


def live_model(path: Path) -> Folder | None:
    """None if there is none, or if its manifest is damaged. Training may replace such a one."""
    try:
        return Folder.open(path)
    except FolderError:
        return None


def tombstones_in(path: Path) -> Tombstones:
    if live_model(path) is None and not ((path / MANIFEST).exists() and any(path.glob("tombstones.*"))):
        return Tombstones()
    try:
        return reading(path, Tombstones.load)
    except FolderError as error:
        raise FolderError(
            f"{path} has forgotten edges that could not be kept out (",
            error,
            "). Choose another folder",
            WITH_MODEL,
            ".",
        ) from error


def forgotten_in(log: Addition, path: Path, tombstones: Tombstones) -> Forgotten:
    """What a new model must not learn or store."""
    forgotten = recognised(tombstones, log)
    if tombstones.old:
        forgotten = either(forgotten, by_old_forgets(tombstones.old, log))
    if not forgotten.edges.any():
        return forgotten
    try:
        old = reading(path, partial(ModelState.load, mmap=True))
        edges = log.only(forgotten.edges).translated(replace(old.schema, edge_encoders=[], node_encoders=[]))
    except (FolderError, InputError):
        return forgotten
    held = copies(old, edges, old.history)[0]
    if tombstones.old:  # An older version may have trained on what it had forgotten.
        held -= copies(old, edges, trained(old))[0]
    return sparing(forgotten, held)


def check_observed(path: Path, new: ModelState, choice: str | None) -> None:
    """Before training: refuse if observed edges would be lost, or carried over, without the user having said so."""
    if choice not in (None, *CHOICES):
        raise InputError(Hint("{}", "observed"), f" cannot be {choice!r}. Choose keep or drop.")
    if (left := _left_over(path, new, choice)) and choice is None:
        raise FolderError(
            f"{path} has observed edges that this log lacks: {len(left):,}. "
            "Add them to the log, or run `dtformer retrain`",
            Hint(", or pass {} to carry them over", "observed", "keep"),
            _DROP,
            ".",
        )
    if (old := live_model(path)) and old.manifest.edges > len(new.history) + len(left or ()):
        _log.warning(
            "This log has fewer edges than the history that it will replace. A rollback does not bring edges back, "
            "but a `dtrt backup` keeps them."
        )


def replace_model(
    path: Path,
    network: Draft,
    next_state: Callable[[], ModelState],
    new_reference: NewReference,
    *,
    overwrite: bool,
) -> Folder:
    """One step from the old model to the new. `next_state` is called once no other writer can change the folder."""
    check_destination(path, overwrite=overwrite)
    path.mkdir(parents=True, exist_ok=True)
    with writing(path, _LOCK_SECONDS):
        check_destination(path, overwrite=overwrite)  # Another writer may have finished first.
        old = live_model(path)
        if old and old.manifest.exports.keys() - network.manifest.exports.keys():
            raise FolderError(
                f"{path} was exported meanwhile, and the new model lacks those graphs. Run the command again",
                Hint(" with {}", "resume", True),
                ".",
            )
        state = next_state()
        state = replace(state, tombstones=replace(state.tombstones, old=()))
        previous = kept_beside(state, lambda: _to_keep(old, network), new_reference, Period())
        return publish(path, state.draft(network.manifest, network.files), previous)


def _to_keep(old: Folder | None, network: Draft) -> Folder | None:
    """A run that is repeated gives the same weights, and must not cost the model before them."""
    weights = network.files[WEIGHTS]
    if old and isinstance(weights, bytes) and digest(weights) == old.weights_hash:
        return old.previous() or old
    return old


def from_log(path: Path, new: ModelState, choice: str | None) -> ModelState:
    """The next state, for a model that was trained on a log. It has the tombstones of when its training began."""
    known_forgets = len(new.tombstones.forgets)
    tombstones = tombstones_in(path)
    if known_forgets:  # The log may have shown more edges of the forgotten ids.
        tombstones = joined(tombstones, new.tombstones)
    new = replace(new, tombstones=tombstones)
    if len(tombstones.forgets) > known_forgets:
        whole = as_addition(new)
        edges, ids = missed(tombstones, known_forgets, whole, whole)
        period = Period.left_by(tombstones.forgets[known_forgets:], new.schema.clock)
        new = without(new, Forgotten(edges | period.lacks(whole.edges.times), ids), period)
        _log.info(_SAW_IT)
    if choice == "drop":
        return replace(new, tombstones=replace(tombstones, receipts=tombstones.receipts[:0]))
    if (left := _left_over(path, new, choice)) is not None:
        new = applied(new, left)
        _log.info("Observed edges that the log lacks, and that were carried over: %s.", f"{len(left):,}")
    return honouring_old_forgets(new)


def from_history(path: Path, new: ModelState) -> ModelState:
    """The next state, for a model that was trained on the folder's own history, which may have changed since."""
    today = honouring_old_forgets(ModelState.load(Folder.open(path)))
    if today.tombstones.old:
        _log.warning(
            "An older version's hashes of forgotten ids are now removed. "
            "From here on, keep those ids out of the logs and exports that you give."
        )
    if meanwhile := today.tombstones.forgets[len(new.tombstones.forgets) :]:
        _log.info(_SAW_IT)
    try:
        return following(new, today, Period.left_by(meanwhile, new.schema.clock))
    except InputError as error:
        raise FolderError(
            f"{path} was trained anew meanwhile, and ", error, ". Run the command again."
        ) from error


def honouring_old_forgets(state: ModelState) -> ModelState:
    """An older version may have trained on what it had forgotten. Edges observed since are new, and stay.

    Rebuilding also seals the receipts, which those forgets left as they were.
    """
    if not state.tombstones.old:
        return state
    whole = as_addition(state)
    edges, ids = by_old_forgets(state.tombstones.old, whole)
    edges[len(state.history.segments[0]) :] = False
    forgotten = Forgotten(edges, ids & ~np.isin(np.arange(len(ids)), whole.edges.ends[~edges]))
    state = replace(state, tombstones=recorded(state.tombstones, whole, Forgotten(edges, ids)))
    return without(state, forgotten, Period())


def _left_over(path: Path, new: ModelState, choice: str | None) -> Addition | None:
    """What the folder has observed and the new model was not trained on, and the receipts of all of it."""
    if choice == "drop" or not (path / MANIFEST).exists() or not any(path.glob(f"{OBSERVED}*")):
        return None
    try:
        old = reading(path, ModelState.load)
        addition = carried(observed(old), old, trained(old), new)
    except (FolderError, InputError) as error:
        raise FolderError(
            f"{path} has observed edges that cannot be carried over (",
            error,
            "). Train as before, or choose another folder",
            WITH_MODEL,
            _DROP,
            ".",
        ) from error
    # Where the new log describes a node, that stands.
    nodes = number(new.nodes, addition, addition.featured_nodes, {})
    return addition.only_node_features(~new.has_features(nodes))
