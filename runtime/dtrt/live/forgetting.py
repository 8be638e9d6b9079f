"""Rebuild a model's history without some of its edges."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.history import History, NodeFeatures, Segment
from dtrt.live.applying import applied, observed
from dtrt.nodes import Nodes
from dtrt.stored import Stored


def without(stored: Stored, ids: list[str], side: str | None, before: Any) -> Stored:
    """The state without these nodes and without the edges before a time. Nothing in it shows that they were there."""
    gone = np.zeros(len(stored.nodes), bool)
    gone[_find(stored.nodes, ids, side)] = True
    start = stored.history.first_time
    if before is not None:
        ticks = stored.schema.clock.ticks(before)
        if len(ticks) != 1:
            raise InputError(f"before holds {len(ticks):,} times. Give one.")
        start = max(int(ticks[0]) - stored.features.grid.slack, start)
    if not gone.any() and start == stored.history.first_time:
        return stored

    def stays(ends: Ints, times: Ints) -> Flags:
        kept: Flags = ~gone[ends].any(axis=1) & (times >= start)
        return kept

    base, (later, receipts) = stored.history.segments[0], observed(stored)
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
    described = later.described[alive[later.described]]
    later = replace(later, described=described, node_features=node_features[described])
    return applied(Stored(stored.schema, nodes, features, stored.calibration), later, receipts)


def _find(nodes: Nodes, ids: list[str], side: str | None) -> Ints:
    if side not in (None, "src", "dst"):
        raise InputError(f"--side cannot be {side!r}. Choose src or dst.")
    sources, items = nodes.indices(ids, 0), nodes.indices(ids, 1)
    if side is None and len(both := ((sources >= 0) & (items >= 0) & (sources != items)).nonzero()[0]):
        raise InputError(f"{ids[both[0]]!r:.60} is both a source and an item. Pass --side src or --side dst.")
    found = {"src": sources, "dst": items, None: np.maximum(sources, items)}[side]
    return found[found >= 0]


def _vectors_of(vectors: NodeVectors, nodes: Ints, start: int) -> NodeVectors:
    """Only these nodes' vectors, and none of a stage whose edges are all gone."""
    rows = np.zeros((len(vectors.rows), len(nodes) + 1), vectors.rows.dtype)
    rows[:, :-1] = vectors.rows[:, nodes]
    rows[1:][vectors.until < start] = 0
    used = np.zeros(vectors.table.shape[:2], bool)
    np.put_along_axis(used, rows, True, axis=1)
    return replace(vectors, rows=rows, table=vectors.table * used[:, :, None])
