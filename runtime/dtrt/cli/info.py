"""`dtrt info`."""

import json
from pathlib import Path

import click

from dtrt.cli.group import device_option, model_option
from dtrt.schema import Clock
from dtrt.schema.clock import NANO
from dtrt.scorer import Scorer
from dtrt.storage.folder import reading
from dtrt.storage.info import describe


@click.command()
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON, with settings and metrics.")
@click.option("--backends", "probe", is_flag=True, help="Also say which backend `auto` takes here, and why.")
@device_option
def info(model: Path, as_json: bool, probe: bool, device: str | None) -> None:
    """Check a model folder and say what it holds."""
    facts = reading(model, describe)
    if probe or device:
        scorer = Scorer.load(model, device=device, mmap=True)
        facts |= {
            "backend": scorer.backend,
            **({} if scorer.device is None else {"device": scorer.device}),
            **{f"not_{name.replace(' ', '_')}": why for name, why in scorer.passed_over.items()},
        }
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if name == "age_seconds":
            name, value = "age", Clock().show_duration(max(value, 1) * NANO)
        if value is not None and not isinstance(value, dict):
            click.echo(f"{name.replace('_', ' '):<15} {len(value) if isinstance(value, list) else value}")
