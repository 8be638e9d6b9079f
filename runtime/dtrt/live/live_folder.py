"""A model folder's history in memory: what is saved, what is observed and not yet saved, and keeping them in step."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Generic, TypeVar

from dtrt.errors import FolderError, InputError
from dtrt.live import admitting, tombstones
from dtrt.live.addition import Addition
from dtrt.live.applying import applied, without_seen
from dtrt.live.forgetting import Removal, forgetting, without
from dtrt.storage import folder as folders
from dtrt.storage.folder import OBSERVED, Folder
from dtrt.storage.layers import should_merge
from dtrt.storage.state import ModelState, history_files, layer_name, trained_files

T = TypeVar("T")
Handover = tuple[tuple[Addition, ...], int]
"""Unsaved additions, and how many forgets came before them."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observed:
    added: int
    skipped: int
    """Edges that were recognised, and not counted again."""
    new_nodes: int


@dataclass(frozen=True)
class Version(Generic[T]):
    """A folder as it was last read or written, and what has been observed since."""

    folder: Folder
    network: T
    saved: ModelState
    """What the folder holds."""
    state: ModelState
    """That, with the unsaved additions on top. Calls use this one."""
    unsaved: tuple[Addition, ...] = ()


class LiveFolder(Generic[T]):
    """Writers take turns. A reader takes `version` once, which never changes, and so needs no lock."""

    def __init__(self, path: str | os.PathLike[str], open_network: Callable[[Folder], T]) -> None:
        self._open_network = open_network
        self._lock = threading.Lock()
        self._networks: dict[str, T] = {}
        self.version = folders.reading(path, self._opened)
        self.path = Path(path).absolute()
        _OPEN.add(self)

    def _network(self, folder: Folder) -> T:
        # Kept across attempts, so that the next can reach the newest layer before a busy writer replaces it.
        if folder.weights_hash not in self._networks:
            self._networks = {folder.weights_hash: self._open_network(folder)}
        return self._networks[folder.weights_hash]

    def _opened(self, folder: Folder) -> Version[T]:
        network = self._network(folder)
        saved = ModelState.load(folder)
        folder.check()
        return Version(folder, network, saved, saved)

    def observe(
        self, addition: Addition, *, allow_gap: bool = False, skip_known: bool = False, save: bool = False
    ) -> Observed:
        with self._changing(save) as version:
            state = version.state
            forgotten = version.folder.manifest.forgotten
            fresh = admitting.admitted(
                state, forgotten, _translated(addition, state), allow_gap=allow_gap, skip_known=skip_known
            )
            version = _with(version, fresh)
            self.version = self._written(version) if save else version
        return Observed(len(fresh), len(addition) - len(fresh), len(version.state.nodes) - len(state.nodes))

    def handover(self) -> Handover:
        version = self.version
        return version.unsaved, len(version.folder.manifest.forgotten)

    def adopt(self, handover: Handover) -> None:
        """Take on what another LiveFolder has not saved."""
        with self._lock:
            self.version = _replayed(self.version, _surviving(handover, self.version.folder))

    def save(self) -> None:
        if not self.version.unsaved:
            self.refresh()
            return
        with self._changing(True) as version:
            self.version = self._written(version)

    def refresh(self) -> bool:
        with self._lock:
            before = self.version
            self.version = folders.reading(self.path, self._caught_up)
            return self.version.state is not before.state

    def close(self) -> None:
        with self._lock:
            if count := sum(map(len, self.version.unsaved)):
                _log.warning("%s was closed with %d observed edges that were not saved.", self.path, count)

    def forget(self, removal: Removal) -> int:
        """Gives how many edges went."""
        with self._changing(True) as version:
            state, manifest = version.state, version.folder.manifest
            tombstone = forgetting(state, removal, manifest.forgotten)
            rest = without(state, [tombstone])
            manifest = replace(
                manifest,
                **rest.manifest_fields(),
                files={name: file for name, file in manifest.files.items() if OBSERVED not in name},
                forgotten=[*manifest.forgotten, tombstone],
            )
            folder = folders.publish(self.path, manifest, rest.files())
            saved = ModelState.load(folder)
            self.version = Version(folder, version.network, saved, saved)
        return len(state.history) - len(rest.history)

    @contextmanager
    def _changing(self, on_disk: bool) -> Iterator[Version[T]]:
        """The version to start from. The caller sets `version` last, so that a failure changes nothing."""
        with self._lock:
            if not on_disk:
                yield self.version
                return
            while True:
                with folders.writing(self.path):
                    folder = Folder.open(self.path)
                    if folder.weights_hash in self._networks:
                        yield self._caught_up(folder)
                        return
                # It was retrained. Opening the new network may store engines, which needs the folder's lock.
                folders.reading(self.path, self._network)

    def _caught_up(self, folder: Folder) -> Version[T]:
        """The folder's state, with the unsaved additions on top."""
        version = self.version
        if folder.manifest == version.folder.manifest:
            return version
        unsaved = _surviving(self.handover(), folder)
        if folder.weights_hash != version.folder.weights_hash:
            opened = self._opened(folder)
            return _replayed(opened, _carried(unsaved, version.saved, opened.state))
        if history_files(folder) == history_files(version.folder) and not unsaved:
            return replace(version, folder=folder)
        alike = trained_files(folder) == trained_files(version.folder)
        saved = ModelState.load(folder, version.saved if alike else None)
        return _replayed(Version(folder, version.network, saved, saved), unsaved)

    def _written(self, version: Version[T]) -> Version[T]:
        if not version.unsaved:
            return version
        state, manifest = version.state, version.folder.manifest
        kept = {layer.file for layer in state.layers}
        listed = {name: file for name, file in manifest.files.items() if OBSERVED not in name or file in kept}
        folder = folders.publish(self.path, replace(manifest, files=listed), state.layer_files())
        layers = (
            replace(layer, file=folder.manifest.files[layer_name(at)])
            for at, layer in enumerate(state.layers)
        )
        state = replace(state, layers=tuple(layers))
        return Version(folder, version.network, state, state)


