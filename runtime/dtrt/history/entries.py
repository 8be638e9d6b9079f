"""How the index numbers an edge's two ends.

The edge at position p has two *entries*: 2p at its source and 2p + 1 at its destination. So entries sort as their
edges do, and an entry is also an index into the flattened (edges, 2) array of ends.
"""

from dtrt.arrays import Ints

SOURCE, DESTINATION = 0, 1


def entry_at(positions: Ints, side: Ints | int = SOURCE) -> Ints:
    return 2 * positions + side


def position_of(entries: Ints) -> Ints:
    return entries >> 1


def side_of(entries: Ints) -> Ints:
    return entries & 1


def opposite(entries: Ints) -> Ints:
    """The entry at the other end of each one's edge."""
    return entries ^ 1
