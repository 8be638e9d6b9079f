"""The state of a training run, kept in the model folder until the run has finished."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from dtformer.data.dataset import Dataset
from dtformer.settings import Settings
from dtformer.training.processes import Processes
from dtrt.errors import FolderError, Hint
from dtrt.storage.folder import CHECKPOINTS, digest
from dtrt.storage.writing import Access, BusyError, write_file, writing

_log = logging.getLogger(__name__)
Checkpoint = tuple[dict[str, Tensor], dict[str, Any]]


class Checkpoints:
    """Each run has its own file, named after its edges and settings, so that another run cannot spoil it."""

    def __init__(
        self,
        path: Path,
        data: Dataset,
        settings: Settings,
        processes: Processes,
        resume: bool,
        is_retrain: bool,
    ) -> None:
        """A live history changes under an interrupted retrain, so that one's file is named by its settings alone."""
        self._path, self._processes = path, processes
        self._run = json.loads(json.dumps(settings.flat() | _identity(data)))
        fingerprint = digest(json.dumps(self._run, sort_keys=True).encode())
        processes.require_same(fingerprint)
        name = digest(json.dumps(settings.flat(), sort_keys=True).encode()) if is_retrain else fingerprint
        self._file = path / CHECKPOINTS.replace("*", name)
        self._saved_steps = 0
        held = self._find(resume) if processes.leads else b""
        held = processes.from_leader(held)
        self.resumed = _parsed(held) if held else None

    def _find(self, resume: bool) -> bytes:
        if self._file.exists():
            content = self._read(self._file) if resume else _whole(self._file)
            facts = _parsed(content)[1] if content else None
            if facts and facts["run"] != self._run:
                _log.info("Starting again, since the history has changed since the interrupted run.")
                return b""
            if facts and not resume:
                self._saved_steps = facts["steps"]
                _log.info(
                    "Starting again, though %s holds this run part-way. --resume continues it.", self._path
                )
            return content if resume else b""
        if resume:
            for other in self._files():
                run = _parsed(self._read(other))[1]["run"]
                changed = ", ".join(name for name, value in self._run.items() if run.get(name) != value)
                raise FolderError(
                    f"The interrupted run in {other} differs from this one in: {changed}. "
                    "Repeat its command, or delete that file",
                    Hint(", or leave out {} to start anew", "resume", True),
                    ".",
                )
            _log.info("%s holds no interrupted run, so this one starts from the beginning.", self._path)
        return b""

    def _read(self, file: Path) -> bytes:
        if not (content := _whole(file)):
            raise FolderError(
                f"{file} is damaged or was changed.", Hint(" Leave out {} to start anew.", "resume", True)
            )
        return content

    def _files(self) -> list[Path]:
        return sorted(self._path.glob(CHECKPOINTS))

    def save(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        if self._processes.leads and facts["steps"] >= self._saved_steps:
            text = bytearray(json.dumps(facts | {"run": self._run}).encode())
            content = safetensors.torch.save(tensors | {"facts": torch.frombuffer(text, dtype=torch.uint8)})
            self._path.mkdir(parents=True, exist_ok=True)
            with suppress(BusyError), writing(self._path):  # The next checkpoint will do.
                write_file(self._file, content + digest(content).encode(), Access.of(self._path))

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)


def _whole(file: Path) -> bytes:
    """The content before the hash that ends the file, or nothing if they disagree."""
    content = file.read_bytes()
    return content[:-16] if digest(content[:-16]).encode() == content[-16:] else b""


def _parsed(content: bytes) -> Checkpoint:
    tensors = safetensors.torch.load(content)
    return tensors, json.loads(tensors.pop("facts").numpy().tobytes())


def _identity(data: Dataset) -> dict[str, Any]:
    edges = xxhash.xxh3_64()
    for array in (
        *vars(data.index.edges).values(),
        data.features.history.node_features.trained,
    ):
        edges.update(np.ascontiguousarray(array).reshape(-1).data)
    graph = data.schema.bipartite, data.schema.undirected
    return {"edges": edges.hexdigest(), "snapshot": data.features.grid.width, "kind of graph": graph}
