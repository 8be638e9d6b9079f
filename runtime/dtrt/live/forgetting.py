"""Rebuild a model's history without some of its edges."""

from dataclasses import dataclass, replace

import numpy as np

from dtrt.arrays import Flags
from dtrt.errors import FolderError, Hint, InputError
from dtrt.features import FeatureBuilder
from dtrt.history import History, NodeFeatures, Segment
from dtrt.live.applying import applied, as_addition, observed
from dtrt.live.following import vectors_for
from dtrt.live.recognising import Forgotten, Period, recorded, touching
from dtrt.schema import Clock
from dtrt.schema.nodes import Nodes
from dtrt.storage.receipts import one_way
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Limits


@dataclass(frozen=True)
class Removal:
    """What to forget: these nodes with their edges, every edge before one time, and every edge after another."""

    ids: list[str]
    side: str | None
    """In a bipartite graph, "src" or "dst", or None for whichever has the id."""
    before: int | None
    after: int | None
    clock: Clock
    """Whose ticks those are. The model may have been retrained since."""


def forgetting(state: ModelState, removal: Removal) -> ModelState:
    """The state without what a user asks to forget, and with the tombstones that keep it out."""
    slack, clock = state.features.grid.slack, state.schema.clock
    limits = Limits(
        _shown(removal, removal.before, -slack, clock), _shown(removal, removal.after, slack, clock)
    )
    period = Period.left_by([limits], clock)
    whole = as_addition(state)
    named = _named(state.nodes, removal)
    times = whole.edges.times
    # `after` undoes a mistake. It leaves no hashes, so that the right edges of those times can still be given.
    for_good = touching(whole, named) | (times < period.first)
    tombstones = recorded(state.tombstones, whole, Forgotten(for_good, named))
    state = replace(state, tombstones=replace(tombstones, forgets=(*tombstones.forgets, limits)))
    return without(state, Forgotten(for_good | period.lacks(times), named), period)


def _shown(removal: Removal, tick: int | None, slack: int, clock: Clock) -> str | None:
    if tick is None:
        return None
    if removal.clock != clock and (tick := clock.tick_shown(removal.clock.show(tick))) is None:
        raise FolderError("The folder was retrained on times of another kind. Load it and forget again.")
    return clock.show(tick + slack)


def _named(nodes: Nodes, removal: Removal) -> Flags:
    sources, items = (nodes.indices(removal.ids, side) for side in (0, 1))
    if nodes.bipartite and removal.side is None and (both := (sources >= 0) & (items >= 0)).any():
        raise InputError(
            f"{removal.ids[both.argmax()]!r:.60} is both a source and an item.",
            Hint(" Pass {}", "side", "src"),
            Hint(" or {}.", "side", "dst"),
        )
    found = {"src": sources, "dst": items, None: np.maximum(sources, items)}[removal.side]
    named = np.zeros(len(nodes), bool)
    named[found[found >= 0]] = True
    return named


def without(state: ModelState, forgotten: Forgotten, period: Period) -> ModelState:
    """The state without some edges and nodes of its `as_addition`. Nothing in it shows that they were there."""
    if forgotten.edges.all():
        raise InputError(
            "That would leave no edge, and a model needs one. Nothing was removed. Check the ids and the times."
        )
    base = state.history.segments[0].edges
    later = observed(state).only(~forgotten.edges[len(base) :])
    base = base[~forgotten.edges[: len(base)]]

    # A node that is left with neither an edge nor features goes too.
    every = np.arange(len(state.nodes))
    alive = state.has_features(every) & ~forgotten.ids
    alive[base.ends] = alive[later.edges.ends] = True
    trained = alive[: len(state.history.node_features.trained)].nonzero()[0]
    renumbered = (alive.cumsum() - 1).astype(np.int32)
    base = replace(base, ends=renumbered[base.ends])
    segment = Segment.index(base, state.history.undirected, node_count=len(trained))
    history = History.of((segment,), NodeFeatures(state.history.node_features(trained)), len(trained))
    nodes = state.nodes.only(trained)
    sealed = np.union1d(state.tombstones.receipts, one_way(later.receipts))
    later = replace(later, receipts=later.receipts[:0]).only_node_features(alive[later.featured_nodes])
    old = state.features
    rest = replace(state, nodes=nodes, features=FeatureBuilder(history, old.grid, old.settings), layers=())
    rest = applied(rest, later)
    features = FeatureBuilder(
        rest.history, old.grid, old.settings, vectors_for(state, rest.nodes, period), old.blank_node
    )
    return replace(rest, features=features, tombstones=replace(state.tombstones, receipts=sealed))
