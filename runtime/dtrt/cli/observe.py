"""`dtrt observe`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dtrt.cli.group import model_option, notice
from dtrt.cli.options import admission_options
from dtrt.cli.reading import addition_options
from dtrt.live.live_folder import LiveFolder, Observed
from dtrt.tables import ReadOptions


@click.command()
@click.argument("edges")
@model_option
@admission_options
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@addition_options
def observe(edges: str, model: Path, edge_id: str | None, as_json: bool, **given: Any) -> None:
    """Add EDGES (- for stdin) to the stored history, all or none, without retraining."""
    from dtrt.tables.readers.new_edges import read_addition

    reading, rules = ReadOptions.taken_from(given)
    live = LiveFolder(model, lambda _: None, mmap=True)
    new = read_addition(edges, live.version.state, reading, edge_id, file_key(rules["again"]))
    result = live.observe(new.addition, **rules, save=True)
    for note in new.notes:
        notice(note)
    total = len(live.version.state.history)
    click.echo(json.dumps(asdict(result) | {"edges": total}) if as_json else summary(result, total))


def file_key(again: bool) -> str | None:
    """Every file has the same key, so that one with the same edges is recognised."""
    return None if again else ""


def summary(result: Observed, total: int) -> str:
    return (
        f"Edges added: {result.added:,}. Already seen: {result.skipped:,}. "
        f"New nodes: {result.new_nodes:,}. Edges in the history: {total:,}."
    )
