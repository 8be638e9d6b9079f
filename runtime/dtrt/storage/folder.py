"""The model folder: files named by their content, and one manifest that says which of them count.

This module reads it, and `writing` changes it.
"""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from dtrt.errors import FolderError, Hint
from dtrt.storage.formats import NEWEST_FORMAT, UnknownNameError, format_needed
from dtrt.storage.manifest import Manifest

OBSERVED = "observed_"
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
PREVIOUS = "previous.json"
CHECKPOINTS = "checkpoint-*.state"
WITH_MODEL = Hint(" with {}", "model")
OWN_FILE = re.compile(
    r"\w+\.(?P<hash>[0-9a-f]{16})\.(npy|json|safetensors|onnx|[\w.-]+\.engine)|\.\w{32}\.part"
)

_NPY_HEADER_BYTES = 1024


def digest(data: bytes | NDArray[np.uint8]) -> str:
    """Finds damage and staleness at memory speed. It is no defence against forgery."""
    return xxhash.xxh3_64_hexdigest(data if isinstance(data, bytes) else data.data)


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
        return cls(Path(path), _parsed(file.read_bytes(), file))

    def previous(self) -> "Folder | None":
        """The model that this one replaced, if it was kept. Its files lie among this one's."""
        if PREVIOUS not in self.manifest.files:
            return None
        return Folder(self.path, _parsed(self.read(PREVIOUS), self.path / self.manifest.files[PREVIOUS]))

    @property
    def name(self) -> str:
        """What users know the model by. Observing and forgetting do not change it."""
        return self.weights_hash[:8]

    @cached_property
    def trained_at(self) -> int:
        """In epoch seconds. A folder that does not record it goes by the date of its weights."""
        if "finished" in self.manifest.training:
            return int(self.manifest.training["finished"])
        return int(self.checked(WEIGHTS).stat().st_mtime)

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
        if name not in self._whole and file_digest(file) != self.hash(name):
            raise _damaged(file)
        self._whole.add(name)
        return file

    def owns(self, file: Path) -> bool:
        own_name = file.name == MANIFEST or OWN_FILE.fullmatch(file.name) is not None
        return own_name and file.resolve().parent == self.path.resolve()

    def check(self) -> None:
        """All that this model needs."""
        for name in self.manifest.files:
            if name != PREVIOUS:
                self.checked(name)

    def check_all(self) -> None:
        """The previous model's files too."""
        self.check()
        if previous := self.previous():
            previous.check()

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in self.manifest.files if name.startswith(prefix))

    def read(self, name: str) -> bytes:
        return self._loaded(name, Path.read_bytes)

    def _loaded[Buffer: (bytes, NDArray[np.uint8])](
        self, name: str, load: Callable[[Path], Buffer]
    ) -> Buffer:
        file = self.path / self.manifest.files[name]
        try:
            content = load(file)
        except FileNotFoundError:
            raise _damaged(file, "is missing") from None
        if digest(content) != self.hash(name):
            raise _damaged(file)
        self._whole.add(name)
        return content

    def array(self, name: str, mmap: bool = False) -> NDArray[Any]:
        """Read-only. Windows maps nothing, since it can neither replace nor delete a mapped file."""
        content = self._loaded(name, _mapped if mmap and sys.platform != "win32" else _copied)
        header = io.BytesIO(content[:_NPY_HEADER_BYTES].tobytes())
        np.lib.format.read_magic(header)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
        array: NDArray[Any] = (
            content[header.tell() :].view(dtype).reshape(shape, order="F" if is_fortran else "C")
        )
        array.flags.writeable = False
        return array


def reading[T](path: str | os.PathLike[str], read: Callable[[Folder], T]) -> T:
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


def file_digest(file: Path) -> str:
    hasher = xxhash.xxh3_64()
    with file.open("rb") as stream:
        while block := stream.read(2**18):
            hasher.update(block)
    return hasher.hexdigest()


def _copied(file: Path) -> NDArray[np.uint8]:
    return np.fromfile(file, np.uint8)


def _mapped(file: Path) -> NDArray[np.uint8]:
    return np.asarray(np.memmap(file, mode="r")) if file.stat().st_size else np.empty(0, np.uint8)


def manifest_bytes(plain: Mapping[str, Any]) -> bytes:
    return json.dumps({**plain, "checksum": _checksum(plain)}, indent=1).encode()


def _parsed(content: bytes, file: Path) -> Manifest:
    try:
        plain = json.loads(content)
        if plain["format_version"] > NEWEST_FORMAT:
            raise FolderError(
                f"{file} has format {plain['format_version']}, and this dtrt reads up to {NEWEST_FORMAT}. "
                "Upgrade dtrt."
            )
        if plain.pop("checksum") != _checksum(plain):
            raise _damaged(file)
        format_needed(plain)
        return Manifest.from_json(plain)
    except UnknownNameError as error:
        raise FolderError(
            f"{file} is from a newer version: this dtrt does not know the {error}. Upgrade dtrt."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(file) from error


def _checksum(manifest: Mapping[str, Any]) -> str:
    return digest(json.dumps(manifest, sort_keys=True).encode())


def _damaged(file: Path, fault: str = "is damaged or was changed") -> FolderError:
    exported = file.suffix == ".onnx" or file.name.startswith("reference")
    remedy = "Run `dtformer export` again" if exported else "Restore it from a copy, or train again"
    return FolderError(f"{file} {fault}. {remedy}.")
