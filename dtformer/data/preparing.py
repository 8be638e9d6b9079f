"""Index a log, lay the snapshot grid over it, and split it by time."""

import numpy as np

from dtformer.data.dataset import Dataset
from dtformer.data.spectral import fit_vectors
from dtformer.settings import Settings, TrainingSettings
from dtrt.arrays import Ints
from dtrt.errors import Hint, InputError
from dtrt.features import FeatureBuilder
from dtrt.features.grid import Grid
from dtrt.history import Edges, History, NodeFeatures
from dtrt.schema import Clock, Schema
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ticks import read_span
from dtrt.tables.readers.log import Log

_REFIT_TAIL = 0.03


def prepare(
    log: Log, settings: Settings, snapshot: str | None = None, snapshots: int | None = None
) -> Dataset:
    if snapshot is not None and snapshots is not None:
        raise InputError(Hint("Give {}", "snapshot"), Hint(" or {}, not both.", "snapshots"))
    times = np.sort(log.times)
    first, second = _split(times, settings.training)
    width = None if snapshot is None else read_span(log.clock, snapshot)
    grid = Grid.fit(
        times, width=width, count=snapshots, second=log.clock.second, slack=log.clock.rounding(times)
    )
    _check_snapshots(times, first, grid, log.clock, settings)
    training = log.times < times[first]
    del times
    schema, edge_features, node_features = log.encode(training)
    history = History.build(
        Edges(log.ends, log.times, edge_features), node_features, undirected=log.undirected
    )
    return Dataset(schema, log.nodes, _features(history, grid, settings, schema), first, second)


def prepare_again(state: ModelState, settings: Settings) -> Dataset:
    """A stored history, with its own snapshots and its features as they are encoded."""
    flat = state.history.flattened()
    every = np.arange(len(state.nodes))
    history = History.of(flat.segments, NodeFeatures(flat.node_features(every)), len(every))
    times, grid = history.segments[0].times, state.features.grid
    first, second = _split(times, settings.training)
    _check_snapshots(times, first, grid, state.schema.clock, settings)
    return Dataset(state.schema, state.nodes, _features(history, grid, settings, state.schema), first, second)


def _features(history: History, grid: Grid, settings: Settings, schema: Schema) -> FeatureBuilder:
    width = settings.features.affinity_width
    vectors = fit_vectors(history, width, two_sided=schema.bipartite) if width else None
    return FeatureBuilder(history, grid, settings.features, vectors, schema.blank_node())


def _check_snapshots(times: Ints, first: int, grid: Grid, clock: Clock, settings: Settings) -> None:
    """`first` is where validation begins."""
    if settings.features.history == "snapshot":
        low, high = grid.index(times[[first // 100, first - 1 - first // 100]])
        if low == high:
            raise InputError(
                f"The log runs from {clock.show(times[0])} to {clock.show(times[-1])}, but nearly every "
                "training edge is in one snapshot, with no past to learn from. "
                "Fix any stray times, or use more snapshots",
                Hint(" or {}", "history", "event"),
                ".",
            )


def _split(times: Ints, settings: TrainingSettings) -> tuple[int, int]:
    """Where validation and test begin: as near the shares as can be without parting equal times."""
    changes = np.flatnonzero(np.diff(times)) + 1
    if len(changes) < 2:
        raise InputError(
            "Training, validation and test need at least three different times, and the log has "
            f"{len(changes) + min(len(times), 1)}.",
            Hint(" Check that {} names the right column.", "time"),
        )

    def nearest(places: Ints, share: float) -> int:
        return int(places[np.abs(places - share * len(times)).argmin()])

    if settings.refit:
        return nearest(changes, 1 - _REFIT_TAIL), len(times)
    training, validation, _ = np.array(settings.split) / sum(settings.split)
    first = nearest(changes[:-1], training)
    return first, nearest(changes[changes > first], training + validation)
