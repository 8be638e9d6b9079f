"""Know forgotten edges when they come again: in an export, in a log to train on, or unsaved in another process.

Each left a one-way hash of its ends and time. So it takes a whole edge to recognise anything, and never just an id.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from dtrt.arrays import Flags, Ints
from dtrt.history.keys import locate
from dtrt.live.addition import Addition
from dtrt.live.overlaps import copies
from dtrt.schema.clock import NANO, Clock
from dtrt.storage.manifest import OldForget
from dtrt.storage.receipts import Hashes, one_way, text_hashes
from dtrt.storage.state import ModelState
from dtrt.storage.tombstones import Limits, Tombstones

_FOREVER = np.iinfo(np.int64).max
_log = logging.getLogger(__name__)


class Forgotten(NamedTuple):
    """Some of an addition's edges, and some of its ids."""

    edges: Flags
    ids: Flags


class Period(NamedTuple):
    """The ticks, from the first to the last, whose edges are kept."""

    first: int = -_FOREVER
    last: int = _FOREVER

    @classmethod
    def left_by(cls, forgets: Sequence[Limits], clock: Clock) -> "Period":
        """Times of an earlier model that counted in another way are passed over."""

        def ticks(shown: list[str | None]) -> list[int]:
            return [tick for one in shown if one is not None and (tick := clock.tick_shown(one)) is not None]

        return cls(
            max(ticks([one.before for one in forgets]), default=-_FOREVER),
            min(ticks([one.after for one in forgets]), default=_FOREVER),
        )

    def lacks(self, times: Ints) -> Flags:
        return (times < self.first) | (times > self.last)


def touching(addition: Addition, ids: Flags) -> Flags:
    """Which edges have one of these ids at an end."""
    touched: Flags = ids[addition.edges.ends[:, 0]] | ids[addition.edges.ends[:, 1]]
    return touched


def recorded(tombstones: Tombstones, addition: Addition, forgotten: Forgotten) -> Tombstones:
    """The tombstones with these edges too."""
    edges = addition.edges[forgotten.edges]
    hashes, ends = _edge_hashes(addition, edges.ends, edges.times)
    return joined(tombstones, Tombstones(hashes, forgotten.ids[ends]))


def joined(tombstones: Tombstones, more: Tombstones) -> Tombstones:
    """The first, with the edges of both."""
    hashes, first = np.unique(np.concatenate([more.edges, tombstones.edges]), return_index=True)
    return replace(tombstones, edges=hashes, named=np.concatenate([more.named, tombstones.named])[first])


def recognised(tombstones: Tombstones, addition: Addition) -> Forgotten:
    """The edges that were forgotten, the ids that they show to have been named, and those ids' earlier edges."""
    if not len(tombstones.edges) or not len(addition):
        return Forgotten(np.zeros(len(addition), bool), np.zeros(len(addition.ids), bool))
    hashes, ends = _edge_hashes(addition, addition.edges.ends, addition.edges.times)
    places = locate(tombstones.edges, hashes)
    found = places < len(tombstones.edges)
    edges = np.asarray(found.reshape(-1, len(addition)).any(axis=0))
    if not edges.any():
        return Forgotten(edges, np.zeros(len(addition.ids), bool))

    # An edge that is no later than a forgotten one of the same id is from before the forget too.
    nodes = _node_numbers(addition)
    named = tombstones.named[places[found]]
    times = np.resize(addition.edges.times, len(found))[found]
    latest = np.full(len(nodes), -_FOREVER)
    np.maximum.at(latest, nodes[ends[found][named]], times[named.nonzero()[0]])
    until = latest[nodes]
    edges |= addition.edges.times <= until[addition.edges.ends].max(axis=1)
    return Forgotten(edges, until > -_FOREVER)


def _node_numbers(addition: Addition) -> Ints:
    """For each of the ids, a number that its repeats share."""
    numbers: dict[tuple[bool, str], int] = {}
    nodes = zip(addition.is_item.tolist(), addition.ids, strict=True)
    return np.array([numbers.setdefault(node, len(numbers)) for node in nodes])


