"""A Bloom filter with one hash function, for pairs of nodes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Ints
from dtrt.history.keys import pair_keys, unpack

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads keys that are close.
_KEYS_AT_ONCE = 2**16
_MANY_PAIRS = 512


class BloomFilter:
    """Rules out most pairs that are not in a set, in two to four bytes for each one that is.

    Most candidates are in no index, and this says so in one step. It is built once a call is large enough.
    """

    def __init__(self, pairs: Ints, *, either_way: bool) -> None:
        self._pairs, self._either_way = pairs, either_way
        self._address_bits = len(pairs).bit_length() + 4

    def passing(self, src: Ints, dst: Ints) -> Ints:
        """Flat indices of the pairs that may be in the set. `dst` is broadcast to the shape of `src`."""
        if src.size <= max(len(self._pairs) >> 11, _MANY_PAIRS):
            return np.arange(src.size)
        places, masks = self._hash(src, dst)
        return np.flatnonzero(self._bytes.take(places) & masks != 0)

    @cached_property
    def _bytes(self) -> NDArray[np.uint8]:
        content = np.zeros(2**self._address_bits // 8, np.uint8)
        for first in range(0, len(self._pairs), _KEYS_AT_ONCE):
            np.bitwise_or.at(content, *self._hash(*unpack(self._pairs[first : first + _KEYS_AT_ONCE])))
        return content

    def _hash(self, src: Ints, dst: Ints) -> tuple[Ints, NDArray[np.uint8]]:
        """Each pair's byte, and a mask of its bit there."""
        addresses = pair_keys(src, dst, self._either_way).view(np.uint64)
        addresses *= _MIXER
        addresses >>= np.uint64(64 - self._address_bits)
        masks = np.left_shift(1, addresses.astype(np.uint8) & 7, dtype=np.uint8)
        addresses >>= np.uint64(3)
        return addresses.view(np.int64), masks
