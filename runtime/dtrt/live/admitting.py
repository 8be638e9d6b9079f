"""The rules for observing, which the command, Python and HTTP all follow."""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Flags
from dtrt.live import overlaps, strays
from dtrt.live.addition import Addition
from dtrt.live.applying import has_seen
from dtrt.live.recognising import without_forgotten
from dtrt.storage.state import ModelState


def admitted(
    state: ModelState, addition: Addition, *, allow_gap: bool, skip_known: bool, again: bool
) -> Addition:
    """The part of an addition that the history is to take."""
    given = without_forgotten(state, addition)
    fresh = _by_edge_id(state, given, again) if given.has_edge_ids else without_seen(state, given)
    if skip_known:
        fresh = fresh.passing_over(overlaps.matches(state, fresh))
    elif not (again or fresh.has_edge_ids) and (repeated := overlaps.repeats(state, fresh)).any():
        fresh = fresh.passing_over(repeated)
    strays.check_addition(state, fresh, allow_gap)
    return fresh


def without_seen(state: ModelState, addition: Addition) -> Addition:
    """What no receipt covers."""
    addition = addition.only(~_has_receipt(state, addition))
    if len(addition.featured_nodes):
        addition = addition.only_node_features(~has_seen(state, addition.node_fingerprints))
    if len(addition.receipts):
        addition = replace(addition, receipts=addition.receipts[~has_seen(state, addition.receipts)])
    return addition


def _has_receipt(state: ModelState, addition: Addition) -> Flags:
    """Edges that a forget with `after` removed may come again. Their receipts cannot be told from the others."""
    seen = has_seen(state, addition.fingerprints)
    if seen.any() and any(forget.after for forget in state.tombstones.forgets):
        return has_seen(state, addition.fingerprints, overlaps.copies(state, addition, state.history)[0] > 0)
    return seen


def _by_edge_id(state: ModelState, addition: Addition, again: bool) -> Addition:
    """Each id once. An edge with a new id may still have come before: in training, or in a stretch without ids."""
    first = np.zeros(len(addition), bool)
    first[np.unique(addition.fingerprints, return_index=True)[1]] = True
    addition = addition.only(first)
    unseen = without_seen(state, addition)
    fresh = overlaps.unclaimed(state, unseen)
    is_all_later = not (fresh.edges.times <= state.history.last_time).any()
    if again or is_all_later or len(addition) < overlaps.SHORTEST_STRETCH:
        return fresh
    # The edges with known ids go first, so that they are the ones which the stored edges stand for.
    ordered = addition.only(_has_receipt(state, addition)).followed_by(unseen)
    if not (repeated := overlaps.in_a_stretch(state, ordered)).any():
        return fresh
    return fresh.passing_over(np.isin(fresh.fingerprints, ordered.fingerprints[repeated]))
