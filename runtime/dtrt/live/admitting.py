"""The rules for observing, which the command, Python and HTTP all follow."""

import numpy as np

from dtrt.live import overlaps, strays
from dtrt.live.addition import Addition
from dtrt.live.applying import without_seen
from dtrt.live.recognising import without_forgotten
from dtrt.storage.state import ModelState


def admitted(
    state: ModelState, addition: Addition, *, allow_gap: bool, skip_known: bool, again: bool
) -> Addition:
    """The part of an addition that the history is to take."""
    given = without_forgotten(state, addition)
    fresh = without_seen(state, given)
    if fresh.has_edge_ids:
        fresh = _by_edge_id(state, fresh, trust_ids=again or len(fresh) < len(given))
    if skip_known:
        fresh = fresh.passing_over(overlaps.matches(state, fresh))
    elif not (again or fresh.has_edge_ids) and (repeated := overlaps.repeats(state, fresh)).any():
        fresh = fresh.passing_over(repeated)
    strays.check_addition(state, fresh, allow_gap)
    return fresh


def _by_edge_id(state: ModelState, addition: Addition, trust_ids: bool) -> Addition:
    """Each id once. If none is known, the same edges may have come before without ids, or with others."""
    first = np.zeros(len(addition), bool)
    first[np.unique(addition.fingerprints, return_index=True)[1]] = True
    addition = addition.only(first)
    fresh = overlaps.unclaimed(state, addition)
    if trust_ids or not (repeated := overlaps.in_a_stretch(state, addition)).any():
        return fresh
    return fresh.passing_over(np.isin(fresh.fingerprints, addition.fingerprints[repeated]))
