"""Evaluate a saved model on the runtime."""

import os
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
from dtrt.storage.folder import write_file


@naming_own_keywords
def evaluate(
    model: str | os.PathLike[str] = "model",
    *,
    backend: str = "auto",
    device: int | str | None = None,
    report: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Evaluation:
    """Evaluate an exported model, and write an HTML page to `report` if given.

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
    result = rank_edges(
        data, {MODEL: partial(runtime_logits, predictor)}, predictor.state.calibration, **options
    )
    if page:
        current = replace(manifest, **predictor.state.manifest_fields())
        write_file(page, render(result, current, Path(model).resolve().name).encode(errors="replace"))
    return result


def runtime_logits(predictor: Predictor, lists: CandidateLists) -> Floats:
    return predictor.run(lists.queries()).reshape(lists.candidates.shape)
