"""An indexed log, split by time into training, validation and test edges."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dtrt.arrays import Ints
from dtrt.features import FeatureBuilder
from dtrt.features.grid import long_gaps
from dtrt.history import Queries, Segment
from dtrt.schema import Schema
from dtrt.schema.nodes import Nodes
from dtrt.storage.manifest import Split
from dtrt.storage.state import ModelState


@dataclass(frozen=True)
class Dataset:
    """The splits are ranges of positions in the history, which is one segment."""

    schema: Schema
    nodes: Nodes
    features: FeatureBuilder
    validation_start: int
    test_start: int

    @classmethod
    def restore(cls, state: ModelState, split: Split) -> Self:
        ends = np.array([split.training_until, split.validation_until])
        features = state.features.on(state.history.flattened())
        return cls(state.schema, state.nodes, features, *features.history.count_before(ends + 1).tolist())

    @property
    def index(self) -> Segment:
        return self.features.history.segments[0]

    def split_times(self) -> Split:
        times = self.index.times
        return Split(int(times[self.training[-1]]), int(times[self.validation[-1]]))

    @property
    def training(self) -> range:
        return range(self.validation_start)

    @property
    def validation(self) -> range:
        return range(self.validation_start, self.test_start)

    @property
    def test(self) -> range:
        return range(self.test_start, len(self.index.times))

    def arrivals(self, split: range) -> Ints:
        """(edges, 1 or 2) destinations up to the end of a split. Later ones would let later edges shape the model."""
        return self.index.ends[: split.stop, 0 if self.schema.symmetric else 1 :]

    def destinations(self, split: range) -> Ints:
        """The distinct arrivals."""
        return np.flatnonzero(np.bincount(self.arrivals(split).ravel()))

    def queries(self, positions: Ints, rng: np.random.Generator, shift_grid: bool = False) -> Queries:
        """These edges as the queries that predict them.

        `shift_grid` gives each edge a grid with its own random origin. A log of few snapshots has few cutoffs,
        and a network would otherwise learn them by heart.
        """
        index, grid = self.index, self.features.grid
        ends = index.ends[positions].astype(np.int64)
        if self.schema.symmetric:
            ends = rng.permuted(ends, axis=1)
        times = index.times[positions]
        if shift_grid and self.features.settings.history == "snapshot":
            lead = rng.integers(grid.width // grid.resolution, size=len(times)) * grid.resolution
            return Queries(ends, np.maximum(times - lead, index.times[0]))
        return self.features.queries(ends, times)

    def describe(self) -> list[str]:
        index, grid, clock = self.index, self.features.grid, self.schema.clock
        times, ends = index.times, index.ends
        snapshots = grid.index(times) - grid.index(times[:1])
        empty = snapshots[-1] - np.count_nonzero(np.diff(snapshots))
        duplicates = np.count_nonzero((times[1:] == times[:-1]) & (ends[1:] == ends[:-1]).all(axis=1))
        loops = np.count_nonzero(ends[:, 0] == ends[:, 1])
        linked = np.diff(index.by_node.starts) > 0
        nodes = f"{linked.sum():,} nodes"
        if self.nodes.bipartite:
            items = (linked & self.nodes.is_item()).sum()
            nodes += f" ({linked.sum() - items:,} sources, {items:,} items)"
        return [
            f"{len(times):,} edges, {nodes}, {duplicates:,} duplicates, {loops:,} self-loops.",
            f"From {clock.show(int(times[0]))} to {clock.show(int(times[-1]))}: "
            f"{snapshots[-1] + 1:,} snapshots of {clock.show_duration(grid.width)}, {empty:,} empty.",
            *(
                f"No edge from {clock.show(times[at])} to {clock.show(times[at + 1])}: {at + 1:,} lie before that gap "
                f"and {len(times) - at - 1:,} after. Check that none has a stray time."
                for at in long_gaps(times)
            ),
            f"Split by time: {len(self.training):,} training, {len(self.validation):,} validation "
            f"and {len(self.test):,} test edges.",
            *self.schema.describe_features(),
        ]


def sample(split: range, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` distinct positions, in time order."""
    return split.start + np.sort(rng.choice(len(split), min(count, len(split)), replace=False))
