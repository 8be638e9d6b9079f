"""`dtrt backup`."""

from pathlib import Path

import click

from dtrt.cli.group import model_option
from dtrt.storage.backup import back_up


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@model_option
def backup(folder: Path, model: Path) -> None:
    """Copy the model folder to a new folder DIR, as it is at one instant, even while it is written to."""
    click.echo(f"Copied model {back_up(model, folder).name} to {folder}.")
