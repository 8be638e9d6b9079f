"""A network and one state of its history: everything that one call works with."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.backends import Backend
from dtrt.errors import BackendError
from dtrt.features.axes import Output
from dtrt.history import History, Queries
from dtrt.scoring.batches import run_pairs
from dtrt.storage.state import ModelState
from dtrt.tables.parsing.ticks import read_ticks
from dtrt.tables.readers.queries import read_queries


@dataclass(frozen=True)
class Predictor:
    state: ModelState
    backend: Backend
    threads: int
    keeps: bool = True

    def on(self, history: History) -> "Predictor":
        """The same network on a history that is made up for one call, and so leaves no state behind."""
        return replace(self, state=replace(self.state, features=self.state.features.on(history)), keeps=False)

    def ticks(self, time: Any) -> Ints | None:
        return None if time is None else read_ticks(self.state.schema.clock, time)

    def queries(self, src: Any, dst: Any, time: Any) -> Queries:
        """From a user's ids and times."""
        return read_queries(self.state, src, dst, self.ticks(time))

    def scores(self, queries: Queries) -> Floats:
        return self.state.calibration(self.run(queries))

    def cold(self, queries: Queries) -> Flags:
        return self.state.features.cold(queries)

    def run(self, queries: Queries, output: Output = "logits") -> Floats:
        """The network's raw output."""
        features = self.state.features
        if not len(queries):  # Any pair will do to learn the shape of no results.
            return self.run(features.queries(np.zeros((1, 2), np.int64)), output)[:0]
        runner = self.backend.runner_for(len(queries))
        results = run_pairs(runner, features, queries, output=output, threads=self.threads, keep=self.keeps)
        if not np.isfinite(results).all():
            raise BackendError(
                f"Backend {self.backend.name} gave a value that is not finite. Use full precision on the CPU."
            )
        return results
