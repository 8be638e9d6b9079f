"""Hashes by which edges are recognised when they come again. They are stored, so they must never change.

Each observed edge has a *fingerprint*, its own or its batch's. A *receipt* is a fingerprint that a layer keeps.
"""

import math
import os
from hashlib import blake2b
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

type Fingerprints = NDArray[np.bytes_]
type Hashes = NDArray[np.uint64]
FINGERPRINT = np.dtype("S16")
_ROWS_AT_ONCE = 2**16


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
    return np.broadcast_to(np.array(os.urandom(FINGERPRINT.itemsize), FINGERPRINT), count)


def one_way(rows: NDArray[Any]) -> Hashes:
    """One hash for each row's bytes. Unlike `mixed`, it cannot be undone given a part of the row."""
    records = np.ascontiguousarray(rows).view(f"V{rows.itemsize * math.prod(rows.shape[1:])}").ravel()
    hashes = np.empty(len(records), np.uint64)
    for start in range(0, len(records), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        digests = [blake2b(row, digest_size=8).digest() for row in records[part].tolist()]
        hashes[part] = np.frombuffer(b"".join(digests), "<u8")
    return hashes
