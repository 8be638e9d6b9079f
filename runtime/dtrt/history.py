"""The edge log in canonical order, indexed by node and by pair.

An edge's *position* is its place in that order, so a cut is one number: how many edges are visible.
Edge p has two *entries*: 2p at its source and 2p + 1 at its destination.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from dtrt.arrays import Floats, Ints, Tensors

_LOW = 2**32 - 1


def pack(high: Ints, low: Ints) -> Ints:
    """One sortable int64 from two indices. Neither is ever a time."""
    return np.left_shift(high, 32, dtype=np.int64) | low


def unpack(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, keys & _LOW


@dataclass(frozen=True)
class Runs:
    """Entries grouped by node or by pair, oldest first within each group."""

    keys: Ints
    """pack(group, entry), sorted."""
    starts: Ints
    """Where each group begins, and then the total."""

    @classmethod
    def build(cls, groups: Ints, entries: Ints, count: int) -> Self:
        keys = pack(groups, entries)
        keys.sort()
        starts = np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(groups, minlength=count), out=starts[1:])
        return cls(keys, starts)

    def start(self, groups: Ints) -> Ints:
        # Clipping gives a group that was never indexed an empty run at the end.
        return self.starts.take(groups, mode="clip")

    def stop(self, groups: Ints, cuts: Ints) -> Ints:
        """Where each group's run ends when only the first `cuts` edges are visible."""
        return self.keys.searchsorted(pack(groups, 2 * cuts))

    def entries(self, places: Ints) -> Ints:
        """The entry at each place. Places outside the index give arbitrary ones, for the caller to mask."""
        return self.keys.take(places, mode="clip") & _LOW


@dataclass(frozen=True)
class History:
    ends: Ints
    """(edges, 2) source and destination."""
    times: Ints
    edge_features: Floats
    node_features: Floats
    by_node: Runs
    by_pair: Runs
    pairs: Ints
    """pack(source, destination) of each group in by_pair, sorted."""
    tallies: Ints
    """Running totals along by_node: (sent, received, first contacts), or (all, first contacts) if undirected."""
    undirected: bool

    @classmethod
    def build(
        cls,
        ends: Ints,
        times: Ints,
        edge_features: Floats,
        node_features: Floats,
        *,
        undirected: bool = False,
    ) -> Self:
        """Index edges given in any order. Node indices must follow the order of the ids."""
        if undirected:
            ends = np.sort(ends, axis=1)
        order = _canonical_order(ends, times, edge_features)
        ends, times, edge_features = (
            ends[order].astype(np.int32, copy=False),
            times[order],
            edge_features[order],
        )
        del order

        pairs, by_pair = _index_pairs(ends)
        by_node = Runs.build(ends.ravel(), np.arange(ends.size, dtype=np.int32), len(node_features))

        first_contact = np.zeros(len(times), bool)
        first_contact[by_pair.entries(by_pair.starts[:-1]) >> 1] = True
        entries = by_node.keys.astype(np.int32)  # Keeps the low half.
        received = (entries & 1).astype(bool)
        entries >>= 1
        flags = [np.ones_like(received)] if undirected else [~received, received]
        flags.append(first_contact[entries])
        del entries
        tallies = np.zeros((len(flags), ends.size + 1), np.int32)
        for flag, tally in zip(flags, tallies, strict=True):
            tally[1:] = flag
            np.cumsum(tally, dtype=np.int32, out=tally)
        return cls(ends, times, edge_features, node_features, by_node, by_pair, pairs, tallies, undirected)

    @property
    def received(self) -> Ints:
        """The running total of edges that arrive. In an undirected graph all of them do."""
        total: Ints = self.tallies[-2]
        return total

    def cut(self, moments: Ints) -> Ints:
        """How many edges are strictly earlier than each moment."""
        return self.times.searchsorted(moments)

    def find_pairs(self, src: Ints, dst: Ints) -> Ints:
        """Each pair's group in by_pair; len(pairs), which is an empty group, if it never occurs."""
        keys = pack(np.minimum(src, dst), np.maximum(src, dst)) if self.undirected else pack(src, dst)
        groups = self.pairs.searchsorted(keys)
        return np.where(self.pairs.take(groups, mode="clip") == keys, groups, len(self.pairs))

    def arrays(self) -> Tensors:
        """Everything to store, by name."""
        arrays: Tensors = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Runs):
                arrays |= {f"{field.name}_keys": value.keys, f"{field.name}_starts": value.starts}
            elif isinstance(value, np.ndarray):
                arrays[field.name] = value
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Tensors, *, undirected: bool) -> Self:
        rest = dict(arrays)
        by_node, by_pair = (
            Runs(rest.pop(f"{by}_keys"), rest.pop(f"{by}_starts")) for by in ("by_node", "by_pair")
        )
        return cls(**rest, by_node=by_node, by_pair=by_pair, undirected=undirected)


def _index_pairs(ends: Ints) -> tuple[Ints, Runs]:
    keys = pack(ends[:, 0], ends[:, 1])
    order = keys.argsort().astype(np.int32)
    keys.sort()
    fresh = np.r_[True, keys[1:] != keys[:-1]]
    keys = keys[fresh]
    return keys, Runs.build(fresh.cumsum(dtype=np.int32) - 1, 2 * order, len(keys))


def _canonical_order(ends: Ints, times: Ints, features: Floats) -> Ints:
    """By time, then source, destination and features, so the order of a file's rows changes nothing."""
    order = times.argsort()
    equal = np.diff(times[order]) == 0
    tied = np.flatnonzero(np.r_[equal, False] | np.r_[False, equal])
    rows = order[tied]
    order[tied] = rows[np.lexsort((*features[rows].T[::-1], pack(ends[rows, 0], ends[rows, 1]), times[rows]))]
    return order
