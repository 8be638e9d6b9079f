"""Put a newly trained model in a folder, without losing the edges that the old one has observed."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dtrt.errors import FolderError, Hint, InputError
from dtrt.live.addition import Addition
from dtrt.live.admitting import carried, trained
from dtrt.live.applying import applied, number, observed
from dtrt.live.forgetting import without
from dtrt.storage import folder as folders
from dtrt.storage.folder import OBSERVED, Content
from dtrt.storage.manifest import Manifest, Tombstone
from dtrt.storage.state import ModelState

CHOICES = ("keep", "drop")
_DROP = Hint(", or pass {} to discard them", "observed", "drop")
_log = logging.getLogger(__name__)


def forgets(path: Path) -> list[Tombstone]:
    try:
        return folders.Folder.open(path).manifest.forgotten
    except FolderError:
        return []


def check_observed(path: Path, new: ModelState, choice: str | None) -> None:
    """Before training: refuse if observed edges would be lost, or carried over, without the user having said so."""
    if choice not in (None, *CHOICES):
        raise InputError(Hint("{}", "observed"), f" cannot be {choice!r}. Choose keep or drop.")
    if (left := _left_over(path, new, choice)) and choice is None:
        raise FolderError(
            f"{path} has observed edges that this log lacks: {len(left):,}. Add them to the log",
            Hint(", or pass {} to carry them over", "observed", "keep"),
            _DROP,
            ".",
        )


def replace_model(
    path: Path,
    new: ModelState,
    manifest: Manifest,
    files: Mapping[str, Content],
    *,
    overwrite: bool,
    choice: str | None,
    forgets_before: int,
) -> None:
    """Edges that were observed during training are carried over too, unless all are to be dropped. So are forgets."""
    folders.check_destination(path, overwrite=overwrite)
    path.mkdir(parents=True, exist_ok=True)
    with folders.writing(path):
        folders.check_destination(path, overwrite=overwrite)  # Another writer may have finished first.
        tombstones = forgets(path)
        if meanwhile := tombstones[forgets_before:]:
            new = without(new, meanwhile)
            _log.info(
                "What was forgotten during training is left out of the history, though the weights saw it."
            )
        if (left := _left_over(path, new, choice)) is not None:
            new = applied(new, left)
            _log.info("Observed edges that the log lacks, and that were carried over: %s.", f"{len(left):,}")
        kept = [replace(one, trained=None) for one in tombstones]
        folders.publish(
            path, replace(manifest, **new.manifest_fields(), forgotten=kept), {**files, **new.files()}
        )


def _left_over(path: Path, new: ModelState, choice: str | None) -> Addition | None:
    """What the folder has observed and the new model was not trained on, and the receipts of all of it."""
    if choice == "drop" or not (path / folders.MANIFEST).exists() or not any(path.glob(f"{OBSERVED}*")):
        return None
    try:
        old = folders.reading(path, ModelState.load)
        addition = carried(observed(old), old, trained(old), new)
    except (FolderError, InputError) as error:
        raise FolderError(
            f"{path} has observed edges that cannot be carried over (",
            error,
            "). Choose another folder",
            folders.WITH_MODEL,
            _DROP,
            ".",
        ) from error
    # Where the new log describes a node, that stands.
    nodes = number(new.nodes, addition, addition.featured_nodes, {})
    return addition.only_node_features(~new.has_features(nodes))
