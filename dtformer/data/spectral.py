"""Fit the node vectors behind the affinity features."""

import warnings

import numpy as np
import torch

from dtrt.arrays import Floats, Ints
from dtrt.features.affinity import SCALE, NodeVectors
from dtrt.history import History, pack, unpack

_STAGES = 20
# These two bound the time and the space, whatever the log's size. Other nodes are known through their partners.
_LATEST_EDGES = 500_000
_BUSIEST_NODES = 2**15 - 1
_OVERSAMPLING = 8
_ITERATIONS = 4


def fit_vectors(history: History, width: int, until: Ints | None = None) -> NodeVectors:
    """One stage for the edges up to each time in `until`: by default, after every twentieth of the log."""
    (edges,) = history.segments
    if until is None:
        until = np.unique(edges.times[(np.arange(1, _STAGES + 1) * len(edges.times) - 1) // _STAGES])
    nodes = history.node_count
    stages = len(until) + 1
    rows = np.zeros((stages, nodes + 1), np.int16)
    table = np.zeros((stages, min(nodes, _BUSIEST_NODES) + 1, width), np.int8)
    signs = np.zeros((stages, width), np.float32)
    for stage, stop in enumerate(history.count_before(until + 1), start=1):
        members, matrix = _adjacency(edges.ends[max(stop - _LATEST_EDGES, 0) : stop])
        if len(members):
            values, vectors = _leading_eigenpairs(matrix, width)
            vectors *= np.sqrt(np.abs(values))
            # Near unit length, so products measure likeness and not activity. Barely placed nodes stay short.
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 0.02
            rows[stage, members] = np.arange(1, len(members) + 1)
            table[stage, 1 : len(members) + 1, : len(values)] = np.rint(vectors * SCALE)
            signs[stage, : len(values)] = np.sign(values)
    return NodeVectors(until, rows, table, signs)


def _adjacency(ends: Ints) -> tuple[Ints, torch.Tensor]:
    """The busiest nodes and their symmetric matrix, favouring recent edges and damping repeats and hubs."""
    weights = np.exp(np.linspace(-2, 0, len(ends))) * (ends[:, 0] != ends[:, 1])
    activity = np.bincount(ends.ravel(), weights.repeat(2))
    members = np.flatnonzero(activity)
    members = np.sort(members[np.argsort(-activity[members], kind="stable")[:_BUSIEST_NODES]])
    places = np.full(len(activity), -1)
    places[members] = np.arange(len(members))
    ends = places[ends]
    kept = (ends >= 0).all(axis=1) & (weights > 0)
    cells, cell = np.unique(pack(ends[kept], ends[kept, ::-1]).ravel(), return_inverse=True)
    row, column = unpack(cells)
    values = np.log1p(3 * np.bincount(cell, weights[kept].repeat(2)))
    damping = (np.bincount(row, values, len(members)) + 1) ** -0.25
    parts = row.searchsorted(np.arange(len(members) + 1)), column, values * damping[row] * damping[column]
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this layout a beta.
        starts, columns, entries = map(torch.from_numpy, parts)
        return members, torch.sparse_csr_tensor(starts, columns, entries, (len(members),) * 2)


def _leading_eigenpairs(matrix: torch.Tensor, count: int) -> tuple[Floats, Floats]:
    """Those of the largest magnitude, by subspace iteration from a fixed start."""
    size = len(matrix)
    basis = torch.from_numpy(np.random.default_rng(0).normal(size=(size, min(count + _OVERSAMPLING, size))))
    for _ in range(_ITERATIONS):
        basis = torch.linalg.qr(matrix @ (matrix @ basis)).Q.contiguous()
    values, turn = torch.linalg.eigh(basis.T @ (matrix @ basis))
    leading = values.abs().argsort(descending=True, stable=True)[:count]
    return values[leading].numpy(), (basis @ turn[:, leading]).numpy()
