"""A layer is what some observations added: edges, nodes, node features and receipts. Each is one file.

Layers merge when they reach a like size, so there are few, and an edge is copied a few times in its life.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history import Segment
from dtrt.live.addition import MARK, Marks
from dtrt.nodes import Nodes

_SMALLEST_BITS, _STEP_BITS = 9, 4


@dataclass(frozen=True, eq=False)
class Layer:
    segment: Segment
    nodes: range
    """The indices of the nodes that it brought."""
    described: Ints
    node_features: Floats
    receipts: Marks
    """The marks of its edges, sorted."""
    file: str | None = None
    """Its name in the folder, once it is saved."""

    def __len__(self) -> int:
        return max(len(self.segment), len(self.described), len(self.receipts))

    def has_seen(self, marks: Marks) -> Flags:
        if not len(self.receipts):
            return np.zeros(len(marks), bool)
        seen: Flags = self.receipts.take(self.receipts.searchsorted(marks), mode="clip") == marks
        return seen

    def under(self, newer: "Layer", segment: Segment) -> "Layer":
        """This layer and the next as one, given their merged segment."""
        described, node_features = self.described, self.node_features
        if len(newer.described):
            described, rows = np.unique(np.concatenate([newer.described, described]), return_index=True)
            node_features = np.concatenate([newer.node_features, node_features])[rows]
        receipts = np.concatenate([self.receipts, newer.receipts])
        receipts.sort(kind="stable")
        return Layer(segment, range(self.nodes.start, newer.nodes.stop), described, node_features, receipts)

    def to_bytes(self, nodes: Nodes) -> bytes:
        arrays = self.segment.arrays() | {
            "ids": np.frombuffer(
                json.dumps(nodes.ids[self.nodes.start : self.nodes.stop]).encode(), np.uint8
            ),
            "is_item": nodes.is_item(self.nodes.start, self.nodes.stop),
            "described": self.described,
            "node_features": self.node_features,
            "receipts": self.receipts.view(np.uint8),
        }
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes, file: str, nodes: Nodes, undirected: bool) -> tuple[Self, Nodes]:
        """The layer, and the nodes with those that it brings."""
        arrays = safetensors.numpy.load(content)
        more = nodes.extended(json.loads(arrays.pop("ids").tobytes()), arrays.pop("is_item"))
        rest = arrays.pop("described"), arrays.pop("node_features"), arrays.pop("receipts").view(MARK)
        segment = Segment.from_arrays(arrays, undirected=undirected)
        return cls(segment, range(len(nodes), len(more)), *rest, file), more


def should_merge(older: int, newer: int) -> bool:
    """Whether two neighbours of these sizes are in the same class, or out of order."""
    older, newer = (-(-max(size.bit_length() - _SMALLEST_BITS, 0) // _STEP_BITS) for size in (older, newer))
    return newer >= older
