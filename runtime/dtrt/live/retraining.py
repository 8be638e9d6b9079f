"""Put a newly trained model in a folder, without losing the edges that the old one has observed."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dtrt import folder as folders
from dtrt.errors import FolderError, InputError
from dtrt.folder import OBSERVED, Content
from dtrt.live.addition import Addition, Marks
from dtrt.live.admitting import in_training
from dtrt.live.applying import applied, observed
from dtrt.stored import Stored

CHOICES = ("keep", "drop")
_DROP = "--observed drop to discard them"
_log = logging.getLogger(__name__)


def check_observed(path: Path, new: Stored, choice: str | None) -> None:
    """Before training: refuse if observed edges would be lost, or carried over, without the user having said so."""
    if choice not in (None, *CHOICES):
        raise InputError(f"--observed cannot be {choice!r}. Choose keep or drop.")
    left = _left_over(path, new, choice)
    if left and len(left[0]) and choice is None:
        raise FolderError(
            f"{path} has observed edges that this log lacks: {len(left[0]):,}. Add them to the log, "
            f"or pass --observed keep to carry them over, or {_DROP}."
        )


def replace_model(
    path: Path,
    new: Stored,
    manifest: Mapping[str, Any],
    files: Mapping[str, Content],
    *,
    overwrite: bool,
    choice: str | None = None,
) -> None:
    """Edges that were observed during training are carried over too, unless all are to be dropped."""
    folders.check_destination(path, overwrite=overwrite)
    path.mkdir(parents=True, exist_ok=True)
    with folders.writing(path):
        folders.check_destination(path, overwrite=overwrite)  # Another writer may have finished first.
        if left := _left_over(path, new, choice):
            new = applied(new, *left)
            _log.info(
                "Observed edges that the log lacks, and that were carried over: %s.", f"{len(left[0]):,}"
            )
        folders.publish(path, new.manifest() | dict(manifest), {**files, **new.files()})


def _left_over(path: Path, new: Stored, choice: str | None) -> tuple[Addition, Marks] | None:
    """What the folder has observed and the new model was not trained on, and the receipts of all of it."""
    if choice == "drop" or not (path / folders.MANIFEST).exists() or not any(path.glob(f"{OBSERVED}*")):
        return None
    try:
        addition, receipts = observed(folders.reading(path, Stored.load))
        addition = addition.translated(new.schema)
    except (FolderError, InputError) as error:
        raise FolderError(
            f"{path} has observed edges that cannot be carried over ({str(error).rstrip('.')}). "
            f"Choose another folder with --model, or pass {_DROP}."
        ) from error
    # Where the new log describes a node, that stands.
    found = [new.nodes.indices([addition.ids[at] for at in addition.described], side) for side in (0, 1)]
    nodes = np.where(addition.is_item[addition.described], found[1], found[0])
    bare = ~new.described(nodes)
    addition = replace(
        addition, described=addition.described[bare], node_features=addition.node_features[bare]
    )
    return addition.only(~in_training(new, addition)), receipts
