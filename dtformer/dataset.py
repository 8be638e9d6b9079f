"""A log made ready for training: indexed, on a snapshot grid, and split by time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dtformer.settings import Settings
from dtformer.spectral import fit_vectors
from dtrt.arrays import Ints
from dtrt.errors import InputError
from dtrt.features import FeatureBuilder
from dtrt.grid import Grid
from dtrt.history import History
from dtrt.nodes import Nodes
from dtrt.tables import Log, Schema


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    nodes: Nodes
    features: FeatureBuilder
    training: range
    validation: range
    test: range
    """Positions in the history."""

    @classmethod
    def prepare(
        cls, log: Log, settings: Settings, snapshot: str | None = None, snapshots: int | None = None
    ) -> Self:
        if snapshot is not None and snapshots is not None:
            raise InputError("Give --snapshot or --snapshots, not both.")
        times = np.sort(log.times)
        first, second = _split(times, settings.training.validation_share, settings.training.test_share)
        width = None if snapshot is None else log.clock.duration(snapshot)
        grid = Grid.fit(times, width=width, count=snapshots, second=log.clock.second)
        if settings.features.history == "snapshot" and grid.index(times[first - 1 : first])[0] == 0:
            raise InputError(
                "Every training edge is in the first snapshot, so none has a past to learn from. "
                "Use more snapshots, or --history event."
            )
        training = log.times < times[first]
        del times
        schema, edge_features, node_features = log.encode(training)
        history = History.build(log.ends, log.times, edge_features, node_features, undirected=log.undirected)
        width = settings.features.affinity_width
        features = FeatureBuilder(
            history, grid, settings.features, fit_vectors(history, width) if width else None
        )
        return cls(
            schema, log.nodes, features, range(first), range(first, second), range(second, len(training))
        )

    @property
    def symmetric(self) -> bool:
        """Whether either end of an edge may be its destination."""
        return self.schema.undirected and not self.schema.bipartite

    def destinations(self, split: range) -> Ints:
        """Every destination up to the end of a split. Later ones would let later edges shape the model."""
        ends = self.features.history.ends[: split.stop]
        return np.flatnonzero(np.bincount(ends.ravel() if self.symmetric else ends[:, 1]))

    def queries(
        self, positions: Ints, rng: np.random.Generator, shift_grid: bool = False
    ) -> tuple[Ints, Ints]:
        """The (edges, 2) ends of these edges, and the moment at which each is predicted.

        `shift_grid` gives each edge a grid with its own random origin. A log of few snapshots has few moments,
        and a network would otherwise learn them by heart.
        """
        history, grid = self.features.history, self.features.grid
        ends = history.ends[positions].astype(np.int64)
        if self.symmetric:
            ends = rng.permuted(ends, axis=1)
        times = history.times[positions]
        if shift_grid and self.features.settings.history == "snapshot":
            lead = rng.integers(grid.width // grid.resolution, size=len(times)) * grid.resolution
            return ends, np.maximum(times - lead, history.times[0])
        return ends, self.features.moments(times, len(times))

    def describe(self) -> list[str]:
        history, grid, clock = self.features.history, self.features.grid, self.schema.clock
        times, ends = history.times, history.ends
        snapshots = grid.index(times)
        empty = snapshots[-1] - np.count_nonzero(np.diff(snapshots))
        duplicates = np.count_nonzero((times[1:] == times[:-1]) & (ends[1:] == ends[:-1]).all(axis=1))
        loops = np.count_nonzero(ends[:, 0] == ends[:, 1])
        linked = np.diff(history.by_node.starts) > 0
        nodes = f"{linked.sum():,} nodes"
        if self.nodes.is_item is not None:
            items = (linked & self.nodes.is_item).sum()
            nodes += f" ({linked.sum() - items:,} sources, {items:,} items)"
        return [
            f"{len(times):,} edges, {nodes}, {duplicates:,} duplicates, {loops:,} self-loops.",
            f"From {clock.show(int(times[0]))} to {clock.show(int(times[-1]))}: "
            f"{snapshots[-1] + 1:,} snapshots of {clock.show_duration(grid.width)}, {empty:,} empty.",
            f"Split by time: {len(self.training):,} training, {len(self.validation):,} validation "
            f"and {len(self.test):,} test edges.",
            *self.schema.describe_features(),
        ]


def sample(split: range, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` distinct positions, in time order."""
    return split.start + np.sort(rng.choice(len(split), min(count, len(split)), replace=False))


def _split(times: Ints, validation_share: float, test_share: float) -> tuple[int, int]:
    """Where validation and test begin: as near the shares as can be without parting equal times."""
    changes = np.flatnonzero(np.diff(times)) + 1
    if len(changes) < 2:
        raise InputError(
            "Training, validation and test need at least three different times, and the log has "
            f"{len(changes) + min(len(times), 1)}. Check that --time names the right column."
        )
    first = int(np.abs(changes[:-1] - (1 - validation_share - test_share) * len(times)).argmin())
    later = changes[first + 1 :]
    return int(changes[first]), int(later[np.abs(later - (1 - test_share) * len(times)).argmin()])
