"""Where each node sits in the graph at large. Two-sided graphs share no neighbours, so this is their only link."""

from dataclasses import dataclass

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.history import Views

SCALE = 127
PARTNERS = 16
_BACK = np.arange(1, PARTNERS + 1)
_FADING = np.array([[0.4], [0.9]]) ** _BACK
# For each number of partners that a node can have, weights that average them: (17, 2, 16).
_AVERAGES = _FADING * (np.arange(len(_BACK) + 1)[:, None, None] >= _BACK)
_AVERAGES = (_AVERAGES / (_AVERAGES.sum(axis=2, keepdims=True) + 1e-9) / SCALE).astype(np.float32)


@dataclass(frozen=True)
class NodeVectors:
    """Leading eigenvectors of the graph as it stood at each of a few stages, fitted once, in training.

    A query uses the latest stage that lies wholly before its cutoff. Stage 0 is the empty graph.
    """

    until: Ints
    """(stages - 1,) the time of the last edge in each stage after the first."""
    rows: Ints
    """(stages, nodes + 1) each node's row in the table. Row 0 is zeros, for nodes that have no vector."""
    table: Ints
    """(stages, rows, width) vectors of length up to SCALE, as int8."""
    signs: Floats
    """(stages, width) the sign of each eigenvalue."""

    def build(self, views: Views, partners: Ints) -> Floats:
        """(views, 4, width): the node's vector, that times the signs, and two fading means of its partners' vectors.

        Stages differ by a rotation, so only products between these mean anything.
        """
        stage = self.until.searchsorted(views.distinct_cutoffs)[views.column, None]
        partners = partners[:, :PARTNERS]
        nodes = np.minimum(np.concatenate([views.node[:, None], partners], axis=1), self.rows.shape[1] - 1)
        rows = self.rows.take(stage * self.rows.shape[1] + nodes) + stage * self.table.shape[1]
        vectors = self.table.reshape(-1, self.table.shape[2]).take(rows, axis=0).astype(np.float32)

        result = np.empty((len(nodes), 4, vectors.shape[2]), np.float32)
        result[:, 0] = vectors[:, 0] / SCALE
        result[:, 1] = result[:, 0] * self.signs[stage[:, 0]]
        weights = _AVERAGES[:, :, : partners.shape[1]].take(views.count, axis=0, mode="clip")
        np.matmul(weights, vectors[:, 1:], out=result[:, 2:])
        return result
