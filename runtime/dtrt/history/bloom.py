"""A Bloom filter with one hash function."""

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Flags, Ints

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads keys that are close.
_KEYS_AT_ONCE = 2**16


class BloomFilter:
    """Rules out most keys that are not in a set, in two to four bytes for each one that is."""

    def __init__(self, keys: Ints) -> None:
        self._address_bits = len(keys).bit_length() + 4
        self._bytes = np.zeros(2**self._address_bits // 8, np.uint8)
        for first in range(0, len(keys), _KEYS_AT_ONCE):
            np.bitwise_or.at(self._bytes, *self._hash(keys[first : first + _KEYS_AT_ONCE]))

    def may_hold(self, keys: Ints) -> Flags:
        places, masks = self._hash(keys)
        found: Flags = self._bytes.take(places) & masks != 0
        return found

    def _hash(self, keys: Ints) -> tuple[Ints, NDArray[np.uint8]]:
        """Each key's byte, and a mask of its bit there."""
        addresses = keys.view(np.uint64) * _MIXER >> np.uint64(64 - self._address_bits)
        masks = np.left_shift(1, addresses.astype(np.uint8) & 7, dtype=np.uint8)
        return addresses.view(np.int64) >> 3, masks
