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
from typing import Any

from dtrt.caller import CALLER
from dtrt.errors import FolderError, InputError
from dtrt.live.addition import Addition
from dtrt.live.admitting import admitted, without_seen
from dtrt.live.applying import applied
from dtrt.live.following import following
from dtrt.live.forgetting import Removal, forgetting
from dtrt.live.handover import Handover
from dtrt.live.overlaps import carried, without_overlap_since
from dtrt.live.previous import NewReference, kept_beside, rollback_target
from dtrt.live.recognising import Period
from dtrt.storage.folder import CHECKPOINTS, OBSERVED, Folder, reading
from dtrt.storage.layers import should_merge
from dtrt.storage.state import ModelState, history_files, layer_name, trained_files
from dtrt.storage.writing import BusyError, Draft, publish, writing

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observed:
    added: int
    skipped: int
    """Edges that were recognised, and not counted again."""
    new_nodes: int


@dataclass(frozen=True)
class Version[T]:
    """A folder as it was last read or written, and what has been observed since."""

    folder: Folder
    network: T
    saved: ModelState
    """What the folder holds."""
    state: ModelState
    """That, with the unsaved additions on top. Calls use this one."""
    unsaved: tuple[Addition, ...] = ()


class LiveFolder[T]:
    """Writers take turns. A reader takes `version` once, which never changes, and so needs no lock."""

    def __init__(
        self, path: str | os.PathLike[str], open_network: Callable[[Folder], T], *, mmap: bool = False
    ) -> None:
        self._open_network = open_network
        self.mmap = mmap
        self._lock = threading.Lock()
        self._networks: dict[str, T] = {}
        self.version = reading(path, self._opened)
        self.path = Path(path).absolute()
        _OPEN.add(self)

    def _network(self, folder: Folder) -> T:
        # Kept across attempts, so that the next can reach the newest layer before a busy writer replaces it.
        if folder.weights_hash not in self._networks:
            self._networks = {folder.weights_hash: self._open_network(folder)}
        return self._networks[folder.weights_hash]

    def _opened(self, folder: Folder) -> Version[T]:
        network = self._network(folder)
        saved = ModelState.load(folder, mmap=self.mmap)
        folder.check()
        return Version(folder, network, saved, saved)

    def observe(
        self,
        addition: Addition,
        *,
        allow_gap: bool = False,
        skip_known: bool = False,
        again: bool = False,
        save: bool = False,
    ) -> Observed:
        with self._changing(save) as version:
            state = version.state
            fresh = admitted(
                state, _translated(addition, state), allow_gap=allow_gap, skip_known=skip_known, again=again
            )
            version = _with(version, fresh)
            self.version = self._written(version) if save else version
        return Observed(len(fresh), len(addition) - len(fresh), len(version.state.nodes) - len(state.nodes))

    def handover(self) -> Handover:
        version = self.version
        return Handover.of(version.unsaved, version.saved)

    def adopt(self, handover: Handover) -> None:
        """Take on what another LiveFolder has not saved."""
        with self._lock:
            self.version = _replayed(self.version, handover.surviving(self.version.saved.tombstones))

    def save(self) -> None:
        if not self.version.unsaved:
            self.refresh()
            return
        with self._changing(True) as version:
            self.version = self._written(version)

    def refresh(self) -> bool:
        with self._turn():
            before = self.version
            self.version = reading(self.path, self._caught_up)
            return self.version.state is not before.state

    def close(self) -> None:
        with self._lock:
            if count := sum(map(len, self.version.unsaved)):
                _log.warning("%s was closed with %d observed edges that were not saved.", self.path, count)

    def forget(self, removal: Removal, new_reference: NewReference) -> int:
        """Gives how many edges went."""
        with self._changing(True) as version:
            folder = version.folder
            rest = forgetting(version.state, removal)
            period = Period.left_by(rest.tombstones.forgets[-1:], rest.schema.clock)
            previous = kept_beside(rest, folder.previous, new_reference, period)
            draft = rest.draft(folder.manifest, new_reference(folder, rest))
            removed = len(version.state.history) - len(rest.history)
            # An unfinished run learned from those edges, and could not go on without them.
            for checkpoint in self.path.glob(CHECKPOINTS) if removed else ():
                checkpoint.unlink(missing_ok=True)
            self._restart(publish(self.path, draft, previous), version.network)
        return removed

    def rollback(self) -> None:
        """The previous network is opened first, so a model that cannot run here never becomes the live one."""
        while True:
            previous = reading(self.path, rollback_target)
            network = self._open_network(previous)  # This may store engines, which needs the folder's lock.
            with self._changing(True) as version:
                folder, today = version.folder, version.state
                latest = rollback_target(folder)
                if latest.weights_hash == previous.weights_hash:
                    state = following(ModelState.load(latest), today)
                    latest.check()
                    drafts = state.draft(latest.manifest, {}), today.draft(folder.manifest, {})
                    self._restart(publish(self.path, *drafts), network)
                    return

    def _restart(self, folder: Folder, network: T) -> None:
        saved = ModelState.load(folder, mmap=self.mmap)
        self._networks = {folder.weights_hash: network}
        self.version = Version(folder, network, saved, saved)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        caller, lock = CALLER.get(), self._lock
        if not lock.acquire(timeout=caller.lock_seconds):
            raise BusyError(
                f"Another thread has been changing {self.path} for {caller.lock_seconds:g} seconds. Try again."
            )
        try:
            caller.check()
            yield
        finally:
            lock.release()

    @contextmanager
    def _changing(self, on_disk: bool) -> Iterator[Version[T]]:
        """The version to start from. The caller sets `version` last, so that a failure changes nothing."""
        with self._turn():
            if not on_disk:
                yield self.version
                return
            while True:
                with writing(self.path):
                    folder = Folder.open(self.path)
                    if folder.weights_hash in self._networks:
                        yield self._caught_up(folder)
                        return
                # It was retrained. Opening the new network may store engines, which needs the folder's lock.
                reading(self.path, self._network)

    def _caught_up(self, folder: Folder) -> Version[T]:
        """The folder's state, with the unsaved additions on top."""
        version = self.version
        if folder.manifest == version.folder.manifest:
            return version
        if folder.weights_hash != version.folder.weights_hash:
            opened = self._opened(folder)
            return _replayed(opened, _carried(_surviving(version, opened.saved), version.saved, opened.saved))
        if history_files(folder) == history_files(version.folder) and not version.unsaved:
            return replace(version, folder=folder)
        alike = trained_files(folder) == trained_files(version.folder)
        saved = ModelState.load(folder, version.saved if alike else None, mmap=self.mmap)
        return _replayed(Version(folder, version.network, saved, saved), _surviving(version, saved))

    def _written(self, version: Version[T]) -> Version[T]:
        if not version.unsaved:
            return version
        state, manifest = version.state, version.folder.manifest
        kept = {layer.file for layer in state.layers}
        listed = {name: file for name, file in manifest.files.items() if OBSERVED not in name or file in kept}
        folder = publish(self.path, Draft(replace(manifest, files=listed), state.unsaved_layer_files()))
        layers = (
            replace(layer, file=folder.manifest.files[layer_name(at)])
            for at, layer in enumerate(state.layers)
        )
        state = replace(state, layers=tuple(layers))
        return Version(folder, version.network, state, state)


