"""Edges on their way into a history, in the user's ids, so that any state of it can take them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xxhash

from dtrt.arrays import Flags, Floats, Ints
from dtrt.errors import InputError
from dtrt.history import Edges
from dtrt.history.keys import distinct
from dtrt.schema import Schema
from dtrt.schema.encoders import reencode
from dtrt.storage.receipts import FINGERPRINT, Fingerprints, Hashes, mixed, random_fingerprints, text_hashes


@dataclass(frozen=True)
class Addition:
    schema: Schema
    """Whose clock and encoders the times and features follow."""
    ids: list[str]
    """An id may be here more than once."""
    is_item: Flags
    edges: Edges
    """Their ends are indices into ids."""
    fingerprints: Fingerprints
    """For each edge, a hash by which it is recognised when it comes again: its own, or its batch's."""
    featured_nodes: Ints
    """Indices into ids of the nodes that node_features has rows for."""
    node_features: Floats
    node_fingerprints: Fingerprints
    receipts: Fingerprints
    """Fingerprints to remember that no edge here has."""
    has_edge_ids: bool = False
    key: str | None = None
    """The caller's name for the batch. It is "" for a file, and for a request that gives none."""

    @classmethod
    def of(cls, schema: Schema, ids: list[str], is_item: Flags, edges: Edges) -> Self:
        """Edges with no node features, as a batch that is like no other."""
        width = sum(encoder.width for encoder in schema.node_encoders)
        nothing = np.empty(0, FINGERPRINT)
        return cls(
            schema,
            ids,
            is_item,
            edges,
            random_fingerprints(len(edges)),
            featured_nodes=np.empty(0, np.int64),
            node_features=np.empty((0, width), np.float32),
            node_fingerprints=nothing,
            receipts=nothing,
        )

    def __len__(self) -> int:
        return len(self.edges)

    @property
    def is_export(self) -> bool:
        """Whether nothing says that these are new events, as a call or a key of its own does."""
        return self.key == ""

    def describe(self, row: int) -> str:
        """An edge, for a message."""
        src, dst = (self.ids[end] for end in self.edges.ends[row])
        return f"from {src!r:.60} to {dst!r:.60} at {self.schema.clock.show(self.edges.times[row])}"

    def only(self, rows: Flags) -> Self:
        if rows.all():
            return self
        return replace(self, edges=self.edges[rows], fingerprints=self.fingerprints[rows])

    def passing_over(self, rows: Flags, *more: Fingerprints) -> Self:
        """Without these edges, which are still to be recognised if they come again."""
        receipts = np.concatenate([self.receipts, np.unique(self.fingerprints[rows]), *more])
        return replace(self.only(~rows), receipts=receipts)

    def with_node_features(self, ids: list[str], is_item: Flags, features: Floats) -> Self:
        """Their fingerprint covers them and the edges that they came with."""
        rows = np.sort(mixed(text_hashes(ids), *features.view(np.uint32).T.astype(np.uint64)))
        came_with = np.unique(self.fingerprints) if len(self) else random_fingerprints(1)
        fingerprint = xxhash.xxh3_128_digest(rows.tobytes() + came_with.tobytes())
        return replace(
            self,
            ids=self.ids + ids,
            is_item=np.concatenate([self.is_item, is_item]),
            featured_nodes=len(self.ids) + np.arange(len(ids)),
            node_features=features,
            node_fingerprints=np.full(len(ids), fingerprint, FINGERPRINT),
        )

    def only_node_features(self, rows: Flags) -> Self:
        if rows.all():
            return self
        return replace(
            self,
            featured_nodes=self.featured_nodes[rows],
            node_features=self.node_features[rows],
            node_fingerprints=self.node_fingerprints[rows],
        )

    def followed_by(self, other: "Addition") -> Self:
        shift = len(self.ids)
        return replace(
            self,
            ids=self.ids + other.ids,
            is_item=np.concatenate([self.is_item, other.is_item]),
            edges=Edges.concatenate([self.edges, replace(other.edges, ends=other.edges.ends + shift)]),
            fingerprints=np.concatenate([self.fingerprints, other.fingerprints]),
            featured_nodes=np.concatenate([self.featured_nodes, other.featured_nodes + shift]),
            node_features=np.concatenate([self.node_features, other.node_features]),
            node_fingerprints=np.concatenate([self.node_fingerprints, other.node_fingerprints]),
            receipts=np.concatenate([self.receipts, other.receipts]),
        )

    def identified(self, edge_ids: list[str], codes: Ints) -> Self:
        """With a fingerprint for each edge. It covers the ends too, in case the ids start again in each export."""
        rows = np.column_stack([text_hashes(edge_ids)[codes], mixed(*self._end_hashes().T)])
        return replace(self, fingerprints=rows.view(FINGERPRINT).ravel(), has_edge_ids=True)

    def keyed(self, key: str, feature_hashes: Hashes) -> Self:
        """With one fingerprint for the batch, from a key and from its edges in any order."""
        edges = mixed(*self._end_hashes().T, self.edges.times.view(np.uint64), feature_hashes)
        fingerprint = xxhash.xxh3_128_digest(np.sort(edges).tobytes() + text_hashes([key]).tobytes())
        return replace(self, fingerprints=np.full(len(self), fingerprint, FINGERPRINT), key=key)

    def claims(self, rows: Ints, copies: Ints) -> Fingerprints:
        """For each of these edges, the fingerprint of one training edge with its ends and time: the `copies`-th."""
        ends = mixed(*self._end_hashes()[rows].T, np.zeros(len(rows), np.uint64))
        times = mixed(self.edges.times[rows].view(np.uint64), copies.astype(np.uint64))
        return np.column_stack([ends, times]).view(FINGERPRINT).ravel()

    def compacted(self) -> Self:
        """With only the ids that it uses."""
        used, places = distinct(np.concatenate([self.edges.ends.ravel(), self.featured_nodes]))
        return replace(
            self,
            ids=list(map(self.ids.__getitem__, used.tolist())),
            is_item=self.is_item[used],
            edges=replace(self.edges, ends=places[: 2 * len(self)].reshape(-1, 2)),
            featured_nodes=places[2 * len(self) :],
        )

    def _end_hashes(self) -> Hashes:
        hashes = text_hashes(self.ids)[self.edges.ends]
        return np.sort(hashes, axis=1) if self.schema.symmetric else hashes

    def translated(self, schema: Schema) -> Self:
        """The same edges, for a model that was trained anew."""
        if schema == self.schema:
            return self
        old, new = self.schema.clock, schema.clock
        if old.dated != new.dated or (not old.dated and old.unit != new.unit):
            raise InputError("the new model counts time in another way")
        if schema.bipartite != self.schema.bipartite:
            raise InputError(f"the new model is {'' if schema.bipartite else 'not '}bipartite")
        if self.schema.symmetric and not schema.symmetric:
            raise InputError("the new model is directed, and they have no direction")
        common = min(old.resolution, new.resolution)
        edges = replace(
            self.edges,
            times=self.edges.times // (old.resolution // common) * (new.resolution // common),
            features=reencode(self.edges.features, self.schema.edge_encoders, schema.edge_encoders),
        )
        return replace(
            self,
            schema=schema,
            edges=edges,
            node_features=reencode(self.node_features, self.schema.node_encoders, schema.node_encoders),
        )
