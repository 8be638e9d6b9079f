"""The runtime's Python interface."""

import os
from typing import Any, Self

import numpy as np

from dtrt.arrays import Flags, Floats, Ints
from dtrt.backends import Backend, open_backend
from dtrt.batches import Output, default_threads, run_pairs
from dtrt.errors import BackendError, InputError
from dtrt.exported import Exported
from dtrt.folder import Folder
from dtrt.stored import Stored


class Scorer:
    """Scores pairs against a stored history. Threads may share one.

    `src`, `dst` and `time` are the user's own ids and times: lists, NumPy arrays or data-frame columns.
    A single value stands for every pair. With no time, the moment is just after the last stored edge.
    """

    def __init__(self, stored: Stored, backend: Backend, threads: int) -> None:
        self.stored, self._backend, self._threads = stored, backend, threads

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] = "model",
        backend: str = "auto",
        *,
        fp16: bool = False,
        threads: int | None = None,
    ) -> Self:
        if threads is None:
            threads = default_threads()
        elif threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        folder = Folder.open(path)
        folder.check()
        exported = Exported.open(folder, "fp16" if fp16 else "fp32")
        return cls(Stored.load(folder), open_backend(exported, backend, threads), threads)

    @property
    def backend(self) -> str:
        """The backend in use."""
        return self._backend.name

    @property
    def passed_over(self) -> dict[str, str]:
        """For `auto`: each faster kind of backend that was not taken, and why."""
        return dict(self._backend.passed_over)

    def score(self, src: Any, dst: Any, time: Any = None) -> Floats:
        """For each pair, the float64 probability that it is real when set against one random destination."""
        return self.stored.calibration(self.run(*self._queries(src, dst, time), "logits"))

    def embed(self, src: Any, dst: Any, time: Any = None) -> tuple[Floats, Floats]:
        """The final embeddings of the sources and of the destinations, each (pairs, width). Both depend on the pair."""
        embeddings = self.run(*self._queries(src, dst, time), "embeddings")
        return embeddings[:, 0], embeddings[:, 1]

    def cold(self, src: Any, dst: Any, time: Any = None) -> Flags:
        """(pairs, 2): whether the source and the destination have no history at the pair's time."""
        return self.stored.features.cold(*self._queries(src, dst, time))

    def percentile(self, scores: Any) -> Floats:
        """Each score's percentile, from 0 to 100, among the scores of real validation edges."""
        return self.stored.calibration.percentile(np.asarray(scores, np.float64))

    def score_ticks(self, src: Any, dst: Any, ticks: Ints | None) -> tuple[Floats, Flags]:
        """`score` and `cold` at once, for times that the model's clock has already read."""
        ends, now = self._resolve(src, dst, ticks)
        return self.stored.calibration(self.run(ends, now, "logits")), self.stored.features.cold(ends, now)

    def _queries(self, src: Any, dst: Any, time: Any) -> tuple[Ints, Ints]:
        return self._resolve(src, dst, None if time is None else self.stored.schema.clock.ticks(time))

    def _resolve(self, src: Any, dst: Any, ticks: Ints | None) -> tuple[Ints, Ints]:
        ends = self.stored.nodes.lookup(src, dst)
        if ticks is not None and len(ticks) not in (1, len(ends)):
            raise InputError(
                f"There are {len(ends):,} pairs but {len(ticks):,} times. Give one, or one for each."
            )
        return ends, self.stored.features.moments(ticks, len(ends))

    def run(self, ends: Ints, now: Ints, output: Output) -> Floats:
        """The network's raw output for (pairs, 2) node indices at (pairs,) moments."""
        features = self.stored.features
        if not len(ends):  # Any pair will do to learn the shape of no results.
            return self.run(np.zeros((1, 2), np.int64), features.moments(None, 1), output)[:0]
        results = run_pairs(self._backend.runner, features, ends, now, output=output, threads=self._threads)
        if not np.isfinite(results).all():
            raise BackendError(
                f"Backend {self.backend} gave a value that is not finite. Use full precision on the CPU."
            )
        return results
