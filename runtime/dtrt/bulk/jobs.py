"""Score or recommend over a folder of files on Ray Data, with one Scorer in each worker.

A file is the unit of work. Its result appears in one step, so a worker that dies can simply be replaced.
"""

import json
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dtrt.backends import NVIDIA
from dtrt.bulk.cluster import ray_cluster
from dtrt.errors import DtrtError, FolderError, Hint, InputError
from dtrt.scorer import Scorer
from dtrt.scoring.files import score_events_file, score_file, write_recommendations
from dtrt.scoring.predictor import Predictor
from dtrt.scoring.recommending import Recommender
from dtrt.storage.folder import Folder
from dtrt.storage.state import history_files
from dtrt.tables import ReadOptions
from dtrt.tables.options import OTHER_OUT
from dtrt.tables.output import PARTIAL, Writer, write_scores
from dtrt.tables.readers.id_lists import read_id_list

Place = str | os.PathLike[str]
Task = Callable[[Predictor, Path, ReadOptions, Writer], list[str]]
_DONE = "_SUCCESS"


def score_folder(
    folder: Place,
    out: Place,
    model: Place = "model",
    *,
    percentile: bool = False,
    events: bool = False,
    allow_gap: bool = False,
    **options: Any,
) -> dict[Path, list[str]]:
    """Score each file of pairs into a file of the same name in `out`. Gives those files, with their notes.

    `options` are those of `dtrt bulk score`.
    """
    task: Callable[..., list[str]] = partial(score_events_file, allow_gap=allow_gap) if events else score_file
    return _run(partial(task, percentile=percentile), folder, out, model, **options)


def recommend_folder(
    folder: Place,
    out: Place,
    model: Place = "model",
    *,
    k: int = 10,
    candidates: Any = None,
    exclude_seen: bool = False,
    exact: bool = False,
    time: Any = None,
    **options: Any,
) -> dict[Path, list[str]]:
    """The same, for files of sources."""
    recommender = partial(Recommender, k=k, candidates=candidates, exclude_seen=exclude_seen, exact=exact)
    return _run(partial(_recommend_file, recommender, time), folder, out, model, **options)


def _recommend_file(
    recommender: Callable[[Predictor], Recommender],
    time: Any,
    predictor: Predictor,
    file: Path,
    reading: ReadOptions,
    writer: Writer,
) -> list[str]:
    sources = read_id_list(file, 0, predictor.state.schema, predictor.state.nodes, reading)
    write_recommendations(predictor, recommender(predictor), sources, time, writer)
    return sources.notes


@dataclass(frozen=True)
class _Job:
    task: Task
    load: Callable[[], Scorer]
    history: dict[str, str]
    reading: ReadOptions
    out_format: str | None
    escape: bool


class _Worker:
    def __init__(self, job: _Job) -> None:
        self._job = job
        self._scorer: Scorer | None = None

    def __call__(self, row: dict[str, str]) -> dict[str, str | bytes]:
        job = self._job
        try:
            self._scorer = self._scorer or job.load()
            if history_files(self._scorer.folder) != job.history:
                raise FolderError(
                    "The model changed while its workers were starting. Use a copy of its folder."
                )
            with write_scores(Path(row["target"]), format=job.out_format, escape=job.escape) as writer:
                notes = job.task(self._scorer.predictor, Path(row["source"]), job.reading, writer)
        except DtrtError as error:  # Ray would bury its one line under a traceback.
            return {"target": row["target"], "notes": "[]", "error": pickle.dumps(error)}
        return {"target": row["target"], "notes": json.dumps(notes + writer.notes), "error": b""}


def _run(
    task: Task,
    folder: Place,
    out: Place,
    model: Place,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    gpus: float | None = None,
    address: str | None = None,
    backend: str = "auto",
    fp16: bool = False,
    threads: int | None = None,
    out_format: str | None = None,
    escape: bool = True,
    **reading: Any,
) -> dict[Path, list[str]]:
    options, unknown = ReadOptions.taken_from(reading)
    if unknown:
        raise InputError(f"There is no option {min(unknown)!r}.")
    out, model = Path(out).absolute(), Path(model).absolute()
    threads = threads or 1
    backend, gpus = _placement(backend, gpus)
    load = partial(Scorer.load, model, backend, fp16=fp16, threads=threads, mmap=True)
    job = _Job(task, load, history_files(Folder.open(model)), options, out_format, escape)
    targets = _targets(Path(folder).absolute(), out, out_format, overwrite)
    with ray_cluster(address) as ray:
        (out / _DONE).unlink(missing_ok=True)
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        resources = ray.cluster_resources()
        room = int(
            min(resources.get("CPU", 0) // threads, resources.get("GPU", 0) // gpus if gpus else len(targets))
        )
        if not room:
            raise InputError(f"The cluster has no room for a worker with {threads} cores and {gpus:g} GPUs.")
        rows = [{"source": str(source), "target": str(target)} for target, source in targets.items()]
        done = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            _Worker,
            fn_constructor_args=(job,),
            compute=ray.data.ActorPoolStrategy(size=min(workers or room, room, len(rows))),
            num_cpus=threads,
            num_gpus=gpus,
        )
        results = sorted(done.take_all(), key=lambda row: str(row["target"]))
    for parent in {target.parent for target in targets}:
        for left in parent.glob(PARTIAL.format("*")):  # By workers that were killed.
            left.unlink()
    if failures := [row["error"] for row in results if row["error"]]:
        raise InputError(
            f"{len(failures):,} of {len(results):,} files failed. The first: ", pickle.loads(failures[0]), "."
        )
    (out / _DONE).touch()
    return {Path(row["target"]): json.loads(row["notes"]) for row in results}


def _placement(backend: str, gpus: float | None) -> tuple[str, float]:
    """Each worker's backend and share of GPUs. Ray hides no GPU from a worker that asked for none."""
    if gpus is None:
        gpus = 1.0 if backend in NVIDIA else 0.0
    if not gpus and backend in NVIDIA:
        raise InputError(
            f"Backend {backend} needs a GPU. Give each worker one, or a part of one,",
            Hint(" with {}", "gpus"),
            ".",
        )
    return "cpu" if backend == "auto" and not gpus else backend, gpus


def _targets(folder: Path, out: Path, out_format: str | None, overwrite: bool) -> dict[Path, Path]:
    """Each file to write, and the one that it comes from."""
    if out.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out} and {folder} overlap.", OTHER_OUT)
    sources = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not sources:
        raise InputError(f"{folder} is not a folder with files in it.")
    targets = {}
    for source in sources:
        target = out / source.relative_to(folder)
        if out_format and source.suffix != f".{out_format}":
            target = target.with_name(f"{target.name}.{out_format}")
        if target in targets or (target.exists() and not overwrite):
            raise InputError(
                f"{target} would be replaced.",
                Hint(" Pass another {}", "out"),
                Hint(", or {}.", "overwrite", True),
            )
        targets[target] = source
    return targets
