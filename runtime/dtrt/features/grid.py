"""The snapshot grid. Every time here is an int64 count of the clock's ticks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError

MAX_SNAPSHOTS = 10**9
_MAX_WIDTH = 2**61  # A time less one width must still fit in int64.
_USUAL_SNAPSHOTS = 100
_MOST_LONG_GAPS = 10
_CALENDAR_SECONDS = (1, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)


@dataclass(frozen=True)
class Grid:
    """Snapshot k is [origin + k * width, origin + (k + 1) * width)."""

    origin: int
    width: int
    resolution: int
    """The finest step that the log's times take: a day for dates, 1 for snapshot numbers."""
    slack: int = 0
    """Times this close count as equal, so that a rounded copy of an edge's time does not see that edge."""

    @classmethod
    def fit(
        cls,
        times: Ints,
        *,
        width: int | None = None,
        count: int | None = None,
        second: int | None = None,
        slack: int = 0,
    ) -> Self:
        """Lay a grid from the first of the sorted times: by width, by count, or else with a round width."""
        origin = int(times.min())
        span = int(times.max()) - origin
        resolution = max(int(np.gcd.reduce(times - origin)), 1)
        if count is not None:
            width = _equal_slices(span, resolution, count)
        elif width is None:
            width = max(_round_width(times, resolution, second), span // MAX_SNAPSHOTS + 1)
        if width > _MAX_WIDTH:
            raise InputError("A snapshot this wide does not fit the clock. Choose a narrower one.")
        if span // width >= MAX_SNAPSHOTS:
            raise InputError(
                f"That makes over {MAX_SNAPSHOTS:,} snapshots. Choose wider ones",
                Hint(" with {}", "snapshot"),
                ".",
            )
        return cls(origin, width, min(resolution, width), slack)

    def index(self, times: Ints) -> Ints:
        return (times - self.origin) // self.width

    def start(self, times: Ints) -> Ints:
        """The tick at which each time's snapshot begins."""
        return times - (times - self.origin) % self.width


def _equal_slices(span: int, resolution: int, count: int) -> int:
    if not (1 <= count <= MAX_SNAPSHOTS and count == int(count)):
        raise InputError(
            Hint("{}", "snapshots"), f" must be a whole number from 1 to {MAX_SNAPSHOTS:,}, not {count}."
        )
    # The extra tick puts the last edge strictly inside the last snapshot.
    exact = span // int(count) + 1
    whole_steps = -(-exact // resolution) * resolution
    return whole_steps if span // whole_steps == count - 1 else exact


def long_gaps(times: Ints) -> Ints:
    """The places in sorted times that are followed by a silence longer than all the ordinary ones together."""
    gaps = np.diff(times)
    places = np.flatnonzero(gaps)
    count = min(_MOST_LONG_GAPS, len(places) // 10)
    if not count:
        return places[:0]
    longest = places[np.argpartition(gaps[places], -count)[-count:]]
    longest = longest[gaps[longest].argsort()]
    shorter = gaps.sum() - gaps[longest][::-1].cumsum()[::-1]
    return np.sort(longest[np.maximum.accumulate(gaps[longest] > shorter)])


def _round_width(times: Ints, resolution: int, second: int | None) -> int:
    """The widest round width that gives the usual count while the log is active, and is no finer than the log."""
    gaps = np.diff(times)
    active = int(gaps.sum() - gaps[long_gaps(times)].sum())
    if second:
        widths = [second * seconds for seconds in _CALENDAR_SECONDS]
    else:
        widths = [resolution * digit * 10**power for power in range(19) for digit in (1, 2, 5)]
    finest = int(gaps[gaps > 0].min()) if gaps.any() else resolution
    return max([finest, *(width for width in widths if width * _USUAL_SNAPSHOTS <= active)])