def _edge_hashes(addition: Addition, ends: Ints, times: Ints) -> tuple[Hashes, Ints]:
    """Hashes that no clock's resolution changes, and the ends that each is of. An undirected edge has two."""
    if addition.schema.symmetric:
        ends, times = np.concatenate([ends, ends[:, ::-1]]), np.tile(times, 2)
    resolution = addition.schema.clock.resolution
    whole, rest = np.divmod(times, resolution)
    moments = np.column_stack([whole, rest * (NANO // resolution)]).view(np.uint64)
    return one_way(np.hstack([text_hashes(addition.ids)[ends], moments])), ends


def _chosen(addition: Addition, which: Flags) -> set[tuple[bool, str]]:
    return set(zip(addition.is_item[which].tolist(), compress(addition.ids, which), strict=True))


def _among(addition: Addition, nodes: set[tuple[bool, str]]) -> Flags:
    if not nodes:
        return np.zeros(len(addition.ids), bool)
    return np.array(
        [node in nodes for node in zip(addition.is_item.tolist(), addition.ids, strict=True)], bool
    )


def by_old_forgets(old: Sequence[OldForget], addition: Addition) -> Forgotten:
    """What an older version's forgets cover, going by their hashes of ids and their times."""
    hashes = text_hashes(addition.ids)
    ids = np.zeros(len(hashes), bool)
    for side in range(2):
        gone = np.array([one for forget in old for one in forget.ids[side]], np.uint64)
        ids |= (addition.is_item == side) & np.isin(hashes, gone)
    period = Period.left_by([Limits(forget.before, None) for forget in old], addition.schema.clock)
    return Forgotten(touching(addition, ids) | period.lacks(addition.edges.times), ids)


def without_forgotten(state: ModelState, addition: Addition) -> Addition:
    """For observing. A forgotten id may return with new edges, and only then with features."""
    tombstones = state.tombstones
    if not tombstones.forgets or not len(addition):
        return addition
    forgotten = recognised(tombstones, addition)
    if tombstones.old and (is_past := addition.edges.times <= state.history.last_time).any():
        # Those forgets kept no edges, so any that is not later than the history may be one of theirs.
        edges, ids = by_old_forgets(tombstones.old, addition)
        forgotten = either(forgotten, Forgotten(edges & is_past, ids))
    if not forgotten.edges.any():
        return addition
    forgotten = sparing(forgotten, copies(state, addition.only(forgotten.edges), state.history)[0])
    gone = forgotten.ids & ~returning(addition, forgotten)
    return addition.only(~forgotten.edges).only_node_features(~gone[addition.featured_nodes])


def sparing(forgotten: Forgotten, held: Ints) -> Forgotten:
    """Without the edges that a folder has taken since. `held` counts its copies of each forgotten one."""
    edges = forgotten.edges.copy()
    edges[forgotten.edges] = held == 0
    return Forgotten(edges, forgotten.ids)


def either(one: Forgotten, other: Forgotten) -> Forgotten:
    return Forgotten(one.edges | other.edges, one.ids | other.ids)


def returning(addition: Addition, forgotten: Forgotten) -> Flags:
    """The forgotten ids that have other edges here. The user is told what was left out, and what was not."""
    linked = np.zeros(len(addition.ids), bool)
    linked[addition.edges.ends[~forgotten.edges]] = True
    back = _chosen(addition, linked & forgotten.ids)
    if count := forgotten.edges.sum():
        _log.info("Forgotten edges that were left out: %s.", f"{count:,}")
    if back:
        _log.warning(
            "Forgotten ids that return with edges which the folder never had: %s. To remove those, forget them again.",
            f"{len(back):,}",
        )
    return _among(addition, back)


def missed(tombstones: Tombstones, known_forgets: int, addition: Addition, witnesses: Addition) -> Forgotten:
    """What forgets after the first `known_forgets` would have removed from an addition, had the folder held it.

    `witnesses` are edges that its nodes had before those forgets, by which the named ones are known.
    `after` is left aside: it would take every edge that has come since.
    """
    ids = _among(addition, _chosen(witnesses, recognised(tombstones, witnesses).ids))
    period = Period.left_by(tombstones.forgets[known_forgets:], addition.schema.clock)
    found = either(recognised(tombstones, addition), by_old_forgets(tombstones.old[known_forgets:], addition))
    return either(found, Forgotten(touching(addition, ids) | (addition.edges.times < period.first), ids))
