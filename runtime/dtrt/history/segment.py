"""Some of a history's edges, in canonical order and indexed. A segment never changes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.errors import InputError
from dtrt.history.bloom import BloomFilter
from dtrt.history.entries import DESTINATION, SOURCE, opposite, position_of, side_of
from dtrt.history.keys import changes, locate, pack, pair_keys, unpack
from dtrt.history.records import Edges
from dtrt.history.runs import Runs

MAX_EDGES = 2**30 - 1  # Entries are counted in int32.


@dataclass(frozen=True, eq=False)
class Segment:
    edges: Edges
    by_node: Runs
    by_pair: Runs
    pairs: Ints
    """The key of each group in by_pair, sorted."""
    tallies: Ints
    """Running totals along by_node: (sent, received, first contacts), or (all, first contacts) if undirected."""
    undirected: bool

    # The rest is for a segment that lies on older ones.
    nodes: Ints | None = None
    """The node of each group in by_node, so that a few edges do not pay for every node."""
    before: Ints | None = None
    """For each edge, how many edges of the older segments come before it."""
    firsts: Flags | None = None
    """Which edges were their pair's first when they were added."""
    revokes: Ints | None = None
    """(n, 2) the segment and position of each older edge that was its pair's first, until an edge here preceded it."""

    @classmethod
    def build(cls, edges: Edges, node_count: int, *, undirected: bool = False) -> Self:
        """Index edges given in any order. Node indices must follow the order of the ids."""
        ends = edges.ends.astype(np.int32, copy=False)
        edges = replace(edges, ends=np.sort(ends, axis=1) if undirected else ends)
        edges = edges[canonical_order(edges)]
        return cls.index(edges, undirected, node_count=node_count)

    @classmethod
    def index(
        cls,
        edges: Edges,
        undirected: bool,
        *,
        node_count: int | None = None,
        before: Ints | None = None,
        firsts: Flags | None = None,
        revokes: Ints | None = None,
    ) -> Self:
        """Index edges that are in canonical order.

        The first segment needs `node_count`. A later one needs `before`, `firsts` and `revokes`.
        """
        if len(edges) > MAX_EDGES:
            raise InputError(
                f"That makes {len(edges):,} edges in one index, and the limit is {MAX_EDGES:,}. Use fewer."
            )
        ends = edges.ends
        sent = np.arange(SOURCE, ends.size, 2, dtype=np.int32)
        pairs, by_pair = Runs.by_key(pair_keys(ends[:, 0], ends[:, 1], undirected), sent)
        del sent
        nodes, by_node = _index_nodes(ends, node_count)
        first_contact = firsts
        if first_contact is None:
            first_contact = np.zeros(len(edges), bool)
            first_contact[by_pair.positions(by_pair.starts[:-1])] = True
        tallies = _running_totals(by_node, first_contact, undirected)
        return cls(edges, by_node, by_pair, pairs, tallies, undirected, nodes, before, firsts, revokes)

    def __len__(self) -> int:
        return len(self.edges.times)

    @property
    def ends(self) -> Ints:
        return self.edges.ends

    @property
    def times(self) -> Ints:
        return self.edges.times

    def neighbours(self, places: Ints) -> Ints:
        """The node at the other end of each entry in by_node."""
        return self.ends.take(opposite(self.by_node.entries(places)))

    @property
    def received(self) -> Ints:
        """The running total of edges that arrive. In an undirected graph all of them do."""
        total: Ints = self.tallies[-2]
        return total

    @property
    def on_older(self) -> tuple[Ints, Flags, Ints]:
        """`before`, `firsts` and `revokes`, of a segment that has them."""
        if self.before is None or self.firsts is None or self.revokes is None:
            raise ValueError("The first segment lies on no other.")
        return self.before, self.firsts, self.revokes

    @cached_property
    def stacked_positions(self) -> Ints:
        """Each edge's position among the edges of this segment and the older ones."""
        return np.arange(len(self)) + (0 if self.before is None else self.before)

    def count_before(self, times: Ints) -> Ints:
        """How many edges are strictly earlier than each time."""
        return self.times.searchsorted(times)

    def find_nodes(self, nodes: Ints) -> Ints:
        """Each node's group in by_node, which is an empty one if the node has no edge here."""
        return nodes if self.nodes is None else locate(self.nodes, nodes)

    def find_pairs(self, src: Ints, dst: Ints) -> Ints:
        """Each pair's group in by_pair; len(pairs), which is an empty group, if it never occurs."""
        return locate(self.pairs, pair_keys(src, dst, self.undirected))

    def met(self, src: Ints, dst: Ints) -> tuple[Ints, Ints]:
        """Which of these pairs occur here, and their groups in by_pair."""
        rows = self._filter.passing(src, dst)
        groups = self.find_pairs(src[rows], dst[rows])
        found = groups < len(self.pairs)
        return rows[found], groups[found]

    @cached_property
    def _filter(self) -> BloomFilter:
        return BloomFilter(self.pairs, either_way=self.undirected)

    def arrays(self) -> Tensors:
        """Everything to store, by its name in the folder."""
        arrays: Tensors = {"ends": self.ends, "times": self.times, "edge_features": self.edges.features}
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
        edges = Edges(rest.pop("ends"), rest.pop("times"), rest.pop("edge_features"))
        return cls(edges, **rest, by_node=by_node, by_pair=by_pair, undirected=undirected)


