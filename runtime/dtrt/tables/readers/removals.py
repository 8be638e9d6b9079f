"""What a user asks to forget."""

from dataclasses import replace
from typing import Any

from dtrt.errors import Hint, InputError
from dtrt.live.forgetting import Removal
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ids import read_ids
from dtrt.tables.parsing.ticks import read_ticks


def read_removal(state: ModelState, nodes: Any, side: str | None, before: Any) -> Removal:
    if side not in (None, "src", "dst"):
        raise InputError(Hint("{}", "side"), f" cannot be {side!r}. Choose src or dst.")
    ids, _ = read_ids(nodes, "nodes")
    clock = state.schema.clock
    if before is None:
        return Removal(ids, side, None, clock)
    # Where times are dates, 20240131 is surely not seconds.
    strict = replace(clock, from_dates=clock.dated and state.history.last_time > 10**8 * clock.resolution)
    ticks = read_ticks(strict, before)
    if len(ticks) != 1:
        raise InputError(f"before holds {len(ticks):,} times. Give one.")
    return Removal(ids, side, int(ticks[0]), clock)
