"""Keep each node's state from call to call, for as long as the node's history before that moment stays the same."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.backends.split import SplitRunner, Table, table_capacity
from dtrt.caller import CALLER
from dtrt.features import FeatureBuilder
from dtrt.features.axes import SIDES, as_table
from dtrt.history.keys import distinct, locate
from dtrt.scoring.outdated import is_same_training, outdated

_MOMENTS = 8
_MISSING = 0  # So that the rows of a new moment are zeros, which cost no memory until they are set.


@dataclass
class _Moment:
    features: FeatureBuilder
    """What the rows are true of."""
    rows: Ints
    """For each half of each node's state, and then of a stranger's, its row in the table."""

    def follow(self, features: FeatureBuilder, cutoff: int) -> None:
        old, new = self.features.history.node_count, features.history.node_count
        if old != new:
            rows, shared = np.zeros(SIDES * (new + 1), np.int32), SIDES * min(old, new)
            rows[:shared] = self.rows[:shared]
            self.rows = rows
        nodes = outdated(self.features, features, cutoff)
        self.rows.reshape(-1, SIDES)[nodes[nodes < new]] = _MISSING
        self.features = features


@dataclass(frozen=True)
class Catalogue:
    """The factors of some destinations at one moment."""

    features: FeatureBuilder
    """What it is known to be true of."""
    nodes: Ints
    factors: Floats
    """(factors, nodes)"""


class KeptStates:
    """One table serves a few moments. When it is full, a new one takes its place. Threads may share this."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.catalogues: OrderedDict[tuple[int, bytes | None], Catalogue] = OrderedDict()
        self._training: FeatureBuilder | None = None
        self._table: Table | None = None
        self._moments: OrderedDict[int, _Moment] = OrderedDict()
        self._last_cutoff: int | None = None

    def keep_only(self, features: FeatureBuilder) -> None:
        """Let go of all that came from another training's edges, such as forgotten ones. It needs the lock."""
        if not (self._training and is_same_training(self._training, features)):
            self._table = None
            self._moments.clear()
            self.catalogues.clear()
        self._training = features

    def is_familiar(self, cutoff: int) -> bool:
        """Whether this moment has been asked about before, and so may be again."""
        last, self._last_cutoff = self._last_cutoff, cutoff
        return cutoff == last or cutoff in self._moments

    def missing(self, runner: SplitRunner, features: FeatureBuilder, cutoff: int, halves: Ints) -> Ints:
        """The distinct ones among these halves that are not kept, or none if they could not all be."""
        table, _, rows = self._look_up(runner, features, cutoff, halves)
        missing, _ = distinct(halves[rows == _MISSING])
        return missing if table.used + len(missing) <= len(table.rows) else missing[:0]

    def find(
        self, runner: SplitRunner, features: FeatureBuilder, cutoff: int, halves: Ints
    ) -> tuple[Table, Ints]:
        """A table and its rows for some halves of states, as `table_rows` numbers them. The missing are worked out."""
        table, moment, rows = self._look_up(runner, features, cutoff, halves)
        if rows.all():
            return table, rows
        lacking = rows == _MISSING
        missing, places = distinct(halves[lacking])
        # The other half comes free, and is kept if there is room for all.
        keeps_both = SIDES * (features.history.node_count + 1) < len(table.rows)
        found = []
        for own, states, wanted in _worked_out(runner, features, cutoff, missing):
            kept = wanted | keeps_both
            if (added := self._add(table, moment, features, own[kept], states[kept])) is None:
                return _in_own_table(runner, features, cutoff, halves)
            found.append(added[wanted[kept]])
        rows[lacking] = np.concatenate(found).take(places)
        return table, rows

    def _look_up(
        self, runner: SplitRunner, features: FeatureBuilder, cutoff: int, halves: Ints
    ) -> tuple[Table, _Moment, Ints]:
        count = features.history.node_count
        with self.lock:
            self.keep_only(features)
            if self._table is None:
                shape = table_capacity(count, runner.row_bytes), runner.row_bytes // 4
                self._table = Table(np.empty(shape, np.float32), used=_MISSING + 1)
                self._moments.clear()
            if (moment := self._moments.pop(cutoff, None)) is None:
                moment = _Moment(features, np.zeros(SIDES * (count + 1), np.int32))
            elif moment.features is not features:
                moment.follow(features, cutoff)
            self._moments[cutoff] = moment
            if len(self._moments) > _MOMENTS:
                self._moments.popitem(last=False)
            return self._table, moment, moment.rows.take(halves)

    def _add(
        self, table: Table, moment: _Moment, features: FeatureBuilder, halves: Ints, states: Floats
    ) -> Ints | None:
        """The rows of these halves, or None if the table is full. Another thread may have added some meanwhile."""
        with self.lock:
            is_current = moment.features is features
            rows = moment.rows[halves] if is_current else np.zeros(len(halves), np.int32)
            new = (rows == _MISSING).nonzero()[0]
            if table.used + len(new) > len(table.rows):
                if table is self._table:
                    self._table = None
                return None
            rows[new] = np.arange(table.used, table.used + len(new))
            table.add(states if len(new) == len(states) else states[new])
            if is_current:
                moment.rows[halves] = rows
            return rows


def _worked_out(
    runner: SplitRunner, features: FeatureBuilder, cutoff: int, wanted: Ints
) -> Iterator[tuple[Ints, Floats, Flags]]:
    """For sorted halves, batches of their nodes: the number of each half, its state, and whether it was wanted."""
    nodes, _ = distinct(wanted // SIDES)
    for first in range(0, len(nodes), runner.nodes.batch_size):
        CALLER.get().check()
        batch = nodes[first : first + runner.nodes.batch_size]
        states = as_table(runner.nodes.run(features.build_nodes(batch, cutoff), "states"))
        halves = (SIDES * batch[:, None] + np.arange(SIDES)).ravel()
        yield halves, states, locate(wanted, halves) < len(wanted)


def _in_own_table(
    runner: SplitRunner, features: FeatureBuilder, cutoff: int, halves: Ints
) -> tuple[Table, Ints]:
    """For a call that found the table full. If it tried the next one, threads could evict each other for ever."""
    every, places = distinct(halves)
    rows = np.concatenate(
        [states[wanted] for _, states, wanted in _worked_out(runner, features, cutoff, every)]
    )
    return Table(rows, len(rows)), places.astype(np.int32)


_KEPT: "WeakKeyDictionary[SplitRunner, KeptStates]" = WeakKeyDictionary()


def kept_for(runner: SplitRunner, features: FeatureBuilder) -> KeptStates:
    """They go when their network does."""
    kept = _KEPT.get(runner) or _KEPT.setdefault(runner, KeptStates())
    with kept.lock:
        kept.keep_only(features)
    return kept


def _drop_those_in_use() -> None:
    """The child of a fork lacks the thread that would have finished its change and let go of the lock."""
    for runner, kept in list(_KEPT.items()):
        if kept.lock.locked():
            del _KEPT[runner]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_those_in_use)
