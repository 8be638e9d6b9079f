"""The model that a folder keeps to roll back to. It never holds an edge or a node that the live one lacks."""

import logging
from collections.abc import Callable, Mapping

from dtrt.errors import DtrtError, FolderError
from dtrt.live.following import following
from dtrt.live.recognising import Period
from dtrt.storage.folder import Folder
from dtrt.storage.state import ModelState
from dtrt.storage.writing import Draft

type NewReference = Callable[[Folder, ModelState], Mapping[str, bytes]]
"""Gives the file that replaces reference pairs which show real edges. It takes a backend, so callers supply it."""
_log = logging.getLogger(__name__)


def kept_beside(
    today: ModelState, open_model: Callable[[], Folder | None], new_reference: NewReference, period: Period
) -> Draft | None:
    """A model with today's history, to keep as the previous one. One that cannot be kept holds nothing up."""
    try:
        if (folder := open_model()) is None:
            return None
        state = following(ModelState.load(folder), today, period)
        folder.check()
        return state.draft(folder.manifest, new_reference(folder, state))
    except DtrtError as error:
        _log.warning("The previous model is not kept for rolling back: %s.", error.without_hints.rstrip("."))
        return None


class NoRollbackError(FolderError):
    """The folder is sound, but has nothing to go back to."""


def rollback_target(folder: Folder) -> Folder:
    """The previous model, if it can serve wherever the live one does."""
    if (previous := folder.previous()) is None:
        raise NoRollbackError(
            f"{folder.path} keeps no previous model. It keeps one when training replaces another."
        )
    if lacking := folder.manifest.exports.keys() - previous.manifest.exports.keys():
        command = f"dtformer export --model {folder.path}" + " --fp16" * ("fp16" in lacking)
        raise NoRollbackError(f"The previous model lacks graphs that this one has. Run `{command}` first.")
    return previous
