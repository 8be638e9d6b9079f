"""Edges on their way into a history, in the user's ids, so that any state of it can take them."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

from dtrt.arrays import Flags, Floats, Ints
from dtrt.errors import InputError
from dtrt.tables import Schema

Marks: TypeAlias = NDArray[np.bytes_]
Hashes: TypeAlias = NDArray[np.uint64]
MARK = np.dtype("S16")


@dataclass(frozen=True)
class Addition:
    schema: Schema
    """Whose clock and encoders the times and features follow."""
    ids: list[str]
    """An id may be here more than once."""
    is_item: Flags
    ends: Ints
    """(edges, 2) indices into ids."""
    times: Ints
    features: Floats
    described: Ints
    """Indices into ids of the nodes that node_features describes."""
    node_features: Floats
    marks: Marks
    """For each edge, a hash by which it is recognised when it comes again: its own, or its batch's."""
    node_marks: Marks
    """The same for each described node."""
    receipts: Marks
    """Marks to remember that no edge here has."""
    has_edge_ids: bool = False

    @classmethod
    def of(
        cls, schema: Schema, ids: list[str], is_item: Flags, ends: Ints, times: Ints, features: Floats
    ) -> Self:
        """Edges that describe no node, marked as a batch that is like no other."""
        width = sum(encoder.width for encoder in schema.node_encoders)
        nothing = np.empty(0, np.int64), np.empty((0, width), np.float32)
        marks = np.full(len(times), os.urandom(MARK.itemsize), MARK)
        return cls(schema, ids, is_item, ends, times, features, *nothing, marks, marks[:0], marks[:0])

    def __len__(self) -> int:
        return len(self.times)

    def only(self, rows: Flags) -> Self:
        if rows.all():
            return self
        kept: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("ends", "times", "features", "marks")
        }
        return replace(self, **kept)

    def passing_over(self, rows: Flags, *more: Marks) -> Self:
        """Without these edges, which are still to be recognised if they come again."""
        return replace(
            self.only(~rows), receipts=np.concatenate([self.receipts, np.unique(self.marks[rows]), *more])
        )

    def describing(self, ids: list[str], is_item: Flags, features: Floats) -> Self:
        """With these node features, marked by themselves and by the edges that they came with."""
        rows = np.sort(mixed(text_hashes(ids), *features.view(np.uint32).T.astype(np.uint64)))
        mark = xxhash.xxh3_128_digest(rows.tobytes() + (np.unique(self.marks).tobytes() or os.urandom(16)))
        return replace(
            self,
            ids=self.ids + ids,
            is_item=np.concatenate([self.is_item, is_item]),
            described=len(self.ids) + np.arange(len(ids)),
            node_features=features,
            node_marks=np.full(len(ids), mark, MARK),
        )

    def describing_only(self, rows: Flags) -> Self:
        if rows.all():
            return self
        kept: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("described", "node_features", "node_marks")
        }
        return replace(self, **kept)

    def followed_by(self, other: "Addition") -> Self:
        shifted = replace(other, ends=other.ends + len(self.ids), described=other.described + len(self.ids))
        names = (
            "is_item",
            "ends",
            "times",
            "features",
            "described",
            "node_features",
            "marks",
            "node_marks",
            "receipts",
        )
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(shifted, name)]) for name in names
        }
        return replace(self, ids=self.ids + other.ids, **joined)

    def identified(self, edge_ids: list[str], codes: Ints) -> Self:
        """Marked edge by edge. The ends are part of the mark, so ids that start again in each export lose little."""
        rows = np.column_stack([text_hashes(edge_ids)[codes], mixed(*self._end_hashes().T)])
        return replace(self, marks=rows.view(MARK).ravel(), has_edge_ids=True)

    def keyed(self, key: str, feature_hashes: Hashes) -> Self:
        """Marked as one batch, by a key and by its edges in any order."""
        edges = mixed(*self._end_hashes().T, self.times.view(np.uint64), feature_hashes)
        mark = xxhash.xxh3_128_digest(np.sort(edges).tobytes() + text_hashes([key]).tobytes())
        return replace(self, marks=np.full(len(self), mark, MARK))

    def claims(self, rows: Ints, copies: Ints) -> Marks:
        """For each of these edges, a mark for one of the copies of it that training had."""
        ends = mixed(*self._end_hashes()[rows].T, np.zeros(len(rows), np.uint64))
        return (
            np.column_stack([ends, mixed(self.times[rows].view(np.uint64), copies.astype(np.uint64))])
            .view(MARK)
            .ravel()
        )

    def _end_hashes(self) -> Hashes:
        hashes = text_hashes(self.ids)[self.ends]
        return np.sort(hashes, axis=1) if self.schema.symmetric else hashes

    def translated(self, schema: Schema) -> Self:
        """The same edges, for a model that was trained anew."""
        if schema == self.schema:
            return self
        from dtrt.tables.encoding import reencode

        old, new = self.schema.clock, schema.clock
        if old.dated != new.dated or (not old.dated and old.unit != new.unit):
            raise InputError("the new model counts time in another way")
        if schema.bipartite != self.schema.bipartite:
            raise InputError(f"the new model is {'' if schema.bipartite else 'not '}bipartite")
        if self.schema.symmetric and not schema.symmetric:
            raise InputError("the new model is directed, and they have no direction")
        common = min(old.resolution, new.resolution)
        return replace(
            self,
            schema=schema,
            times=self.times // (old.resolution // common) * (new.resolution // common),
            features=reencode(self.features, self.schema.edge_encoders, schema.edge_encoders),
            node_features=reencode(self.node_features, self.schema.node_encoders, schema.node_encoders),
        )


def text_hashes(texts: list[str]) -> Hashes:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(texts))


def mixed(bits: Hashes, *columns: Hashes) -> Hashes:
    """One hash for each row of some columns. Receipts are stored, so this must never change."""
    for column in columns:
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(factor)
        bits = bits ^ column
    return bits
