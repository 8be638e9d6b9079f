"""`dtrt rollback`."""

from pathlib import Path

import click

from dtrt.cli.group import model_option
from dtrt.live.live_folder import LiveFolder
from dtrt.storage.info import identity


@click.command()
@model_option
def rollback(model: Path) -> None:
    """Go back to the previous model's weights, with today's history. Running it again undoes that."""
    live = LiveFolder(model, lambda _: None, mmap=True)
    replaced = live.version.folder.name
    live.rollback()
    facts = identity(live.version.folder)
    click.echo(
        f"Model {facts['model']}, trained at {facts['trained_at']}, is live in place of {replaced}. "
        f"Edges in the history: {len(live.version.state.history):,}."
    )
