"""`dtrt explain`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dtrt.cli import options
from dtrt.scorer import Scorer


@click.command()
@click.argument("src")
@click.argument("dst")
@options.time_option
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="Items in each list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@options.scorer_options
def explain(
    src: str, dst: str, time: str | None, top: int, as_json: bool, model: Path, **loading: Any
) -> None:
    """Say why the pair from SRC to DST has its score."""
    explanation = Scorer.load(model, **loading, mmap=True).explain(src, dst, time, top=top)
    click.echo(json.dumps(asdict(explanation), indent=2) if as_json else explanation)
