"""`dtrt forget`."""

from pathlib import Path

import click

from dtrt.backends.reference import made_up_reference
from dtrt.cli.group import model_option, notice
from dtrt.live.live_folder import LiveFolder
from dtrt.tables.readers.removals import read_removal


@click.command()
@click.argument("nodes", nargs=-1)
@model_option
@click.option("--before", metavar="TIME", help="Remove every edge that is earlier than this.")
@click.option("--after", metavar="TIME", help="Remove every edge that is later than this, to undo a mistake.")
@click.option(
    "--side", type=click.Choice(["src", "dst"]), help="In a bipartite graph, which side NODES are on."
)
def forget(
    nodes: tuple[str, ...], model: Path, before: str | None, after: str | None, side: str | None
) -> None:
    """Remove NODES and their edges, or all edges before or after a time, from the stored history."""
    if not nodes and before is None and after is None:
        raise click.UsageError("Name some nodes, or give --before or --after.")
    live = LiveFolder(model, lambda _: None, mmap=True)
    removal = read_removal(live.version.state, list(nodes), before=before, after=after, side=side)
    for text in removal.ids:
        if not live.version.state.nodes.knows(text):
            notice(f"The model has no node {text!r}.")
    removed = live.forget(removal, made_up_reference)
    click.echo(f"Edges removed: {removed:,}. Edges in the history: {len(live.version.state.history):,}.")
