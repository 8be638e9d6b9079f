"""A record of each forget, in the manifest. Edges that were then on their way in are dropped when they arrive.

They may be unsaved in another process, or in the log of a training run. Ids are kept only as hashes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtrt.arrays import Flags
from dtrt.clock import Clock
from dtrt.errors import InputError
from dtrt.folder import Folder
from dtrt.live.addition import Addition, text_hashes
from dtrt.stored import Stored

Tombstone = dict[str, Any]
SECTION = "forgotten"


def recorded(folder: Folder) -> list[Tombstone]:
    return list(folder.manifest.get(SECTION, []))


def tombstone(stored: Stored, sides: Sequence[list[str]], before: int | None) -> Tombstone:
    """`sides` are the ids to forget among sources, or all nodes, and among items."""
    nodes, trained = stored.nodes, stored.history.segments[0]
    edges = Addition.of(
        stored.schema, nodes.ids, nodes.is_item(), trained.ends, trained.times, trained.edge_features
    )
    return {
        "ids": [text_hashes(ids).tolist() for ids in sides],
        "before": None if before is None else stored.schema.clock.show(before),
        "trained": _fingerprint(edges),
    }


def was_trained_on(addition: Addition, tombstones: list[Tombstone]) -> bool:
    """Whether these are the edges that training had before some were forgotten."""
    return bool(tombstones) and _fingerprint(addition) in [one.get("trained") for one in tombstones]


def _fingerprint(addition: Addition) -> str:
    return addition.keyed("", np.zeros(len(addition), np.uint64)).marks[:1].tobytes().hex()


def buried(tombstones: list[Tombstone], ids: list[str], is_item: Flags) -> Flags:
    hashes, found = text_hashes(ids), np.zeros(len(ids), bool)
    for side in range(2):
        gone = np.array([one for stone in tombstones for one in stone["ids"][side]], np.uint64)
        found |= (is_item == side) & np.isin(hashes, gone)
    return found


def earliest(tombstones: list[Tombstone], clock: Clock) -> int | None:
    """The tick before which edges are forgotten."""
    times = [one["before"] for one in tombstones if one["before"] is not None]
    try:
        return max((int(replace(clock, format=None).ticks(time)[0]) for time in times), default=None)
    except InputError:  # The model was retrained on times of another kind.
        return None


def surviving(addition: Addition, tombstones: list[Tombstone]) -> Addition:
    if not tombstones:
        return addition
    gone, start = (
        buried(tombstones, addition.ids, addition.is_item),
        earliest(tombstones, addition.schema.clock),
    )
    dropped = gone[addition.ends[:, 0]] | gone[addition.ends[:, 1]]
    if start is not None:
        dropped |= addition.times < start
    return addition.passing_over(dropped).describing_only(~gone[addition.described])
