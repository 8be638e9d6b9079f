"""Hashes by which edges are recognised when they come again. They are stored, so they must never change.

Each observed edge has a *fingerprint*, its own or its batch's. A *receipt* is a fingerprint that a layer keeps.
"""

import os
from typing import TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

Fingerprints: TypeAlias = NDArray[np.bytes_]
Hashes: TypeAlias = NDArray[np.uint64]
FINGERPRINT = np.dtype("S16")


def text_hashes(texts: list[str]) -> Hashes:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(texts))


def mixed(bits: Hashes, *columns: Hashes) -> Hashes:
    """One hash for each row of some columns."""
    for column in columns:
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(factor)
        bits = bits ^ column
    return bits


def random_fingerprints(count: int) -> Fingerprints:
    """So many copies of one that matches no other."""
    return np.full(count, os.urandom(FINGERPRINT.itemsize), FINGERPRINT)
