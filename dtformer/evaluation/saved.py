"""Evaluate a saved model on the runtime."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dtformer.data.dataset import Dataset
from dtformer.data.negatives import CandidateLists
from dtformer.evaluation.ranking import rank_edges
from dtformer.evaluation.report import render
from dtformer.evaluation.results import MODEL, Evaluation
from dtrt import Scorer
from dtrt.arrays import Floats
from dtrt.errors import InputError, naming_own_keywords
from dtrt.scoring.predictor import Predictor
from dtrt.storage.manifest import Manifest
from dtrt.storage.state import ModelState
from dtrt.storage.writing import write_file
from dtrt.tables.parsing.ticks import read_span
from dtrt.tables.readers.removals import read_time

_VALIDATION_EDGES = 1000


@naming_own_keywords
def evaluate(
    model: str | os.PathLike[str] = "model",
    *,
    backend: str = "auto",
    device: int | str | None = None,
    report: str | os.PathLike[str] | None = None,
    since: Any = None,
    **options: Any,
) -> Evaluation:
    """Evaluate a model, and write an HTML page to `report` if given.

    `since` is a time, or a span before the last edge such as "7d". Its edges are set beside the figures at training.
    `options` are protocol, split, edges, negatives, seed and progress, as for `dtformer evaluate`.
    """
    page = None if report is None else Path(report)
    if page and not (page.suffix.lower() in (".html", ".htm") and page.parent.is_dir() and not page.is_dir()):
        raise InputError(
            f"The report cannot be written to {page}. Name an .html file in a folder that exists."
        )
    scorer = Scorer.load(model, backend, device=device)
    manifest, predictor = scorer.folder.manifest, scorer.predictor
    data = Dataset.restore(predictor.state, manifest.split)
    rank = partial(
        rank_edges, data, {MODEL: partial(runtime_logits, predictor)}, predictor.state.calibration, **options
    )
    if since is None:
        result = rank()
    else:
        result = rank(since=_start(predictor.state, since))
        result = replace(
            result, at_training=_at_training(manifest, result, rank if data.validation else None)
        )
    if page:
        current = replace(manifest, **predictor.state.manifest_fields())
        write_file(page, render(result, current, Path(model).resolve().name).encode(errors="replace"))
    return result


def _start(state: ModelState, since: Any) -> int | None:
    if isinstance(since, str) and re.fullmatch(r"[\d.]+ ?[a-zA-Z]+", since):
        return state.history.last_time - read_span(state.schema.clock, since) + 1
    return read_time(state, since, "since")


def _at_training(
    manifest: Manifest, recent: Evaluation, rank: Callable[..., Evaluation] | None
) -> Evaluation | None:
    """The figures that training printed, if they are by the same protocol. Otherwise those of its validation edges."""
    test = manifest.training["test"]
    if test and (test["protocol"], test["negatives"]) == (recent.protocol, recent.negatives):
        return Evaluation(**test)
    return rank(split="validation", edges=_VALIDATION_EDGES) if rank else None


def runtime_logits(predictor: Predictor, lists: CandidateLists) -> Floats:
    return predictor.run(lists.queries()).reshape(lists.candidates.shape)
