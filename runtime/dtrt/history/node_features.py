"""Nodes' encoded features: those from training, and those observed since."""

from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.history.keys import locate


@dataclass(frozen=True)
class NodeFeatures:
    trained: Floats
    """(nodes, width)"""
    updates: tuple[tuple[Ints, Floats], ...] = ()
    """Sorted nodes and their features. A later update overrides an earlier one."""

    @property
    def width(self) -> int:
        return int(self.trained.shape[1])

    def __call__(self, nodes: Ints) -> Floats:
        """The features of each node; zeros for padding and for nodes that have none."""
        features = np.zeros((*nodes.shape, self.width), np.float32)
        known = (nodes >= 0) & (nodes < len(self.trained))
        features[known] = self.trained.take(nodes[known], axis=0)
        for updated, values in self.updates:
            rows = locate(updated, nodes)
            known = rows < len(updated)
            features[known] = values[rows[known]]
        return features
