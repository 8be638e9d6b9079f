"""Sorted integer keys, and how to search them."""

from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Flags, Ints

_LOW = 2**32 - 1
# Below either of these, NumPy's own search is the quicker.
_MANY_VALUES = 2**12
_MANY_SEARCHES = 400
_FEW_KEYS = 64  # Sorting these is quicker than ticking them off in a table.


def pack(high: Ints, low: Ints) -> Ints:
    """One sortable int64 from two indices. Neither is ever a time."""
    return np.left_shift(high, 32, dtype=np.int64) | low


def pair_keys(src: Ints, dst: Ints, undirected: bool) -> Ints:
    return pack(np.minimum(src, dst), np.maximum(src, dst)) if undirected else pack(src, dst)


def unpack(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, low_half(keys)


def low_half(keys: Ints) -> Ints:
    return keys & _LOW


def changes(keys: NDArray[np.integer]) -> Flags:
    """Where each run of equal keys begins."""
    fresh = np.empty(len(keys), bool)
    fresh[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    return fresh


def stretches(keys: NDArray[np.integer]) -> list[slice]:
    """Each run of equal keys."""
    return list(starmap(slice, pairwise([*changes(keys).nonzero()[0].tolist(), len(keys)])))


def ranks(fresh: Flags) -> Ints:
    """Each item's place in its run, given where runs begin."""
    places = np.arange(len(fresh))
    return places - np.maximum.accumulate(fresh * places)


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The different keys, sorted, and each key's index among them. None may be negative."""
    top = int(keys.max(initial=0)) + 1
    if keys.size <= _FEW_KEYS or top > 16 * keys.size + 2048:
        order = keys.argsort(axis=None)
        ordered = keys.take(order)
        fresh = changes(ordered)
        places = np.empty(keys.shape, np.int64)
        places.put(order, fresh.cumsum() - 1)
        return ordered[fresh], places
    # Keys that are small for their number need no sort.
    present = np.zeros(top, bool)
    present[keys] = True
    values = present.nonzero()[0]
    by_key = np.empty(top, np.int64)
    by_key[values] = np.arange(len(values))
    return values, by_key.take(keys)


def is_large_search(values: NDArray[np.integer], wanted: NDArray[np.integer]) -> bool:
    return len(values) >= _MANY_VALUES and wanted.size >= _MANY_SEARCHES


def locate(values: NDArray[np.integer], wanted: NDArray[np.integer]) -> Ints:
    """The index of each wanted key among distinct sorted values, or len(values) if it is not there."""
    if not len(values):
        return np.zeros(wanted.shape, np.int64)
    if not is_large_search(values, wanted):
        places = values.searchsorted(wanted)
    else:  # Keys in order follow nearly the same path as the one before, which repays the sort.
        order = wanted.argsort(axis=None)
        places = np.empty(wanted.shape, np.int64)
        places.put(order, values.searchsorted(wanted.take(order)))
    found: Ints = np.where(values.take(places, mode="clip") == wanted, places, len(values))
    return found


def search(values: Ints, low: Ints, high: Ints, wanted: Ints) -> Ints:
    """`values.searchsorted` of (k, n) keys, where each column's answers lie from its low to its high.

    Searching only between those takes fewer steps than searching the whole array, and has fewer cache misses.
    """
    if not is_large_search(values, wanted):
        return values.searchsorted(wanted)
    # Binary searches side by side, the shortest first, so that each step works on one slice of them.
    steps = np.frexp(high - low)[1].astype(np.uint8)
    order = steps.argsort(kind="stable")
    steps = steps[order]
    wanted = wanted.take(order, axis=1)
    below = np.tile(low[order] - 1, (len(wanted), 1))
    for step in reversed(range(steps[-1])):
        first = steps.searchsorted(np.uint8(step), "right")
        part = below[:, first:]
        part += (values.take(part + (1 << step), mode="clip") < wanted[:, first:]) * (1 << step)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    found: Ints = np.minimum(below.take(back, axis=1) + 1, high)
    return found


def ranges(start: Ints, stop: Ints) -> Ints:
    """Every index from each start up to its stop, end to end."""
    lengths = stop - start
    indices: Ints = np.arange(lengths.sum()) + np.repeat(stop - lengths.cumsum(), lengths)
    return indices
