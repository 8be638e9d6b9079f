"""A layer is what some observations added: edges, nodes, node features and receipts. Each is one file.

Layers merge when they reach a like size, so there are few, and an edge is copied a few times in its life.
"""

import json
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from dtrt.arrays import Flags, Floats, Ints
from dtrt.history import Segment
from dtrt.schema.nodes import Nodes
from dtrt.storage.receipts import FINGERPRINT, Fingerprints

_SMALLEST_BITS, _STEP_BITS = 9, 4


@dataclass(frozen=True, eq=False)
class Layer:
    segment: Segment
    nodes: range
    """The indices of the nodes that it brought."""
    featured_nodes: Ints
    """The nodes, sorted, that node_features has rows for."""
    node_features: Floats
    receipts: Fingerprints
    """The fingerprints of its edges, sorted."""
    file: str | None = None
    """Its name in the folder, once it is saved."""

    def __len__(self) -> int:
        return max(len(self.segment), len(self.featured_nodes), len(self.receipts))

    def has_seen(self, fingerprints: Fingerprints) -> Flags:
        if not len(self.receipts):
            return np.zeros(len(fingerprints), bool)
        seen: Flags = (
            self.receipts.take(self.receipts.searchsorted(fingerprints), mode="clip") == fingerprints
        )
        return seen

    def under(self, newer: "Layer", segment: Segment) -> "Layer":
        """This layer and the next as one, given their merged segment."""
        featured_nodes, node_features = self.featured_nodes, self.node_features
        if len(newer.featured_nodes):
            featured_nodes, rows = np.unique(
                np.concatenate([newer.featured_nodes, featured_nodes]), return_index=True
            )
            node_features = np.concatenate([newer.node_features, node_features])[rows]
        receipts = np.concatenate([self.receipts, newer.receipts])
        receipts.sort(kind="stable")
        return Layer(
            segment, range(self.nodes.start, newer.nodes.stop), featured_nodes, node_features, receipts
        )

    def to_bytes(self, nodes: Nodes) -> bytes:
        arrays = self.segment.arrays() | {
            "ids": np.frombuffer(
                json.dumps(nodes.ids[self.nodes.start : self.nodes.stop]).encode(), np.uint8
            ),
            "is_item": nodes.is_item(self.nodes.start, self.nodes.stop),
            "described": self.featured_nodes,  # Their name in the stored format.
            "node_features": self.node_features,
            "receipts": self.receipts.view(np.uint8),
        }
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes, file: str, nodes: Nodes, undirected: bool) -> tuple[Self, Nodes]:
        """The layer, and the nodes with those that it brings."""
        arrays = safetensors.numpy.load(content)
        more = nodes.extended(json.loads(arrays.pop("ids").tobytes()), arrays.pop("is_item"))
        featured_nodes, node_features = arrays.pop("described"), arrays.pop("node_features")
        receipts = arrays.pop("receipts").view(FINGERPRINT)
        segment = Segment.from_arrays(arrays, undirected=undirected)
        return cls(segment, range(len(nodes), len(more)), featured_nodes, node_features, receipts, file), more


def should_merge(older: int, newer: int) -> bool:
    """Whether two neighbours of these sizes are in the same class, or out of order."""
    return _size_class(newer) >= _size_class(older)


def _size_class(size: int) -> int:
    return math.ceil(max(size.bit_length() - _SMALLEST_BITS, 0) / _STEP_BITS)
