"""The scales on which features measure time and counts."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.features.grid import Grid
from dtrt.history import History

_FINEST_GAP = 2.0**-20  # In snapshot widths.
GAP_OCTAVES = 32


def boundaries(history: History, cutoffs: Ints, grid: Grid, spans: Sequence[float]) -> Ints:
    """(spans + 2, cutoffs) times: each cutoff, each span of snapshots back from it, and the start of history."""
    times: Ints = cutoffs - np.minimum(span_ticks(grid, spans), cutoffs - history.first_time)
    return times


@lru_cache(maxsize=64)
def span_ticks(grid: Grid, spans: Sequence[float]) -> Ints:
    """(spans + 2, 1): 0, each span of snapshots, and the longest that there can be."""
    exact = (span.as_integer_ratio() for span in map(float, spans))
    # No span is shorter than the log's own step, or it could hold an edge only at cutoffs unlike training's.
    ticks = [max(grid.width * top // bottom, grid.resolution) for top, bottom in exact]
    return np.array([0, *(min(span, 2**63 - 1) for span in ticks), 2**63 - 1])[:, None]


def log_gap(grid: Grid, gaps: Ints) -> Floats:
    """Positive gaps in ticks, as octaves from 0 to GAP_OCTAVES."""
    # Rounding up to the log's own step keeps "just after the last edge" among the gaps that training saw.
    steps = (gaps - 1) // grid.resolution + 1
    octaves = np.log2(1 + steps * (grid.resolution / grid.width / _FINEST_GAP))
    return np.minimum(octaves, GAP_OCTAVES)


def log_count(counts: Ints) -> Floats:
    return np.log1p(counts, dtype=np.float32)