def _index_nodes(ends: Ints, node_count: int | None) -> tuple[Ints | None, Runs]:
    """With a `node_count`, every node has a group. Otherwise only those in `ends` do, and they are returned."""
    if node_count is not None:
        return None, Runs.build(ends.ravel(), np.arange(ends.size, dtype=np.int32), node_count)
    nodes, entries = entries_by_node(ends)
    fresh = changes(nodes)
    starts = np.concatenate([fresh.nonzero()[0], [ends.size]])
    return nodes[fresh], Runs(pack(fresh.cumsum() - 1, entries), starts)


def entries_by_node(ends: Ints) -> tuple[Ints, Ints]:
    """The node and the number of every entry of some edges, in order of node."""
    keys = pack(ends.ravel(), np.arange(ends.size))
    keys.sort()
    return unpack(keys)


def _running_totals(by_node: Runs, first_contact: Flags, undirected: bool) -> Ints:
    entries = by_node.keys.astype(np.int32)  # The low half of each key, in half the memory.
    received = side_of(entries) == DESTINATION
    flags = [np.ones_like(received)] if undirected else [~received, received]
    flags.append(first_contact[position_of(entries)])
    del entries
    tallies = np.zeros((len(flags), len(received) + 1), np.int32)
    for flag, tally in zip(flags, tallies, strict=True):
        tally[1:] = flag
        np.cumsum(tally, dtype=np.int32, out=tally)
    return tallies


def canonical_order(edges: Edges) -> Ints:
    """By time, then source, destination and features, so the order of a file's rows changes nothing."""
    ends, times, features = edges.ends, edges.times, edges.features
    order = times.argsort()
    fresh = changes(times[order])
    tied, group = _tied(fresh)
    rows = order[tied]
    # Two plain sorts are several times quicker than one stable sort on two keys.
    pairs = pack(ends[rows, 0], ends[rows, 1])
    by_pair = pairs.argsort()
    by_pair = by_pair[unpack(np.sort(pack(group[by_pair], np.arange(len(rows)))))[1]]
    order[tied] = rows[by_pair]
    if features.shape[1]:
        fresh[tied] |= changes(pairs[by_pair])
        tied, group = _tied(fresh)
        order[tied] = order[tied][np.lexsort((*features[order[tied]].T[::-1], group))]
    return order


def _tied(fresh: Flags) -> tuple[Ints, Ints]:
    """The places that share their run with another, and a rising number for each one's run."""
    alone = fresh.copy()
    alone[:-1] &= fresh[1:]
    tied = (~alone).nonzero()[0]
    return tied, fresh[tied].cumsum(dtype=np.int32)
