"""What a folder keeps of what it has forgotten. It is one file, which only forgetting and training write."""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from dtrt.storage.folder import Folder
from dtrt.storage.manifest import OldForget
from dtrt.storage.receipts import Hashes

TOMBSTONES = "tombstones.safetensors"


class Limits(NamedTuple):
    """One forget's `before` and `after`. They are as the clock shows them, so that they outlive a retraining."""

    before: str | None
    after: str | None


@dataclass(frozen=True, eq=False)
class Tombstones:
    edges: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """Sorted one-way hashes of the forgotten edges' ends and time. None depends on an id alone."""
    named: NDArray[np.bool_] = field(default_factory=lambda: np.empty((0, 2), bool))
    """(edges, 2) which ends the user had asked to forget."""
    receipts: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """Sorted one-way hashes of the receipts from before the last forget. A receipt itself can give away its ends."""
    forgets: tuple[Limits, ...] = ()
    """One for each forget so far, so that a process can tell which it has missed."""
    old: tuple[OldForget, ...] = ()
    """The first forgets, if an older version made them. They hold hashes of ids, and go at the next training."""

    @classmethod
    def load(cls, folder: Folder) -> Self:
        if TOMBSTONES in folder.manifest.files:
            return cls.from_bytes(folder.read(TOMBSTONES))
        old = tuple(folder.manifest.forgotten)
        return cls(forgets=tuple(Limits(one.before, None) for one in old), old=old)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = safetensors.numpy.load(content)
        forgets, old = json.loads(arrays.pop("forgets").tobytes())
        return cls(
            **arrays,
            forgets=tuple(Limits(*one) for one in forgets),
            old=tuple(OldForget(**one) for one in old),
        )

    def to_bytes(self) -> bytes:
        forgets = json.dumps([self.forgets, [asdict(one) for one in self.old]]).encode()
        arrays = {"edges": self.edges, "named": self.named, "receipts": self.receipts}
        return safetensors.numpy.save(arrays | {"forgets": np.frombuffer(forgets, np.uint8)})
