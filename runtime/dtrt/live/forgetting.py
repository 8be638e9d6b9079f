"""Rebuild a model's history without some of its edges."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.history import History, NodeFeatures, Segment
from dtrt.live.applying import applied, observed
from dtrt.live.tombstones import Tombstone, buried, earliest, tombstone
from dtrt.nodes import Nodes
from dtrt.stored import Stored


def forgetting(
    stored: Stored, ids: list[str], side: str | None, before: Any, earlier: list[Tombstone]
) -> Tombstone:
    """The record of what a user asks to forget, once it is known to be clear."""
    if side not in (None, "src", "dst"):
        raise InputError(f"--side cannot be {side!r}. Choose src or dst.")
    sides: list[list[str]] = [ids, []]
    if stored.nodes.bipartite:
        sides = [ids if side != "dst" else [], ids if side != "src" else []]
        # One that is forgotten on one side still counts, or repeating the command would forget the other.
        known = [
            (stored.nodes.indices(ids, at) >= 0) | buried(earlier, ids, np.full(len(ids), at == 1))
            for at in (0, 1)
        ]
        if side is None and (both := known[0] & known[1]).any():
            raise InputError(
                f"{ids[both.argmax()]!r:.60} is both a source and an item. Pass --side src or --side dst."
            )
        if side is None:
            sides = [list(compress(ids, ~other)) for other in known[::-1]]
    if before is None:
        return tombstone(stored, sides, None)
    clock = stored.schema.clock
    # Where times are dates, 20240131 is surely not seconds.
    ticks = replace(
        clock, from_dates=clock.dated and stored.history.last_time > 10**8 * clock.resolution
    ).ticks(before)
    if len(ticks) != 1:
        raise InputError(f"before holds {len(ticks):,} times. Give one.")
    return tombstone(stored, sides, int(ticks[0]) - stored.features.grid.slack)


def without(stored: Stored, tombstones: list[Tombstone]) -> Stored:
    """The state without what these record. Nothing in it shows that it was there."""
    gone = buried(tombstones, stored.nodes.ids[: len(stored.nodes)], stored.nodes.is_item())
    start = earliest(tombstones, stored.schema.clock)
    start = stored.history.first_time if start is None else start

    def stays(ends: Ints, times: Ints) -> Flags:
        kept: Flags = ~gone[ends].any(axis=1) & (times >= start)
        return kept

    base, later = stored.history.segments[0], observed(stored)
    rows, later = stays(base.ends, base.times), later.only(stays(later.ends, later.times))
    if not rows.any() and not len(later):
        raise InputError("That would leave no edge, and a model needs one. Delete the folder instead.")

    # A node that is left with neither an edge nor features goes too.
    node_features = stored.history.node_features(np.arange(len(gone)))
    alive = stored.described(np.arange(len(gone))) & ~gone
    alive[base.ends[rows]] = alive[later.ends] = True
    trained = alive[: len(stored.history.node_features.trained)].nonzero()[0]
    renumbered = (alive.cumsum() - 1).astype(np.int32)
    segment = Segment.index(
        renumbered[base.ends[rows]],
        base.times[rows],
        base.edge_features[rows],
        base.undirected,
        node_count=len(trained),
    )
    old = stored.features
    features = FeatureBuilder(
        History.of((segment,), NodeFeatures(node_features[trained]), len(trained)),
        old.grid,
        old.settings,
        old.vectors and _vectors_of(old.vectors, trained, start),
    )
    nodes = Nodes(
        stored.nodes.names(trained), stored.nodes.is_item()[trained] if stored.nodes.bipartite else None
    )
    return applied(
        Stored(stored.schema, nodes, features, stored.calibration),
        later.describing_only(alive[later.described]),
    )


def _vectors_of(vectors: NodeVectors, nodes: Ints, start: int) -> NodeVectors:
    """Only these nodes' vectors, and none of a stage whose edges are all gone."""
    rows = np.zeros((len(vectors.rows), len(nodes) + 1), vectors.rows.dtype)
    rows[:, :-1] = vectors.rows[:, nodes]
    rows[1:][vectors.until < start] = 0
    used = np.zeros(vectors.table.shape[:2], bool)
    np.put_along_axis(used, rows, True, axis=1)
    return replace(vectors, rows=rows, table=vectors.table * used[:, :, None])
