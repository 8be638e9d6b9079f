"""The destinations that the network itself favours, by a product of each one's factors with the source's.

Working out every destination's state at each new moment would cost as much as an exact search. So the factors come
from a *catalogue*, which is of a slightly earlier moment that depends on the history alone.
"""

from dataclasses import replace

import numpy as np

from dtrt.arrays import Floats, Ints
from dtrt.backends.split import SplitRunner
from dtrt.features import FeatureBuilder
from dtrt.features.axes import SIDES
from dtrt.history.entries import DESTINATION, SOURCE
from dtrt.scoring.kept import Catalogue, kept_for
from dtrt.scoring.outdated import is_same_training, outdated
from dtrt.storage.state import ModelState

_BUSIEST = 2**15
_STALE_BITS = 7  # A catalogue may lack up to a sixty-fourth of the edges that a query sees.
NEWCOMERS, _NEWCOMERS_AMONG = 64, 4096
_NODES_AT_ONCE = 2**14
_KEPT_BYTES, _MOST_KEPT = 128 * 2**20, 64


def destinations(state: ModelState, cutoff: int, given: Ints | None) -> tuple[Ints, Ints]:
    """The candidates at a moment, and each one's number of edges. A node that first appears later is none yet."""
    nodes = given
    if nodes is None:
        nodes = state.nodes.is_item().nonzero()[0] if state.nodes.bipartite else np.arange(len(state.nodes))
    edges = state.history.edge_counts(nodes, cutoff)
    if given is not None:
        return given, edges
    known = (edges > 0) | state.has_features(nodes)
    return nodes[known], edges[known]


def favoured(
    runner: SplitRunner, state: ModelState, sources: Ints, cutoff: int, counts: Ints, given: Ints | None
) -> tuple[Ints, Ints]:
    """Rows of the sources, each with its `counts` best of the `given` candidates, or of the default ones.

    Nodes that are too new for the catalogue come as well.
    """
    visible = int(state.history.count_before(np.array([cutoff]))[0])
    moment = _catalogue_moment(state.features, cutoff, visible)
    catalogue = _catalogue(runner, state, moment, given)
    found = []
    for factors, count in zip(
        _factors(runner, state.features, sources, SOURCE, cutoff), counts.tolist(), strict=True
    ):
        if count >= len(catalogue.nodes):
            found.append(catalogue.nodes)
        else:
            # `@` would wake BLAS's threads, which then spin on every core.
            products = np.einsum("f,fn->n", factors, catalogue.factors)
            found.append(catalogue.nodes[products.argpartition(-count)[-count:]])
    newcomers = _newcomers(state, moment, visible)
    found = [np.concatenate([own, newcomers]) for own in found]
    return np.arange(len(sources)).repeat(list(map(len, found))), np.concatenate(found)


def _newcomers(state: ModelState, moment: int, visible: int) -> Ints:
    """The latest destinations to have had their first edge since the catalogue's moment."""
    history = state.history
    start = int(history.count_before(np.array([moment]))[0])
    if start == visible:
        return np.empty(0, np.int64)
    ends = history.at(np.arange(max(start, visible - _NEWCOMERS_AMONG), visible)).ends
    nodes = (ends[:, 1] if state.nodes.bipartite else ends.ravel())[::-1]
    nodes, latest = np.unique(nodes[history.totals_at(nodes, np.array(start)) == 0], return_index=True)
    newest: Ints = nodes[latest.argsort()[:NEWCOMERS]]
    return newest


def _catalogue_moment(features: FeatureBuilder, cutoff: int, visible: int) -> int:
    """A cutoff that many later ones share. It has their stage of node vectors, or products would mean nothing."""
    history = features.history
    dropped_bits = max(visible.bit_length() - _STALE_BITS, 0)
    rounded = visible >> dropped_bits << dropped_bits
    moment = int(history.at(np.array([rounded - 1])).times[0]) + 1 if rounded else history.first_time
    if features.vectors and (stage := features.vectors.until.searchsorted(cutoff)):
        moment = max(moment, int(features.vectors.until[stage - 1]) + 1)
    return moment


def _catalogue(runner: SplitRunner, state: ModelState, moment: int, given: Ints | None) -> Catalogue:
    features, key = state.features, (moment, None if given is None else given.tobytes())
    kept = kept_for(runner, features)
    catalogue = kept.catalogues.get(key)
    if catalogue is None or not _still_holds(catalogue.features, features, moment):
        nodes, edges = destinations(state, moment, given)
        if given is None and len(nodes) > _BUSIEST:
            chosen = state.has_features(nodes)
            chosen[np.argsort(-edges, kind="stable")[:_BUSIEST]] = True
            nodes = nodes[chosen]
        factors = _factors(runner, features, nodes, DESTINATION, moment)
        catalogue = Catalogue(features, nodes, np.ascontiguousarray(factors.T))
    with kept.lock:
        kept.keep_only(features)
        every = kept.catalogues
        every[key] = replace(catalogue, features=features)
        every.move_to_end(key)
        while (
            len(every) > _MOST_KEPT
            or sum(one.factors.nbytes for one in list(every.values())[:-1]) > _KEPT_BYTES
        ):
            every.popitem(last=False)
    return catalogue


def _still_holds(old: FeatureBuilder, new: FeatureBuilder, moment: int) -> bool:
    return old is new or (is_same_training(old, new) and not len(outdated(old, new, moment)))


def _factors(runner: SplitRunner, features: FeatureBuilder, nodes: Ints, side: int, cutoff: int) -> Floats:
    """(nodes, factors) for one side. An undirected pair is scored both ways, so there the other side's follow."""
    sides = np.array([side, 1 - side][: 1 + features.history.undirected])
    halves = SIDES * np.minimum(nodes, features.history.node_count)[:, None] + sides
    kept, parts = kept_for(runner, features), []
    for first in range(0, len(halves) or 1, _NODES_AT_ONCE):
        table, rows = kept.find(runner, features, cutoff, halves[first : first + _NODES_AT_ONCE])
        parts.append(np.hstack([table.rows[own, runner.factors] for own in rows.T]))
    return np.concatenate(parts)