def _with(version: Version[T], addition: Addition) -> Version[T]:
    state = applied(version.state, addition)
    if state is version.state:
        return version
    unsaved = [*version.unsaved, addition]
    while len(unsaved) > 1 and should_merge(*(len(one) + len(one.ids) for one in unsaved[-2:])):
        unsaved[-2:] = [unsaved[-2].followed_by(unsaved[-1])]
    return Version(version.folder, version.network, version.saved, state, tuple(unsaved))


def _replayed(version: Version[T], unsaved: tuple[Addition, ...]) -> Version[T]:
    # Another process may have saved some of them: a retry that it served, or a fork of this one.
    saved = version.state
    for addition in unsaved:
        version = _with(version, without_seen(saved, _translated(addition, saved)))
    return version


def _surviving(handover: Handover, folder: Folder) -> tuple[Addition, ...]:
    unsaved, forgets = handover
    return tuple(tombstones.surviving(addition, folder.manifest.forgotten[forgets:]) for addition in unsaved)


def _carried(unsaved: tuple[Addition, ...], old: ModelState, new: ModelState) -> tuple[Addition, ...]:
    if not unsaved:
        return ()
    addition = reduce(Addition.followed_by, unsaved)
    _translated(addition, new)
    return (admitting.carried(addition, old, old.history, new),)


def _translated(addition: Addition, state: ModelState) -> Addition:
    try:
        return addition if addition.schema is state.schema else addition.translated(state.schema)
    except InputError as error:
        raise FolderError(
            "The folder was retrained and cannot take these edges, because ",
            error,
            ". Load it and observe them again.",
        ) from error


_OPEN: "weakref.WeakSet[LiveFolder[Any]]" = weakref.WeakSet()


def _unlock_all() -> None:
    """A fork copies a lock, but not the thread that holds it."""
    for live in _OPEN:
        live._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
