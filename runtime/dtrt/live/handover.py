"""Unsaved edges on their way to a later state of the folder, which may have forgotten some of them."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from dtrt.live.addition import Addition
from dtrt.live.applying import as_addition, number_all
from dtrt.live.recognising import missed
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Tombstones


@dataclass(frozen=True)
class Handover:
    unsaved: tuple[Addition, ...]
    known_forgets: int
    witnesses: Addition | None
    """The saved edges of their nodes. A forget leaves no trace of an id but in the hashes of these."""

    @classmethod
    def of(cls, unsaved: tuple[Addition, ...], saved: ModelState) -> Self:
        witnesses = None
        if unsaved:
            together = reduce(Addition.followed_by, unsaved)
            nodes = np.unique(number_all(saved.nodes, together, {}))
            edges = saved.history.at(saved.history.positions_of(nodes[nodes < len(saved.nodes)]))
            witnesses = as_addition(saved, edges).compacted()
        return cls(unsaved, len(saved.tombstones.forgets), witnesses)

    def surviving(self, tombstones: Tombstones) -> tuple[Addition, ...]:
        if self.witnesses is None or len(tombstones.forgets) <= self.known_forgets:
            return self.unsaved
        addition = reduce(Addition.followed_by, self.unsaved)
        edges, ids = missed(tombstones, self.known_forgets, addition, self.witnesses)
        if ids.any():  # A receipt can give away its edge's ends, and it cannot be told whose each is.
            addition = replace(addition, receipts=addition.receipts[:0])
        return (addition.only(~edges).only_node_features(~ids[addition.featured_nodes]),)
