"""What each protocol ranks an edge against."""

import numpy as np

from dtformer.data.dataset import Dataset, sample
from dtformer.data.negatives import CandidateLists
from dtrt.arrays import Flags, Ints
from dtrt.errors import InputError
from dtrt.history import pack
from dtrt.history.entries import SOURCE, side_of
from dtrt.history.keys import ranges

PROTOCOLS = {
    "default": "random destinations, filtered",
    "paper": "random destinations, unfiltered",
    "roland": "random destinations, filtered; each source's best-scored edge, averaged within each snapshot",
    "tgb": "destinations, up to half of them the source's past ones",
    "craft": "random destinations, less the source's real ones at that time",
    "dyglib": "random destinations, any of which may be the real one",
    "all": "destinations, which is all of them, filtered",
}
_FOR_EVENTS = ("paper", "craft", "dyglib")
_MOST_NEGATIVES = 100_000


class Protocol:
    """An edge's negatives depend on the seed and on that edge, and not on which others are evaluated with it."""

    def __init__(self, name: str, data: Dataset, split: range, negatives: int, seed: int) -> None:
        if name not in PROTOCOLS:
            raise InputError(f"There is no protocol {name!r}. Choose one of {', '.join(PROTOCOLS)}.")
        if name in _FOR_EVENTS and data.features.settings.history != "event":
            raise InputError(f"Protocol {name} needs a model from `dtformer train --history event`.")
        if not 1 <= negatives <= _MOST_NEGATIVES or seed < 0:
            raise InputError(
                f"Evaluation needs at least one negative and at most {_MOST_NEGATIVES:,}, and a seed from 0."
            )
        self.name, self._data, self._split, self._seed = name, data, split, seed
        self._pool = data.destinations(split)
        self.negatives = len(self._pool) if name == "all" else negatives
        rng = np.random.default_rng([seed, 2])
        self._real = data.queries(np.arange(split.start, split.stop), rng)
        self._rng = rng

    def choose(self, count: int | None) -> Ints:
        """The positions of all the split's edges, or of a seeded sample."""
        if count is not None and count < 1:
            raise InputError(f"Evaluation needs at least one edge, not {count}.")
        chosen = sample(self._split, count or len(self._split), self._rng)
        if self.name != "roland":
            return chosen
        # A source's best edge is one among all of its edges in the snapshot, so the sample takes whole groups.
        every = np.arange(self._split.start, self._split.stop)
        return every[np.isin(self.groups(every), self.groups(chosen))]

    def sources(self, positions: Ints) -> Ints:
        return self._real.ends[:, 0].take(positions - self._split.start)

    def groups(self, positions: Ints) -> Ints:
        """pack(snapshot, source) of each edge."""
        features = self._data.features
        return pack(features.grid.index(self._data.index.times[positions]), self.sources(positions))

    def draw(self, positions: Ints) -> tuple[CandidateLists, Flags]:
        """Candidates, and which of the negatives count.

        Column 0 is the real destination. Column 1 is a uniform draw, which calibration is judged against whatever
        the protocol. The negatives follow.
        """
        real = self._real[positions - self._split.start]
        ends, cutoffs = real.ends, real.cutoffs
        candidates = np.empty((len(positions), 2 + self.negatives), np.int64)
        candidates[:, 0] = ends[:, 1]
        keys = self.groups(positions) if self.name == "roland" else positions
        for row, key in enumerate(keys.tolist()):
            rng = np.random.default_rng([self._seed, 3, key])
            candidates[row, 1:] = self._pool[rng.integers(len(self._pool), size=1 + self.negatives)]
            if self.name == "all":
                candidates[row, 2:] = rng.permutation(self._pool)
            elif self.name == "tgb":
                past = rng.permutation(self._past_destinations(ends[row, 0], cutoffs[row]))
                past = past[: self.negatives // 2]
                candidates[row, 2 + rng.permutation(self.negatives)[: len(past)]] = past
        lists = CandidateLists(ends[:, 0], candidates, cutoffs)
        return lists, self._kept(positions, lists)

    def _past_destinations(self, src: int, cutoff: int) -> Ints:
        index = self._data.index
        node = np.array([src])
        runs = index.by_node
        places = ranges(runs.start(node), runs.stop(node, index.count_before(np.array([cutoff]))))
        if not self._data.schema.symmetric:
            places = places[side_of(runs.entries(places)) == SOURCE]
        return np.unique(index.neighbours(places))

    def _kept(self, positions: Ints, lists: CandidateLists) -> Flags:
        """Filtering drops the negatives that the source really links to in the edge's snapshot."""
        negatives = lists.candidates[:, 2:]
        features = self._data.features
        if self.name in ("paper", "dyglib"):
            kept: Flags = (negatives != lists.candidates[:, :1]) | (self.name == "dyglib")
            return kept
        index = self._data.index
        times = self._data.index.times[positions, None]
        start = features.grid.start(times)
        width = features.grid.width
        # These two filter by the timestamp.
        if self.name in ("tgb", "craft") and features.settings.history == "event":
            start, width = times, 1
        groups = index.find_pairs(lists.src[:, None], negatives)
        row, column = np.nonzero(groups < len(index.pairs))
        before, after = (
            index.by_pair.stop(groups[row, column], index.count_before(bound[row, 0]))
            for bound in (start, start + width)
        )
        kept = np.ones(negatives.shape, bool)
        kept[row, column] = before == after
        return kept
