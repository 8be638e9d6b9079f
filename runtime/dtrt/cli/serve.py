"""`dtrt serve`."""

from pathlib import Path
from typing import Any

import click

from dtrt.cli.options import scorer_options
from dtrt.scorer import Scorer


@click.command()
@scorer_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option("--token", envvar="DTRT_TOKEN", help="Better set as DTRT_TOKEN, which other users cannot see.")
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@click.option("--admin", is_flag=True, help="Let clients forget and roll back.")
@click.option(
    "--refresh",
    type=click.FloatRange(min=0),
    default=1.0,
    show_default=True,
    help="Seconds between looks for changes to the folder; 0 for none.",
)
@click.option(
    "--max-bytes", type=click.IntRange(min=1), default=2**24, show_default=True, help="In a request."
)
@click.option(
    "--max-rows", type=click.IntRange(min=1), default=100_000, show_default=True, help="In a request."
)
def serve(
    model: Path, backend: str, fp16: bool, threads: int | None, device: str | None, **options: Any
) -> None:
    """Score, recommend and observe over HTTP."""
    from dtrt.serving import server

    server.serve(Scorer.load(model, backend, fp16=fp16, threads=threads, device=device), **options)
