"""`dtrt score`."""

from pathlib import Path
from typing import Any

import click

from dtrt.cli import options
from dtrt.cli.group import notice
from dtrt.cli.reading import pair_options
from dtrt.scorer import Scorer
from dtrt.tables import ReadOptions


@click.command()
@click.argument("pairs")
@options.scorer_options
@options.out_option
@options.format_options
@options.percentile_option
@pair_options
def score(
    pairs: str,
    model: Path,
    backend: str,
    fp16: bool,
    threads: int | None,
    device: str | None,
    out: Path | None,
    out_format: str | None,
    escape: bool,
    percentile: bool,
    **reading: Any,
) -> None:
    """Score each row of PAIRS (- for stdin): a source, a destination and, optionally, a time."""
    from dtrt.scoring.files import score_file
    from dtrt.tables.output import write_scores

    options.protect_model(model, out)
    scorer = Scorer.load(model, backend, fp16=fp16, threads=threads, device=device)
    with write_scores(out, format=out_format, escape=escape) as writer:
        notes = score_file(scorer.predictor, pairs, ReadOptions(**reading), writer, percentile=percentile)
    used = " and ".join(sorted(scorer.predictor.backend.used)) or scorer.backend
    notice(f"Scored on {used} in {'half' if fp16 else 'full'} precision.")
    for note in (*notes, *writer.notes):
        notice(note)
