"""Put a newly trained model in a folder, without losing the edges that the old one has observed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dtrt import folder as folders
from dtrt.errors import FolderError, InputError
from dtrt.folder import OBSERVED, Content
from dtrt.live.addition import Addition
from dtrt.live.admitting import carried, trained
from dtrt.live.applying import applied, number, observed
from dtrt.live.forgetting import without
from dtrt.live.tombstones import SECTION, Tombstone, recorded
from dtrt.stored import Stored

CHOICES = ("keep", "drop")
_DROP = "--observed drop to discard them"
_log = logging.getLogger(__name__)


def forgets(path: Path) -> list[Tombstone]:
    try:
        return recorded(folders.Folder.open(path))
    except FolderError:
        return []


def check_observed(path: Path, new: Stored, choice: str | None) -> None:
    """Before training: refuse if observed edges would be lost, or carried over, without the user having said so."""
    if choice not in (None, *CHOICES):
        raise InputError(f"--observed cannot be {choice!r}. Choose keep or drop.")
    if (left := _left_over(path, new, choice)) and choice is None:
        raise FolderError(
            f"{path} has observed edges that this log lacks: {len(left):,}. Add them to the log, "
            f"or pass --observed keep to carry them over, or {_DROP}."
        )


def replace_model(
    path: Path,
    new: Stored,
    manifest: Mapping[str, Any],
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
        kept = {SECTION: [one | {"trained": None} for one in tombstones]} if tombstones else {}
        folders.publish(path, new.manifest() | dict(manifest) | kept, {**files, **new.files()})


def _left_over(path: Path, new: Stored, choice: str | None) -> Addition | None:
    """What the folder has observed and the new model was not trained on, and the receipts of all of it."""
    if choice == "drop" or not (path / folders.MANIFEST).exists() or not any(path.glob(f"{OBSERVED}*")):
        return None
    try:
        old = folders.reading(path, Stored.load)
        addition = carried(observed(old), old, trained(old), new)
    except (FolderError, InputError) as error:
        raise FolderError(
            f"{path} has observed edges that cannot be carried over ({str(error).rstrip('.')}). "
            f"Choose another folder with --model, or pass {_DROP}."
        ) from error
    # Where the new log describes a node, that stands.
    nodes = number(new.nodes, addition, addition.described, {})
    return addition.describing_only(~new.described(nodes))
