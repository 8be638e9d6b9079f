"""Change a model folder. Replacing the manifest is the only step that counts, so every write is all or nothing."""

import logging
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from dtrt.caller import CALLER
from dtrt.errors import FolderError, Hint
from dtrt.storage.folder import (
    CHECKPOINTS,
    MANIFEST,
    OWN_FILE,
    PREVIOUS,
    WITH_MODEL,
    Folder,
    file_digest,
    manifest_bytes,
)
from dtrt.storage.formats import format_needed
from dtrt.storage.manifest import Manifest
from dtrt.storage.syncing import sync_file, sync_folder

Content = bytes | NDArray[Any]
_LOCK = ".lock"
_QUIET_SECONDS = 1.0
_log = logging.getLogger(__name__)


class BusyError(FolderError):
    """Another writer holds the folder."""


@dataclass(frozen=True)
class Draft:
    """A model that is not saved yet: its manifest, and files to add to those that it lists."""

    manifest: Manifest
    files: Mapping[str, Content] = field(default_factory=dict)


class Access(NamedTuple):
    """Who may use a folder's files. New files take it on, so that a `chmod` or a `chown` lasts."""

    mode: int
    owner: int
    group: int

    @classmethod
    def of(cls, folder: Path) -> "Access | None":
        """The manifest's owner, and only the rights that all the model's files give. None if there is no model."""
        try:
            manifest = (folder / MANIFEST).stat()
        except FileNotFoundError:
            return None
        mode = stat.S_IMODE(manifest.st_mode)
        for entry in os.scandir(folder):
            if OWN_FILE.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    mode &= entry.stat().st_mode
        return cls(mode, manifest.st_uid, manifest.st_gid)

    def give(self, file: Path) -> None:
        if hasattr(os, "chown"):
            with suppress(OSError):  # A user may set only a group of their own, and only root an owner.
                os.chown(file, -1, self.group)
                os.chown(file, self.owner, -1)
        with suppress(OSError):  # Some file systems have no modes.
            file.chmod(self.mode)


def check_destination(path: Path, *, overwrite: bool) -> None:
    """Refuse a place where saving a new model would fail, or would harm something."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FolderError(
            f"{nearest} is not a folder that can be written to. Choose another", WITH_MODEL, "."
        )
    # Unlike glob, this fails on a folder that it cannot list.
    there = path.iterdir() if path.exists() else ()
    names = {file.name for file in there if not file.match(CHECKPOINTS)}
    own = {name for name in names if OWN_FILE.fullmatch(name)}
    if own and MANIFEST in names:
        if not overwrite:
            raise FolderError(
                f"{path} already holds a model. Choose another folder",
                WITH_MODEL,
                Hint(", or pass {}", "overwrite", True),
                ".",
            )
    elif any(not name.startswith(".") for name in names - own):
        raise FolderError(
            f"{path} holds other files and no model. Choose a new or empty folder", WITH_MODEL, "."
        )


@contextmanager
def writing(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Hold the folder's lock, after waiting up to `seconds` for it: by default, as long as the caller will."""
    from filelock import FileLock, Timeout  # Only writers pay for the import.

    seconds = CALLER.get().lock_seconds if seconds is None else seconds
    deadline = time.monotonic() + seconds
    try:
        path.stat()  # Or the lock would bring a deleted folder back.
        lock = FileLock(path / _LOCK)
        try:
            held = lock.acquire(min(_QUIET_SECONDS, seconds), poll_interval=0.002)
        except Timeout:
            _log.warning("Another process is writing to %s. Waiting up to %g seconds for it.", path, seconds)
            held = lock.acquire(max(deadline - time.monotonic(), 0), poll_interval=0.002)
        with held:
            yield
    except Timeout:
        raise BusyError(
            f"Another process has held {path / _LOCK} for {seconds:g} seconds. Try again, or stop that process."
        ) from None
    except OSError as error:
        raise FolderError(f"Could not write to {path}: {error.strerror or error}.") from error


def publish(path: Path, model: Draft, previous: Draft | None = None) -> Folder:
    """Make a model the folder's, with another to roll back to if one is given. The caller must be `writing`."""
    access = Access.of(path)
    added: list[Path] = []

    def stored(draft: Draft) -> dict[str, Any]:
        """Write the files, and give the manifest that lists them."""
        listed = dict(draft.manifest.files)
        for name, content in draft.files.items():
            content_hash = _content_digest(content)
            listed[name] = name.replace(".", f".{content_hash}.")
            file = path / listed[name]
            if not file.exists():
                added.append(file)
            elif file_digest(file) == content_hash:
                continue
            write_file(file, content, access)
        plain = replace(draft.manifest, files=listed).to_json()
        return plain | {"format_version": format_needed(plain)}

    try:
        if previous is not None:
            kept = stored(previous)
            manifest = replace(model.manifest, previous_files=sorted(kept["files"].values()))
            model = Draft(manifest, {**model.files, PREVIOUS: manifest_bytes(kept)})
        plain = stored(model)
        sync_folder(path)
        write_file(path / MANIFEST, manifest_bytes(plain), access)
    except Exception:
        # Not on an interrupt, which could arrive just after the manifest has begun to list these files.
        for file in added:
            file.unlink(missing_ok=True)
        raise
    sync_folder(path)
    folder = Folder(path, Manifest.from_json(plain))
    _remove_unlisted(folder)
    return folder


def _remove_unlisted(folder: Folder) -> None:
    # An engine carries its graph's hash, so it lives exactly as long as that graph.
    live = {name.split(".")[1] for name in folder.manifest.every_file}
    for file in folder.path.iterdir():
        if (match := OWN_FILE.fullmatch(file.name)) and match["hash"] not in live:
            with suppress(OSError):
                file.unlink()


def write_file(target: Path, content: Content | BinaryIO, access: Access | None = None) -> None:
    """The file appears whole or not at all."""
    part = target.with_name(f".{uuid.uuid4().hex}.part")
    mode = access.mode if access else 0o666
    try:
        with open(part, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if access:
                access.give(part)
            _write(stream, content)
            sync_file(stream)
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


def _write(stream: Any, content: Content | BinaryIO) -> None:
    if isinstance(content, bytes):
        stream.write(content)
    elif isinstance(content, np.ndarray):
        np.save(stream, content, allow_pickle=False)
    else:
        shutil.copyfileobj(content, stream)


def _content_digest(content: Content) -> str:
    hasher = xxhash.xxh3_64()
    _write(SimpleNamespace(write=hasher.update), content)
    return hasher.hexdigest()
