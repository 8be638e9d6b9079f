"""When a percentile means what it says. The validation edges behind it each saw every edge up to their time."""

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.storage.state import ModelState

_RECENT_EDGES = 100_000


def is_reached(state: ModelState, cutoffs: Ints) -> bool:
    """Whether the history goes up to these cutoffs."""
    features, last = state.features, state.history.last_time
    beyond = int(cutoffs.max(initial=last)) - last
    if beyond <= 1:
        return True
    # A pair in the next snapshot sees all that it may, if the last one is complete.
    is_next = features.settings.history == "snapshot" and beyond <= features.grid.width
    return is_next and beyond <= _ordinary_silence(state)


def check_pairs(state: ModelState, cutoffs: Ints) -> None:
    if not is_reached(state, cutoffs):
        raise InputError(
            f"The history ends at {state.schema.clock.show(state.history.last_time)}, and a pair is later. "
            "It cannot see the edges in between, so its percentile would mislead. Observe those, or give no time",
            Hint(". If the pairs are those real edges, pass {}", "events", True),
            ".",
        )


def check_events(state: ModelState, times: Ints) -> None:
    """They must begin where the history ends: within a snapshot's width, or after an ordinary silence."""
    history, clock = state.history, state.schema.clock
    later = times[times > history.last_time]
    if not len(later) or (silence := int(later.min()) - history.last_time) <= state.features.grid.width:
        return
    if silence > _ordinary_silence(state):
        raise InputError(
            f"The history ends at {clock.show(history.last_time)}, and these events begin "
            f"{clock.show_duration(silence)} later. Without the edges in between, their percentiles would mislead. "
            "Observe those first",
            Hint(", or pass {} if there were none", "allow_gap", True),
            ".",
        )


def _ordinary_silence(state: ModelState) -> int:
    """Twice the longest gap among training's latest edges."""
    _, oldest = state.history.filled[0]
    return 2 * int(np.diff(oldest.times[-_RECENT_EDGES:]).max(initial=0))
