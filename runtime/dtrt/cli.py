"""The `dtrt` command."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import click

from dtrt import backends
from dtrt.commands import Commands, model_option, notice
from dtrt.errors import InputError
from dtrt.exported import Exported
from dtrt.folder import Folder
from dtrt.info import describe
from dtrt.scorer import Scorer
from dtrt.tables import ReadOptions, read_pairs, write_scores
from dtrt.tables.cli import pair_options
from dtrt.tables.options import OUTPUT_FORMATS

_fp16_option = click.option(
    "--fp16", is_flag=True, help="Use half precision (after `dtformer export --fp16`)."
)


@click.group(cls=Commands)
@click.version_option(package_name="dtformer")
def main() -> None:
    """Score links with a trained and exported DTFormer."""


@main.command()
@click.argument("pairs")
@model_option
@click.option("--out", type=click.Path(path_type=Path), help="Write here instead of to stdout.")
@click.option("--out-format", type=click.Choice(OUTPUT_FORMATS), help="Default: by the name of --out.")
@click.option("--escape/--no-escape", default=True, help="Escape CSV cells that a spreadsheet would run.")
@click.option("--backend", type=click.Choice(backends.NAMES), default="auto", show_default=True)
@click.option("--percentile", is_flag=True, help="Add each score's percentile among real validation edges.")
@_fp16_option
@click.option("--threads", type=click.IntRange(min=1), help="Default: the number of cores, up to 8.")
@pair_options
def score(
    pairs: str,
    model: Path,
    out: Path | None,
    out_format: str | None,
    escape: bool,
    backend: str,
    percentile: bool,
    fp16: bool,
    threads: int | None,
    **reading: Any,
) -> None:
    """Score each row of PAIRS (- for stdin): a source, a destination and, optionally, a time."""
    if out and Folder.open(model).owns(out):
        raise InputError(f"{out} is part of the model. Pass another --out.")
    scorer = Scorer.load(model, backend, fp16=fp16, threads=threads)
    stored = scorer.stored
    with (
        read_pairs(pairs, stored.schema, ReadOptions(**reading), nodes=stored.nodes) as chunks,
        write_scores(out, format=out_format, escape=escape) as writer,
    ):
        for chunk, (scores, cold) in _one_ahead(
            lambda part: scorer.score_ticks(part.src, part.dst, part.ticks), chunks
        ):
            writer.write(chunk, scores, cold, scorer.percentile(scores).round(3) if percentile else None)
    notice(f"Scored on {scorer.backend} in {'half' if fp16 else 'full'} precision.")
    for note in (*chunks.notes, *writer.notes):
        notice(note)


def _one_ahead(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each item with its result, working on the next while the caller reads and writes."""
    with ThreadPoolExecutor(1) as pool:
        started = chain(((item, pool.submit(work, item)) for item in items), [None])
        for current, _ in pairwise(started):
            assert current is not None
            yield current[0], current[1].result()


@main.command()
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON, with settings and metrics.")
@click.option("--backends", "probe", is_flag=True, help="Also say which backend `auto` takes here, and why.")
def info(model: Path, as_json: bool, probe: bool) -> None:
    """Check a model folder and say what it holds."""
    facts = describe(Folder.open(model))
    if probe:
        scorer = Scorer.load(model)
        facts |= {
            "backend": scorer.backend,
            **{f"not_{name}": why for name, why in scorer.passed_over.items()},
        }
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if not isinstance(value, dict):
            click.echo(f"{name.replace('_', ' '):<16}{len(value) if isinstance(value, list) else value}")


@main.command()
@model_option
@_fp16_option
def build(model: Path, fp16: bool) -> None:
    """Build TensorRT engines for this host from the folder's ONNX graphs."""
    from dtrt.backends.engines import build_engines

    for file in build_engines(Exported.open(Folder.open(model), "fp16" if fp16 else "fp32")):
        click.echo(file)
