"""`dtrt observe`, which needs no exported graphs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dtrt.cli.group import model_option, notice
from dtrt.cli.reading import addition_options
from dtrt.live.admitting import matches
from dtrt.live.live_folder import LiveFolder
from dtrt.tables import ReadOptions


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
    from dtrt.tables.readers.new_edges import read_addition

    live = LiveFolder(model, lambda _: None)
    state = live.version.state
    key = None if again else ""  # Every file has the same key, so one with the same edges is recognised.
    addition, notes = read_addition(edges, state, ReadOptions(**reading), edge_id, key)
    result = live.observe(addition, allow_gap=allow_gap, skip_known=skip_known, save=True)
    if not (addition.has_edge_ids or skip_known or again):
        if result.skipped:
            notes.append("These edges have been given before. --again adds them once more")
        elif repeats := matches(state, addition).sum():
            notes.append(
                f"Added edges with the ends and time of a stored one: {repeats:,}. "
                "For exports that overlap, use --edge-id or --skip-known"
            )
    for note in notes:
        notice(note)
    total = len(live.version.state.history)
    if as_json:
        click.echo(json.dumps(asdict(result) | {"edges": total}))
    else:
        click.echo(
            f"Edges added: {result.added:,}. Already seen: {result.skipped:,}. "
            f"New nodes: {result.new_nodes:,}. Edges in the history: {total:,}."
        )
