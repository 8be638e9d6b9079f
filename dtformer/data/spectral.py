"""Fit the node vectors behind the affinity features."""

import math
import warnings

import numpy as np
import torch

from dtrt.arrays import Floats, Ints
from dtrt.features.affinity import SCALE, NodeVectors
from dtrt.history import History, pack, unpack
from dtrt.history.keys import distinct

_MOST_STAGES, _FEWEST_STAGES = 32, 4
# Every node of a stage has a vector, so a graph of many nodes makes do with fewer stages.
_BYTES_ANYWAY, _BYTES_PER_EDGE = 2**26, 16
# A stage is fitted on its latest edges: so many, or this share of a larger log.
_LATEST_EDGES, _LATEST_SHARE = 500_000, 0.3
_STEPS_APART, _STEP_WEIGHT = 8, 0.5
_OVERSAMPLING = 8
_ITERATIONS = 5
_NEGLIGIBLE = 1e-6  # A squared length, as a share of the largest, that float32 cannot tell from nothing.


def fit_vectors(
    history: History, width: int, until: Ints | None = None, *, two_sided: bool = False
) -> NodeVectors:
    """One stage for the edges up to each time in `until`: by default, after each of some equal parts of the log."""
    (edges,) = history.segments
    nodes = history.node_count
    if until is None:
        room = max(_BYTES_ANYWAY, _BYTES_PER_EDGE * len(edges)) // (nodes * (width + 4))
        parts = min(max(room, _FEWEST_STAGES), _MOST_STAGES)
        until = np.unique(edges.times[(np.arange(1, parts + 1) * len(edges) - 1) // parts])
    stages = len(until) + 1
    rows = np.zeros((stages, nodes + 1), np.int32)
    table = np.zeros((stages, nodes + 1, width), np.int8)
    signs = np.zeros((stages, width), np.float32)
    latest = max(_LATEST_EDGES, int(_LATEST_SHARE * len(edges)))
    for stage, stop in enumerate(history.count_before(until + 1), start=1):
        members, matrix = _adjacency(*_links(edges.ends[max(stop - latest, 0) : stop], two_sided))
        if len(members):
            values, vectors = _leading_eigenpairs(matrix, width)
            vectors *= np.sqrt(np.abs(values))
            # Near unit length, so products measure likeness and not activity. Barely placed nodes stay short.
            vectors *= SCALE / (np.linalg.norm(vectors, axis=1, keepdims=True) + 0.02)
            rows[stage, members] = np.arange(1, len(members) + 1)
            table[stage, 1 : len(members) + 1, : len(values)] = np.rint(vectors)
            signs[stage, : len(values)] = np.sign(values)
    return NodeVectors(until, rows, np.ascontiguousarray(table[:, : rows.max() + 1]), signs)


def _links(ends: Ints, two_sided: bool) -> tuple[Ints, Floats]:
    """Pairs of different nodes, and weights that favour recent ones.

    A two-sided graph has no edge between items, so those that a source met in a row are linked as well.
    """
    links, weights = [ends], [np.exp(np.linspace(-2, 0, len(ends), dtype=np.float32))]
    if two_sided:
        order = ends[:, 0].argsort(kind="stable")
        src, dst = ends[order].T
        furthest = min(
            math.ceil(_STEPS_APART * _LATEST_EDGES / len(ends)), _STEPS_APART
        )  # Bounds the memory.
        for apart in range(1, furthest + 1):
            same = (src[apart:] == src[:-apart]).nonzero()[0]
            links.append(np.stack([dst[same], dst[same + apart]], axis=1))
            weights.append(weights[0][order[same + apart]] * _STEP_WEIGHT)
    every = np.concatenate(links)
    kept = every[:, 0] != every[:, 1]
    return every[kept], np.concatenate(weights)[kept]


def _adjacency(links: Ints, weights: Floats) -> tuple[Ints, torch.Tensor]:
    """The linked nodes and their symmetric matrix, damping repeats and hubs."""
    members, places = distinct(links)
    cells, cell = distinct(pack(places, places[:, ::-1]).ravel())
    row, column = unpack(cells)
    values = np.log1p(3 * np.bincount(cell, weights.repeat(2)))
    damping = (np.bincount(row, values, len(members)) + 1) ** -0.25
    values = (values * damping[row] * damping[column]).astype(np.float32)
    parts = row.searchsorted(np.arange(len(members) + 1)), column, values
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this layout a beta.
        starts, columns, entries = map(torch.from_numpy, parts)
        return members, torch.sparse_csr_tensor(starts, columns, entries, (len(members),) * 2)


def _leading_eigenpairs(matrix: torch.Tensor, count: int) -> tuple[Floats, Floats]:
    """Those of the largest magnitude, by subspace iteration from a fixed start."""
    shape = len(matrix), count + _OVERSAMPLING
    basis = torch.from_numpy(np.random.default_rng(0).random(shape, np.float32) - 0.5)
    for _ in range(_ITERATIONS):
        basis = _orthonormal(matrix @ (matrix @ basis))
    values, turn = torch.linalg.eigh(basis.T @ (matrix @ basis))
    leading = values.abs().argsort(descending=True, stable=True)[:count]
    return values[leading].numpy(), (basis @ turn[:, leading]).numpy()


def _orthonormal(columns: torch.Tensor) -> torch.Tensor:
    """A basis of the same space. For so few columns this is several times quicker than a QR decomposition."""
    squares, turn = torch.linalg.eigh((columns.T @ columns).double())
    kept = squares > _NEGLIGIBLE * squares[-1]
    basis: torch.Tensor = columns @ (turn[:, kept] / squares[kept].sqrt()).float()
    return basis
