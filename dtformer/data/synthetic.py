"""A seeded, made-up log with the habits of real ones: repeats, replies, communities, hubs and new nodes."""

from pathlib import Path

import numpy as np

from dtrt.arrays import Ints

_START = 1_767_225_600  # 2026-01-01, in epoch seconds.
_DAYS = 120
_COMMUNITY_SIZE = 40
_FOUNDERS = 0.5
_REPEATS, _REPLIES, _LOCAL = 0.45, 0.3, 0.7


def generate_log(edges: int, nodes: int, seed: int = 0) -> tuple[Ints, Ints]:
    """(edges, 2) ends and their epoch seconds, in time order."""
    rng = np.random.default_rng(seed)
    times = _START + np.sort(rng.integers(_DAYS * 86400, size=edges))
    position = np.arange(edges)
    # Nodes join in the order of their numbers, and a heavy-tailed weight makes a few of them hubs.
    joined = np.ceil(nodes * (_FOUNDERS + (1 - _FOUNDERS) * (position + 1) / edges)).astype(np.int64)
    weight = np.r_[0, np.minimum(rng.pareto(1.2, nodes) + 1, nodes / 5).cumsum()]

    def draw(low: Ints, high: Ints) -> Ints:
        picked: Ints = weight.searchsorted(rng.uniform(weight[low], weight[high]), "right") - 1
        return np.minimum(picked, high - 1)

    src = draw(np.zeros_like(joined), joined)
    local = rng.random(edges) < _LOCAL
    low = np.where(local, src - src % _COMMUNITY_SIZE, 0)
    ends = np.stack(
        [src, draw(low, np.where(local, np.minimum(low + _COMMUNITY_SIZE, joined), joined))], axis=1
    )
    loops = ends[:, 0] == ends[:, 1]
    ends[loops, 1] = (src[loops] + 1) % joined[loops]

    # A repeat copies an earlier edge, perhaps reversed. Doubling the pointers follows each chain to its original.
    back = 1 + rng.exponential(edges / 30, edges).astype(np.int64)
    repeats = (rng.random(edges) < _REPEATS) & (back <= position)
    original = np.where(repeats, position - back, position)
    while not np.array_equal(further := original[original], original):
        original = further
    ends = ends[original]
    replies = repeats & (rng.random(edges) < _REPLIES)
    ends[replies] = ends[replies, ::-1]
    return ends, times


def write_log(path: Path, ends: Ints, times: Ints) -> None:
    with path.open("x") as file:
        np.savetxt(file, np.column_stack([ends, times]), "%d", ",", header="src,dst,time", comments="")
