"""What a user asks to forget."""

import math
from dataclasses import replace
from typing import Any

from dtrt.errors import Hint, InputError
from dtrt.live.forgetting import Removal
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ids import read_ids
from dtrt.tables.parsing.ticks import read_ticks


def read_removal(
    state: ModelState, nodes: Any = (), *, before: Any = None, after: Any = None, side: str | None = None
) -> Removal:
    if side not in (None, "src", "dst"):
        raise InputError(Hint("{}", "side"), f" cannot be {side!r}. Choose src or dst.")
    ids, _ = read_ids(nodes, "nodes", math.inf)  # An older version may have stored an id of any length.
    return Removal(
        ids, side, read_time(state, before, "before"), read_time(state, after, "after"), state.schema.clock
    )


def read_time(state: ModelState, given: Any, name: str) -> int | None:
    """One time at which to cut a history in two."""
    if given is None:
        return None
    clock = state.schema.clock
    # Where times are dates, 20240131 is surely not seconds.
    strict = replace(clock, from_dates=clock.dated and state.history.last_time > 10**8 * clock.resolution)
    ticks = read_ticks(strict, given, name)
    if len(ticks) != 1:
        raise InputError(f"{name} holds {len(ticks):,} times. Give one.")
    return int(ticks[0])
