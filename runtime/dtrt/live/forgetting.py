"""Rebuild a model's history without some of its edges."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dtrt.arrays import Ints
from dtrt.errors import FolderError, Hint, InputError
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.history import History, NodeFeatures, Segment
from dtrt.live.applying import applied, observed
from dtrt.live.tombstones import buried, earliest, is_forgotten, tombstone
from dtrt.schema import Clock
from dtrt.schema.nodes import Nodes
from dtrt.storage.manifest import Tombstone
from dtrt.storage.state import ModelState


@dataclass(frozen=True)
class Removal:
    """What to forget: these nodes with their edges, and every edge before a time."""

    ids: list[str]
    side: str | None
    """In a bipartite graph, "src" or "dst", or None for whichever has the id."""
    before: int | None
    clock: Clock
    """Whose tick `before` is. The model may have been retrained since."""


def forgetting(state: ModelState, removal: Removal, earlier: list[Tombstone]) -> Tombstone:
    """The record of what a user asks to forget, once it is known to be clear."""
    ids, side = removal.ids, removal.side
    sides: list[list[str]] = [ids, []]
    if state.nodes.bipartite:
        sides = [ids if side != "dst" else [], ids if side != "src" else []]
        # One that is forgotten on one side still counts, or repeating the command would forget the other.
        known = [
            (state.nodes.indices(ids, at) >= 0) | buried(earlier, ids, np.full(len(ids), at == 1))
            for at in (0, 1)
        ]
        if side is None and (both := known[0] & known[1]).any():
            raise InputError(
                f"{ids[both.argmax()]!r:.60} is both a source and an item.",
                Hint(" Pass {}", "side", "src"),
                Hint(" or {}.", "side", "dst"),
            )
        if side is None:
            sides = [list(compress(ids, ~other)) for other in known[::-1]]
    if removal.before is None:
        return tombstone(state, sides, None)
    before: int | None = removal.before
    if removal.clock != state.schema.clock:
        before = state.schema.clock.tick_shown(removal.clock.show(removal.before))
    if before is None:
        raise FolderError("The folder was retrained on times of another kind. Load it and forget again.")
    return tombstone(state, sides, before - state.features.grid.slack)


def without(state: ModelState, tombstones: list[Tombstone]) -> ModelState:
    """The state without what these record. Nothing in it shows that it was there."""
    gone = buried(tombstones, state.nodes.ids[: len(state.nodes)], state.nodes.is_item())
    start = earliest(tombstones, state.schema.clock)
    base = state.history.segments[0].edges
    base = base[~is_forgotten(base, gone, start)]
    later = observed(state)
    later = later.only(~is_forgotten(later.edges, gone, start))
    if not len(base) and not len(later):
        raise InputError("That would leave no edge, and a model needs one. Delete the folder instead.")

    # A node that is left with neither an edge nor features goes too.
    node_features = state.history.node_features(np.arange(len(gone)))
    alive = state.has_features(np.arange(len(gone))) & ~gone
    alive[base.ends] = alive[later.edges.ends] = True
    trained = alive[: len(state.history.node_features.trained)].nonzero()[0]
    renumbered = (alive.cumsum() - 1).astype(np.int32)
    base = replace(base, ends=renumbered[base.ends])
    segment = Segment.index(base, state.history.undirected, node_count=len(trained))
    old = state.features
    features = FeatureBuilder(
        History.of((segment,), NodeFeatures(node_features[trained]), len(trained)),
        old.grid,
        old.settings,
        old.vectors and _vectors_of(old.vectors, trained, start),
    )
    nodes = Nodes(
        state.nodes.names(trained), state.nodes.is_item()[trained] if state.nodes.bipartite else None
    )
    return applied(
        ModelState(state.schema, nodes, features, state.calibration),
        later.only_node_features(alive[later.featured_nodes]),
    )


def _vectors_of(vectors: NodeVectors, nodes: Ints, start: int | None) -> NodeVectors:
    """Only these nodes' vectors, and none of a stage whose edges are all gone."""
    rows = np.zeros((len(vectors.rows), len(nodes) + 1), vectors.rows.dtype)
    rows[:, :-1] = vectors.rows[:, nodes]
    if start is not None:
        rows[1:][vectors.until < start] = 0
    used = np.zeros(vectors.table.shape[:2], bool)
    np.put_along_axis(used, rows, True, axis=1)
    return replace(vectors, rows=rows, table=vectors.table * used[:, :, None])
