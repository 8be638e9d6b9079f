"""The runtime's Python interface."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dtrt.arrays import Flags, Floats
from dtrt.backends import Backend, checked_choice, open_backend
from dtrt.backends.reference import made_up_reference
from dtrt.errors import DtrtError, InputError, naming_own_keywords
from dtrt.live.handover import Handover
from dtrt.live.live_folder import LiveFolder, Observed
from dtrt.scoring.events import features_need_events, score_events
from dtrt.scoring.predictor import Predictor
from dtrt.scoring.recommending import Recommender
from dtrt.scoring.threads import default_threads
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from dtrt.storage.state import ModelState
from dtrt.tables.readers.additions import from_columns
from dtrt.tables.readers.removals import read_removal

if TYPE_CHECKING:
    from dtrt.scoring.explaining import Explanation


class Scorer:
    """Scores pairs against a stored history, and adds to it. Threads may share one.

    `src`, `dst` and `time` are the user's own ids and times: lists, NumPy arrays or data-frame columns.
    A single value stands for every pair. With no time, a pair sees all of history.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        backend: Callable[[Folder], Backend],
        threads: int,
        mmap: bool = False,
    ) -> None:
        self._live_folder: LiveFolder[Backend] | None = LiveFolder(path, backend, mmap=mmap)
        self._opener, self._threads = backend, threads

    @classmethod
    @naming_own_keywords
    def load(
        cls,
        path: str | os.PathLike[str] = "model",
        backend: str = "auto",
        *,
        fp16: bool = False,
        threads: int | None = None,
        device: int | str | None = None,
        mmap: bool = False,
    ) -> Self:
        """`device` is an NVIDIA GPU, as in 1 or "cuda:1". By default it is this thread's current one.

        `mmap` maps the history from disk, so that processes share it. Overwriting its files then kills the process.
        """
        if threads is None:
            threads = default_threads()
        elif threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        return cls(path, _Opener(backend, fp16, threads, checked_choice(backend, device)), threads, mmap)

    @property
    def live(self) -> LiveFolder[Backend]:
        if (live := self._live_folder) is None:
            raise DtrtError("This Scorer is closed. Load another.")
        return live

    @property
    def predictor(self) -> Predictor:
        """The network with the history as it is now. Later changes do not reach it."""
        version = self.live.version
        return Predictor(version.state, version.network.here(), self._threads)

    @property
    def state(self) -> ModelState:
        return self.live.version.state

    @property
    def folder(self) -> Folder:
        """The model folder, as it was when last read or written."""
        return self.live.version.folder

    @property
    def model(self) -> str:
        """The name of the model in use."""
        return self.folder.name

    @property
    def backend(self) -> str:
        """The backend in use."""
        return self.predictor.backend.name

    @property
    def device(self) -> int | None:
        """The number of the NVIDIA GPU in use, if one is."""
        return self.predictor.backend.device

    @property
    def passed_over(self) -> dict[str, str]:
        """Each faster backend or route that was tried and not taken, and why."""
        return dict(self.predictor.backend.passed_over)

    @naming_own_keywords
    def score(
        self, src: Any, dst: Any, time: Any = None, *, events: bool = False, edge_features: Any = None
    ) -> Floats:
        """For each pair, the float64 probability that it is real when set against one random destination.

        With `events`, the pairs are real edges, and each sees the earlier ones. Nothing is stored.
        """
        predictor = self.predictor
        if events:
            return score_events(
                predictor, from_columns(predictor.state, src, dst, time, edge_features=edge_features)
            )[0]
        if edge_features is not None:
            raise features_need_events()
        return predictor.scores(predictor.queries(src, dst, time))

    def embed(self, src: Any, dst: Any, time: Any = None) -> tuple[Floats, Floats]:
        """The final embeddings of the sources and of the destinations, each (pairs, width)."""
        predictor = self.predictor
        embeddings = predictor.run(predictor.queries(src, dst, time), "embeddings")
        return embeddings[:, 0], embeddings[:, 1]

    def cold(self, src: Any, dst: Any, time: Any = None) -> Flags:
        """(pairs, 2): whether the source and the destination have no history at the pair's time."""
        predictor = self.predictor
        return predictor.cold(predictor.queries(src, dst, time))

    def percentile(self, scores: Any) -> Floats:
        """Each score's percentile, from 0 to 100, among the scores of real validation edges."""
        return self.state.calibration.percentile(np.asarray(scores, np.float64))

    def recommend(
        self,
        src: Any,
        k: int = 10,
        *,
        time: Any = None,
        candidates: Any = None,
        exclude_seen: bool = False,
        exact: bool = False,
    ) -> tuple[NDArray[np.object_], Floats]:
        """The ids and scores of each source's best destinations, both (sources, k), best first.

        A row with fewer than k ends in None and NaN. There are never more columns than candidates.
        """
        return Recommender(self.predictor, k, candidates, exclude_seen=exclude_seen, exact=exact).table(
            src, time
        )

    def explain(self, src: Any, dst: Any, time: Any = None, *, top: int = 5) -> "Explanation":
        """One pair's score, its past contacts and shared neighbours, and the edges that move the score most."""
        from dtrt.scoring.explaining import explain

        return explain(self.predictor, src, dst, time, top)

    @naming_own_keywords
    def observe(
        self,
        src: Any,
        dst: Any,
        time: Any,
        *,
        edge_features: Any = None,
        node_features: Any = None,
        edge_id: Any = None,
        key: str | None = None,
        skip_known: bool = False,
        again: bool = False,
        allow_gap: bool = False,
        save: bool = False,
    ) -> Observed:
        """Add edges to the history in memory, all or none. `save` also makes them durable.

        An edge whose `edge_id` has been observed is skipped, and so is a batch whose `key` and edges have.
        So are edges that were forgotten, and those that repeat a stretch of the history.
        """
        addition = from_columns(
            self.state,
            src,
            dst,
            time,
            edge_features=edge_features,
            node_features=node_features,
            edge_id=edge_id,
            key=key,
        )
        return self.live.observe(addition, allow_gap=allow_gap, skip_known=skip_known, again=again, save=save)

    @naming_own_keywords
    def save(self) -> None:
        """Make all observed edges durable, beside any that other processes have saved."""
        self.live.save()

    @naming_own_keywords
    def refresh(self) -> bool:
        """Pick up what other processes have saved, forgotten or retrained, and say whether there was any."""
        return self.live.refresh()

    @naming_own_keywords
    def forget(
        self, nodes: Any = (), *, before: Any = None, after: Any = None, side: str | None = None
    ) -> int:
        """Remove these nodes' edges, and all edges before or after a time, from the folder. Gives how many."""
        removal = read_removal(self.state, nodes, before=before, after=after, side=side)
        return self.live.forget(removal, made_up_reference)

    @naming_own_keywords
    def rollback(self) -> None:
        """Make the folder's previous model the live one, with today's history. Calling it again undoes that."""
        self.live.rollback()

    def close(self) -> None:
        """Let go of the backend and the history, once the calls in progress end. It does not save."""
        if (live := self._live_folder) is not None:
            self._live_folder = None
            live.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        live = self.live
        return _reopened, (type(self), live.path, self._opener, self._threads, live.mmap, live.handover())


class _Opener:
    """Opens a folder's backend, and again after each retraining: on the same GPU, whichever thread asks."""

    def __init__(self, name: str, fp16: bool, threads: int, device: int | None) -> None:
        self._asked = name, fp16, threads, device
        self._device = device

    def __call__(self, folder: Folder) -> Backend:
        name, fp16, threads, _ = self._asked
        backend = open_backend(
            OnnxGraphs.open(folder, "fp16" if fp16 else "fp32"), name, threads, self._device
        )
        if backend.device is not None:
            self._device = backend.device
        return backend

    def __reduce__(self) -> tuple[Any, ...]:
        return _Opener, self._asked  # Another process may have other GPUs.


def _reopened(
    kind: type[Scorer],
    path: str,
    opener: Callable[[Folder], Backend],
    threads: int,
    mmap: bool,
    unsaved: Handover,
) -> Scorer:
    scorer = kind(path, opener, threads, mmap)
    scorer.live.adopt(unsaved)
    return scorer
