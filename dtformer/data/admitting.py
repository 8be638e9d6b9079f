"""What training takes of a log: nothing that its folder has forgotten, and no stray time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dtrt.arrays import Flags
from dtrt.errors import InputError
from dtrt.history import Edges
from dtrt.live import strays
from dtrt.live.addition import Addition
from dtrt.live.recognising import Forgotten, recorded, returning
from dtrt.live.replacing import forgotten_in
from dtrt.schema.columns import Feature, Numbers
from dtrt.storage.folder import WITH_MODEL
from dtrt.storage.tombstones import Tombstones
from dtrt.tables.readers.log import Log


def admitted_log(log: Log, path: Path, tombstones: Tombstones, allow_gap: bool) -> tuple[Log, Tombstones]:
    """The tombstones come back with any further edges that the log shows to be of forgotten ids."""
    edges = Edges(log.ends, log.times, np.empty((len(log.times), 0), np.float32))
    whole = Addition.of(log.layout, log.nodes.ids, log.nodes.is_item(), edges)
    forgotten = forgotten_in(whole, path, tombstones)
    if forgotten.edges.all():
        raise InputError(
            "The folder has forgotten every edge of this log. Choose another folder", WITH_MODEL, "."
        )
    if not allow_gap:
        strays.check_log(whole.only(~forgotten.edges))
    if forgotten.edges.any() or forgotten.ids.any():
        tombstones = recorded(tombstones, whole, forgotten)
        log = _without(log, Forgotten(forgotten.edges, forgotten.ids & ~returning(whole, forgotten)))
    return log, tombstones


def _without(log: Log, forgotten: Forgotten) -> Log:
    rows = np.flatnonzero(~forgotten.edges)
    alive = np.zeros(len(log.nodes), bool)
    for column in log.node_columns:
        alive |= _has_value(column) & ~forgotten.ids
    alive[log.ends[rows]] = True
    kept = np.flatnonzero(alive)
    return replace(
        log,
        nodes=log.nodes.only(kept),
        ends=(alive.cumsum() - 1).astype(np.int32)[log.ends[rows]],
        times=log.times[rows],
        edge_columns=[column.take(rows) for column in log.edge_columns],
        node_columns=[column.take(kept) for column in log.node_columns],
    )


def _has_value(column: Feature) -> Flags:
    if isinstance(column, Numbers):
        return np.asarray(~np.isnan(column.values).all(axis=1))
    return np.array(list(map(bool, column.cells)))[column.codes]
