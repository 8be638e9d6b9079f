"""`dtrt score`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from dtrt.cli import options
from dtrt.cli.group import notice
from dtrt.cli.observe import file_key, summary
from dtrt.cli.reading import addition_options
from dtrt.live.addition import Addition
from dtrt.scorer import Scorer
from dtrt.scoring.predictor import Predictor
from dtrt.tables import ReadOptions


@click.command()
@click.argument("pairs")
@options.scorer_options
@options.out_option
@options.format_options
@options.percentile_option
@options.events_option
@click.option(
    "--observe", is_flag=True, help="Also add the events to the stored history, as `dtrt observe` does."
)
@options.admission_options
@addition_options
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
    events: bool,
    observe: bool,
    edge_id: str | None,
    **given: Any,
) -> None:
    """Score each row of PAIRS (- for stdin): a source, a destination and, optionally, a time."""
    from dtrt.scoring.files import score_events_file, score_file
    from dtrt.tables.output import write_scores

    reading, rules = ReadOptions.taken_from(given)
    if not events and (
        observe or edge_id or any(rules.values()) or reading.edge_features or reading.node_features
    ):
        raise click.UsageError("--observe, its options and features are for real edges. Add --events.")
    options.protect_model(model, out)
    scorer = Scorer.load(model, backend, fp16=fp16, threads=threads, device=device, mmap=True)

    def store(addition: Addition) -> Predictor:
        result = scorer.live.observe(addition, **rules, save=True)
        notice(summary(result, len(scorer.state.history)))
        return scorer.predictor

    write: Callable[..., list[str]] = score_file
    if events:
        write = partial(
            score_events_file,
            allow_gap=rules["allow_gap"],
            edge_id=edge_id,
            key=file_key(rules["again"]),
            store=store if observe else None,
        )
    with write_scores(out, format=out_format, escape=escape) as writer:
        notes = write(scorer.predictor, pairs, reading, writer, percentile=percentile)
    used = " and ".join(sorted(scorer.predictor.backend.used)) or scorer.backend
    notice(f"Scored on {used} in {'half' if fp16 else 'full'} precision.")
    for note in (*notes, *writer.notes):
        notice(note)
