"""The `dtrt` command, with a module for each of its subcommands."""

import click

from dtrt.cli import (
    backup,
    build,
    bulk,
    dump,
    explain,
    forget,
    info,
    observe,
    recommend,
    rollback,
    score,
    serve,
)
from dtrt.cli.group import Commands

_COMMANDS = [
    score.score,
    recommend.recommend,
    explain.explain,
    observe.observe,
    forget.forget,
    rollback.rollback,
    dump.dump,
    backup.backup,
    serve.serve,
    bulk.bulk,
    info.info,
    build.build,
]


@click.group(cls=Commands, commands=_COMMANDS)
@click.version_option(package_name="dtformer")
def main() -> None:
    """Score links with a trained DTFormer."""
