"""A record of each forget, in the manifest. Edges that were then on their way in are dropped when they arrive.

They may be unsaved in another process, or in the log of a training run. Ids are kept only as hashes.
"""

from collections.abc import Sequence

import numpy as np

from dtrt.arrays import Flags
from dtrt.history import Edges
from dtrt.live.addition import Addition
from dtrt.schema.clock import Clock
from dtrt.storage.manifest import Tombstone
from dtrt.storage.receipts import text_hashes
from dtrt.storage.state import ModelState


def tombstone(state: ModelState, sides: Sequence[list[str]], before: int | None) -> Tombstone:
    """`sides` are the ids to forget among sources, or all nodes, and among items."""
    trained = Addition.of(
        state.schema, state.nodes.ids, state.nodes.is_item(), state.history.segments[0].edges
    )
    return Tombstone(
        ids=[text_hashes(ids).tolist() for ids in sides],
        before=None if before is None else state.schema.clock.show(before),
        trained=_fingerprint(trained),
    )


def was_trained_on(addition: Addition, tombstones: list[Tombstone]) -> bool:
    """Whether these are the edges that training had before some were forgotten."""
    known = [one.trained for one in tombstones if one.trained]
    return bool(known) and _fingerprint(addition) in known


def _fingerprint(addition: Addition) -> str:
    return addition.keyed("", np.zeros(len(addition), np.uint64)).fingerprints[:1].tobytes().hex()


def buried(tombstones: list[Tombstone], ids: list[str], is_item: Flags) -> Flags:
    """Which of these ids have been forgotten."""
    hashes = text_hashes(ids)
    found = np.zeros(len(ids), bool)
    for side in range(2):
        gone = np.array([one for stone in tombstones for one in stone.ids[side]], np.uint64)
        found |= (is_item == side) & np.isin(hashes, gone)
    return found


def earliest(tombstones: list[Tombstone], clock: Clock) -> int | None:
    """The tick before which edges are forgotten. Times of an earlier model that counted in another way are left out."""
    ticks = [clock.tick_shown(one.before) for one in tombstones if one.before is not None]
    return max((tick for tick in ticks if tick is not None), default=None)


def is_forgotten(edges: Edges, gone: Flags, start: int | None) -> Flags:
    """Which edges touch a node that is `gone`, or come before `start`."""
    forgotten: Flags = gone[edges.ends[:, 0]] | gone[edges.ends[:, 1]]
    return forgotten if start is None else forgotten | (edges.times < start)


def surviving(addition: Addition, tombstones: list[Tombstone]) -> Addition:
    if not tombstones:
        return addition
    gone = buried(tombstones, addition.ids, addition.is_item)
    start = earliest(tombstones, addition.schema.clock)
    dropped = is_forgotten(addition.edges, gone, start)
    return addition.passing_over(dropped).only_node_features(~gone[addition.featured_nodes])
