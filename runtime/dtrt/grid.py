"""The snapshot grid. Every time here is an int64 count of the clock's ticks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import InputError

MAX_SNAPSHOTS = 10**9
_MAX_WIDTH = 2**61  # A time less one width must still fit in int64.
_USUAL_SNAPSHOTS = 100
_CALENDAR_SECONDS = (1, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)


@dataclass(frozen=True)
class Grid:
    """Snapshot k is [origin + k * width, origin + (k + 1) * width)."""

    origin: int
    width: int
    resolution: int
    """The finest step that the log's times take: a day for dates, 1 for snapshot numbers."""

    @classmethod
    def fit(
        cls, times: Ints, *, width: int | None = None, count: int | None = None, second: int | None = None
    ) -> Self:
        """Lay a grid from the first time: of this width, of this many snapshots, or else of a round width."""
        origin = int(times.min())
        span = int(times.max()) - origin
        resolution = max(int(np.gcd.reduce(times - origin)), 1)
        if count is not None:
            width = _equal_slices(span, resolution, count)
        elif width is None:
            width = _round_width(span, resolution, second)
        if width > _MAX_WIDTH:
            raise InputError("A snapshot this wide does not fit the clock. Choose a narrower one.")
        if span // width >= MAX_SNAPSHOTS:
            raise InputError(
                f"That makes over {MAX_SNAPSHOTS:,} snapshots. Choose wider ones with --snapshot."
            )
        return cls(origin, width, min(resolution, width))

    def index(self, times: Ints) -> Ints:
        return (times - self.origin) // self.width

    def start(self, times: Ints) -> Ints:
        """The moment at which each time's snapshot begins."""
        return times - (times - self.origin) % self.width


def _equal_slices(span: int, resolution: int, count: int) -> int:
    if not 1 <= count <= MAX_SNAPSHOTS:
        raise InputError(f"--snapshots must be from 1 to {MAX_SNAPSHOTS:,}, not {count}.")
    # The extra tick puts the last edge strictly inside the last snapshot.
    exact = span // count + 1
    whole_steps = -(-exact // resolution) * resolution
    return whole_steps if span // whole_steps == count - 1 else exact


def _round_width(span: int, resolution: int, second: int | None) -> int:
    """The widest round width that gives at least the usual count, and is no finer than the log."""
    if second:
        widths = [second * seconds for seconds in _CALENDAR_SECONDS]
    else:
        widths = [resolution * digit * 10**power for power in range(19) for digit in (1, 2, 5)]
    return max([resolution, *(width for width in widths if width * _USUAL_SNAPSHOTS <= span)])
