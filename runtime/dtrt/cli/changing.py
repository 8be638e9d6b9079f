"""Commands that change a model's history. They need no exported graphs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dtrt.commands import model_option, notice
from dtrt.live import tombstones
from dtrt.live.admitting import matches, trained
from dtrt.live.store import Observed, Store
from dtrt.nodes import read_ids
from dtrt.tables import ReadOptions
from dtrt.tables.cli import addition_options


@click.command()
@click.argument("edges")
@model_option
@click.option(
    "--edge-id", metavar="COLUMN", help="Skip edges whose id was seen. Default: edge_id or event_id."
)
@click.option("--skip-known", is_flag=True, help="Skip edges whose ends and time are those of a stored one.")
@click.option("--again", is_flag=True, help="Add a file's edges even if it has been given before.")
@click.option("--allow-gap", is_flag=True, help="Accept times that are far ahead of the history.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@addition_options
def observe(
    edges: str,
    model: Path,
    edge_id: str | None,
    skip_known: bool,
    again: bool,
    allow_gap: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Add EDGES (- for stdin) to the stored history, all or none, without retraining."""
    from dtrt.tables.additions import read_addition

    store = Store(model, lambda _: None)
    stored = store.state.stored
    addition, notes = read_addition(
        edges, stored.schema, stored.nodes, ReadOptions(**reading), edge_id, None if again else ""
    )
    whole = (
        len(addition) == len(stored.history.segments[0]) and matches(stored, addition, trained(stored)).all()
    )
    if not again and (whole or tombstones.was_trained_on(addition, tombstones.recorded(store.state.folder))):
        result = Observed(0, len(addition), 0)
    else:
        result = store.observe(addition, allow_gap=allow_gap, skip_known=skip_known, save=True)
    if not (addition.has_edge_ids or skip_known or again):
        if result.skipped:
            notes.append("These edges have been given before. --again adds them once more")
        elif repeats := matches(stored, addition).sum():
            notes.append(
                f"Added edges with the ends and time of a stored one: {repeats:,}. "
                "For exports that overlap, use --edge-id or --skip-known"
            )
    for note in notes:
        notice(note)
    total = len(store.state.stored.history)
    if as_json:
        click.echo(json.dumps(asdict(result) | {"edges": total}))
    else:
        click.echo(
            f"Edges added: {result.added:,}. Already seen: {result.skipped:,}. "
            f"New nodes: {result.new_nodes:,}. Edges in the history: {total:,}."
        )


@click.command()
@click.argument("nodes", nargs=-1)
@model_option
@click.option("--before", metavar="TIME", help="Remove every edge that is earlier than this.")
@click.option(
    "--side", type=click.Choice(["src", "dst"]), help="In a bipartite graph, which side NODES are on."
)
def forget(nodes: tuple[str, ...], model: Path, before: str | None, side: str | None) -> None:
    """Remove NODES and their edges, or all edges before a time, from the stored history for good."""
    if not nodes and before is None:
        raise click.UsageError("Name some nodes, or give --before.")
    store, ids = Store(model, lambda _: None), read_ids(list(nodes), "nodes")[0]
    for text in ids:
        if not store.state.stored.nodes.knows(text):
            notice(f"The model has no node {text!r}.")
    removed = store.forget(ids, side, before)
    click.echo(f"Edges removed: {removed:,}. Edges in the history: {len(store.state.stored.history):,}.")
