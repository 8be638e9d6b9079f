"""The model folder: files named by their content, and one manifest that says which of them count.

Replacing the manifest is the only step that changes a model, so every write is all or nothing.
"""

import json
import mmap
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from dtrt.errors import FolderError, Hint
from dtrt.storage.formats import NEWEST_FORMAT, UnknownNameError, format_needed
from dtrt.storage.manifest import Export, Manifest, Precision
from dtrt.storage.syncing import sync_file, sync_folder

OBSERVED = "observed_"
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint-"
WITH_MODEL = Hint(" with {}", "model")
_LOCK = ".lock"
_OWN_FILE = re.compile(
    r"\w+\.(?P<hash>[0-9a-f]{16})\.(npy|json|safetensors|onnx|[\w.-]+\.engine)|\.\w{32}\.part"
)

Content = bytes | NDArray[Any]
T = TypeVar("T")


def digest(data: bytes | mmap.mmap) -> str:
    """Finds damage and staleness at memory speed. It is no defence against forgery."""
    return xxhash.xxh3_64_hexdigest(data)


@dataclass(frozen=True)
class Folder:
    path: Path
    manifest: Manifest
    _whole: set[str] = field(default_factory=set, repr=False)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        file = Path(path) / MANIFEST
        if not file.is_file():
            raise FolderError(
                f"There is no model in {path}. Run `dtformer train`, or give its folder", WITH_MODEL, "."
            )
        try:
            plain = json.loads(file.read_bytes())
            if plain["format_version"] > NEWEST_FORMAT:
                raise FolderError(
                    f"{file} has format {plain['format_version']}, and this dtrt reads up to {NEWEST_FORMAT}. "
                    "Upgrade dtrt."
                )
            if plain.pop("checksum") != _checksum(plain):
                raise _damaged(file)
            format_needed(plain)
            return cls(Path(path), Manifest.from_json(plain))
        except UnknownNameError as error:
            raise FolderError(
                f"{file} is from a newer version: this dtrt does not know the {error}. Upgrade dtrt."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(file) from error

    @property
    def weights_hash(self) -> str:
        return self.hash(WEIGHTS)

    def hash(self, name: str) -> str:
        return self.manifest.files[name].split(".")[1]

    def checked(self, name: str) -> Path:
        """The path of a listed file, once its content is known to be what was saved."""
        file = self.path / self.manifest.files[name]
        if not file.is_file():
            raise _damaged(file, "is missing")
        if name not in self._whole and _file_digest(file) != self.hash(name):
            raise _damaged(file)
        self._whole.add(name)
        return file

    def owns(self, file: Path) -> bool:
        own_name = file.name == MANIFEST or _OWN_FILE.fullmatch(file.name) is not None
        return own_name and file.resolve().parent == self.path.resolve()

    def check(self) -> None:
        for name in self.manifest.files:
            self.checked(name)

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in self.manifest.files if name.startswith(prefix))

    def read(self, name: str) -> bytes:
        file = self.path / self.manifest.files[name]
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            raise _damaged(file, "is missing") from None
        if digest(content) != self.hash(name):
            raise _damaged(file)
        self._whole.add(name)
        return content

    def array(self, name: str) -> NDArray[Any]:
        """Read-only, and mapped from disk except on Windows, which neither replaces nor deletes a mapped file."""
        file = self.checked(name)
        array = np.asarray(np.load(file, None if sys.platform == "win32" else "r", allow_pickle=False))
        array.flags.writeable = False
        return array

    def add_exports(self, exports: Mapping[Precision, Export], files: Mapping[str, Content]) -> "Folder":
        """Add graphs that were traced from these weights."""
        with writing(self.path):
            latest = Folder.open(self.path)
            if latest.weights_hash != self.weights_hash:
                raise FolderError(f"{self.path} was retrained meanwhile. Run the command again.")
            manifest = replace(latest.manifest, exports={**latest.manifest.exports, **exports})
            return publish(self.path, manifest, files)


def reading(path: str | os.PathLike[str], read: Callable[[Folder], T]) -> T:
    """Read one state of a folder. Readers take no lock, so this starts again if a writer removed a file under it."""
    folder = Folder.open(path)
    while True:
        try:
            return read(folder)
        except (FolderError, FileNotFoundError):
            earlier = folder
            folder = Folder.open(path)
            if folder.manifest == earlier.manifest:
                raise


def check_destination(path: Path, *, overwrite: bool) -> None:
    """Refuse a place where saving a new model would fail, or would harm something."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FolderError(
            f"{nearest} is not a folder that can be written to. Choose another", WITH_MODEL, "."
        )
    there = (
        path.iterdir() if path.exists() else ()
    )  # Unlike glob, this fails on a folder that it cannot list.
    names = {file.name for file in there if not file.match(f"{CHECKPOINT}*.state")}
    own = {name for name in names if _OWN_FILE.fullmatch(name)}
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


def write_file(target: Path, content: bytes) -> None:
    with _draft(target.parent, content) as draft:
        draft.replace(target)


def publish(path: Path, manifest: Manifest, files: Mapping[str, Content]) -> Folder:
    """Add files to those that the manifest lists, and make it the folder's. The caller must be `writing`."""
    listed = dict(manifest.files)
    added = []
    try:
        for name, content in files.items():
            with _draft(path, content) as draft:
                listed[name] = name.replace(".", f".{_file_digest(draft)}.")
                if not (path / listed[name]).exists():
                    added.append(path / listed[name])
                draft.replace(path / listed[name])
        sync_folder(path)
        plain = replace(manifest, files=listed).to_json()
        plain["format_version"] = format_needed(plain)
        write_file(path / MANIFEST, json.dumps(plain | {"checksum": _checksum(plain)}, indent=1).encode())
    except Exception:
        # Not on an interrupt, which could arrive just after the manifest has begun to list these files.
        for file in added:
            file.unlink(missing_ok=True)
        raise
    sync_folder(path)

    # An engine carries its graph's hash, so it lives exactly as long as that graph.
    live = {name.split(".")[1] for name in listed.values()}
    for file in path.iterdir():
        if (match := _OWN_FILE.fullmatch(file.name)) and match["hash"] not in live:
            with suppress(OSError):
                file.unlink()
    return Folder(path, Manifest.from_json(plain))


@contextmanager
def _draft(folder: Path, content: Content) -> Iterator[Path]:
    draft = folder / f".{uuid.uuid4().hex}.part"
    try:
        with draft.open("xb") as stream:
            if isinstance(content, bytes):
                stream.write(content)
            else:
                np.save(stream, content, allow_pickle=False)
            sync_file(stream)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    from filelock import FileLock  # Only writers pay for the import.

    try:
        path.stat()  # Or the lock would bring a deleted folder back.
        with FileLock(path / _LOCK).acquire(poll_interval=0.002):
            yield
    except OSError as error:
        raise FolderError(f"Could not write to {path}: {error.strerror or error}.") from error


def _file_digest(file: Path) -> str:
    if not file.stat().st_size:
        return digest(b"")
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return digest(mapped)


def _checksum(manifest: Mapping[str, Any]) -> str:
    return digest(json.dumps(manifest, sort_keys=True).encode())


def _damaged(file: Path, fault: str = "is damaged or was changed") -> FolderError:
    exported = file.suffix == ".onnx" or file.name.startswith("reference")
    remedy = "Run `dtformer export` again" if exported else "Restore it from a copy, or train again"
    return FolderError(f"{file} {fault}. {remedy}.")
