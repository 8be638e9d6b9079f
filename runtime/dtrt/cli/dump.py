"""`dtrt dump`."""

from functools import partial
from pathlib import Path

import click

from dtrt.cli import options
from dtrt.cli.group import model_option, notice
from dtrt.storage.folder import reading
from dtrt.storage.state import ModelState


@click.command()
@model_option
@options.out_option
@options.format_options
def dump(model: Path, out: Path | None, out_format: str | None, escape: bool) -> None:
    """Write the stored history as a table, with a row for each edge, oldest first."""
    from dtrt.tables.dump import write_history
    from dtrt.tables.output import write_scores

    options.protect_model(model, out)
    state = reading(model, partial(ModelState.load, mmap=True))
    with write_scores(out, format=out_format, escape=escape) as writer:
        write_history(state, writer)
    for note in writer.notes:
        notice(note)
