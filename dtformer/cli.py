"""The `dtformer` command."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import dtexport
import dtformer
from dtformer.settings import PRESETS, Settings, read_config
from dtrt import backends
from dtrt.cli.group import Commands, device_option, model_option, notice
from dtrt.cli.reading import log_options
from dtrt.live import retraining
from dtrt.storage.folder import Folder

_progress_option = click.option("--progress/--no-progress", default=True, help="Show progress bars.")


def _shares(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, re.split("[/,]", text)))
    except ValueError:
        raise ValueError(f"give three shares, such as 70/15/15, not {text!r}.") from None


@click.group(cls=Commands)
@click.version_option(package_name="dtformer")
def main() -> None:
    """Train a link predictor on a log of edges, and export it for `dtrt`."""


@main.command()
@click.argument("edges")
@model_option
@click.option("--snapshot", metavar="WIDTH", help="Snapshot width, such as 1d or 6h. Default: a round one.")
@click.option(
    "--snapshots", type=int, metavar="N", help="Cut the log into this many equal snapshots instead."
)
@click.option(
    "--history", type=click.Choice(["snapshot", "event"]), help="See earlier snapshots (default) or edges."
)
@click.option("--preset", type=click.Choice(list(PRESETS)), default="default", show_default=True)
@click.option(
    "--intersect", type=click.Choice(["sum", "mlp", "gru"]), help="How shared neighbours are encoded."
)
@click.option(
    "--split", type=_shares, metavar="A/B/C", help="Training, validation and test. Default: 80/10/10."
)
@click.option(
    "--refit", is_flag=True, default=None, help="For deployment: train on all but a short tail, with no test."
)
@click.option("--epochs", type=int, help="The most epochs to train for.")
@click.option("--seed", type=int, help="The same seed gives the same model. Default: 0.")
@click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
@click.option(
    "--config", type=click.Path(path_type=Path), help="A TOML file of settings that change the preset's."
)
@click.option("--overwrite", is_flag=True, help="Replace the model in the folder, once the new one is ready.")
@click.option(
    "--observed",
    type=click.Choice(retraining.CHOICES),
    help="With --overwrite: what becomes of observed edges that EDGES lacks.",
)
@click.option("--resume", is_flag=True, help="Continue an interrupted run of the same command.")
@click.option("--mixed-precision", is_flag=True, default=None, help="Compute each step in bfloat16.")
@_progress_option
@log_options
def train(edges: str, model: Path, config: Path | None, **options: Any) -> None:
    """Train on EDGES (- for stdin): rows of a source, a destination and a time."""
    changes = read_config(config) if config else {}
    Settings.of(options["preset"], changes)  # A file may hold settings only, and not `overwrite`, say.
    given = {name: value for name, value in options.items() if value is not None}
    report = dtformer.train(edges, model, **changes | given)
    if os.environ.get("RANK", "0") != "0" and "TORCHELASTIC_RUN_ID" in os.environ:
        return
    notice(
        f"Saved epoch {report.best_epoch} of {len(report.epochs)}. Next, run `dtformer export --model {model}`."
    )
    if report.test:
        click.echo(report.test.text(groups=("overall",)))


@main.command()
@model_option
@click.option("--protocol", metavar="NAME", default="default", help="default, paper, roland, tgb or all.")
@click.option("--split", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option("--edges", type=int, help="Evaluate a seeded sample of this many. Default: all.")
@click.option("--negatives", type=int, default=1000, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--backend", type=click.Choice(backends.NAMES), default="auto", show_default=True)
@device_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option(
    "--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Also write a page of charts."
)
@_progress_option
def evaluate(model: Path, as_json: bool, **options: Any) -> None:
    """Rank held-out edges, beside EdgeBank, recency and popularity. Exports the model first if it needs to."""
    if not Folder.open(model).manifest.exports:
        dtexport.export(model)
    result = dtformer.evaluate(model, **options)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else result)


@main.command()
@model_option
@click.option("--trt", is_flag=True, help="Also build TensorRT engines.")
@click.option("--fp16", is_flag=True, help="Also make half-precision graphs and, with --trt, engines.")
@device_option
def export(model: Path, trt: bool, fp16: bool, device: str | None) -> None:
    """Add ONNX graphs to the model folder, after checking them against PyTorch."""
    for file in dtexport.export(model, trt=trt, fp16=fp16, device=device):
        click.echo(file)


@main.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--edges", type=click.IntRange(min=1), default=20_000, show_default=True)
@click.option("--nodes", type=click.IntRange(min=2), default=1_000, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def generate(out: Path, edges: int, nodes: int, seed: int) -> None:
    """Write a made-up log to a new CSV file OUT, with repeats, communities, hubs and new nodes."""
    from dtformer.data.synthetic import generate_log, write_log

    write_log(out, *generate_log(edges, nodes, seed))