def _with[T](version: Version[T], addition: Addition) -> Version[T]:
    state = applied(version.state, addition)
    if state is version.state:
        return version
    unsaved = [*version.unsaved, addition]
    while len(unsaved) > 1 and should_merge(*(len(one) + len(one.ids) for one in unsaved[-2:])):
        unsaved[-2:] = [unsaved[-2].followed_by(unsaved[-1])]
    return Version(version.folder, version.network, version.saved, state, tuple(unsaved))


def _replayed[T](version: Version[T], unsaved: tuple[Addition, ...]) -> Version[T]:
    # Another process may have saved some of them: a retry that it served, or a fork of this one.
    saved = version.state
    for addition in unsaved:
        version = _with(version, without_seen(saved, _translated(addition, saved)))
    return version


def _surviving[T](version: Version[T], saved: ModelState) -> tuple[Addition, ...]:
    """A version's unsaved additions, less what has been forgotten or saved by others on the way to `saved`."""
    unsaved = version.unsaved
    if len(saved.tombstones.forgets) > len(version.saved.tombstones.forgets):
        unsaved = Handover.of(unsaved, version.saved).surviving(saved.tombstones)
    if saved.schema != version.saved.schema:
        return unsaved
    return tuple(without_overlap_since(version.saved, saved, addition) for addition in unsaved)


def _carried(unsaved: tuple[Addition, ...], old: ModelState, new: ModelState) -> tuple[Addition, ...]:
    if not unsaved:
        return ()
    addition = reduce(Addition.followed_by, unsaved)
    _translated(addition, new)
    return (carried(addition, old, old.history, new),)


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
