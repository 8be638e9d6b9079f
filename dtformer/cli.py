"""The `dtformer` command."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dtexport
import dtformer
from dtformer.settings import PRESETS, Settings, read_config
from dtrt import backends
from dtrt.cli.group import Commands, device_option, model_option, notice
from dtrt.cli.options import allow_gap_option
from dtrt.cli.reading import Command, log_options, with_options
from dtrt.live import replacing
from dtrt.storage.folder import Folder

if TYPE_CHECKING:
    from dtformer.training.pipeline import Report

_progress_option = click.option("--progress/--no-progress", default=True, help="Show progress bars.")


def _shares(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, re.split("[/,]", text)))
    except ValueError:
        raise ValueError(f"give three shares, such as 70/15/15, not {text!r}.") from None


def _training_options(command: Command) -> Command:
    options = [
        click.option(
            "--history", type=click.Choice(["snapshot", "event"]), help="See earlier snapshots or edges."
        ),
        click.option(
            "--intersect",
            type=click.Choice(["sum", "mlp", "gru"]),
            help="How the intersect channel is encoded.",
        ),
        click.option("--split", type=_shares, metavar="A/B/C", help="Training, validation and test."),
        click.option(
            "--refit/--no-refit",
            default=None,
            help="For deployment: train on all but a short tail, with no test.",
        ),
        click.option("--epochs", type=int, help="The most epochs to train for."),
        click.option("--seed", type=int, help="The same seed gives the same model."),
        click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."),
        click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings."),
        click.option("--resume", is_flag=True, help="Continue an interrupted run of the same command."),
        click.option(
            "--mixed-precision/--no-mixed-precision", default=None, help="Compute each step in bfloat16."
        ),
        _progress_option,
    ]
    return with_options(options, command)


def _changes(
    config: Path | None, check: Callable[[dict[str, Any]], Settings], options: dict[str, Any]
) -> dict[str, Any]:
    """The file's settings, under the options that were given."""
    changes = read_config(config) if config else {}
    check(changes)  # A file may hold settings only, and not `overwrite`, say.
    return changes | {name: value for name, value in options.items() if value is not None}


def _show(report: "Report", model: Path) -> None:
    if os.environ.get("RANK", "0") != "0" and "TORCHELASTIC_RUN_ID" in os.environ:
        return
    folder = Folder.open(model)
    back = " `dtrt rollback` goes back to the previous weights." if folder.manifest.previous_files else ""
    notice(
        f"Saved epoch {report.best_epoch} of {len(report.epochs)} as model {folder.name}, ready to score.{back}"
    )
    if report.test:
        click.echo(report.test.text(groups=("overall",)))


@click.group(cls=Commands)
@click.version_option(package_name="dtformer")
def main() -> None:
    """Train a link predictor on a log of edges, for `dtrt` to score with."""


@main.command()
@click.argument("edges")
@model_option
@click.option("--snapshot", metavar="WIDTH", help="Snapshot width, such as 1d or 6h. Default: a round one.")
@click.option(
    "--snapshots", type=int, metavar="N", help="Cut the log into this many equal snapshots instead."
)
@click.option("--preset", type=click.Choice(list(PRESETS)), default="default", show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace the model in the folder, once the new one is ready.")
@click.option(
    "--observed",
    type=click.Choice(replacing.CHOICES),
    help="With --overwrite: what becomes of observed edges that EDGES lacks.",
)
@allow_gap_option
@_training_options
@log_options
def train(edges: str, model: Path, config: Path | None, **options: Any) -> None:
    """Train on EDGES (- for stdin): rows of a source, a destination and a time."""
    changes = _changes(config, partial(Settings.of, options["preset"]), options)
    _show(dtformer.train(edges, model, **changes), model)


@main.command()
@model_option
@_training_options
def retrain(model: Path, config: Path | None, **options: Any) -> None:
    """Train anew on the folder's own history, with its own settings. It goes on serving meanwhile."""
    changes = _changes(config, partial(Settings.saved, Folder.open(model).manifest.settings), options)
    _show(dtformer.retrain(model, **changes), model)


@main.command()
@model_option
@click.option(
    "--protocol", metavar="NAME", default="default", help="default, paper, roland, tgb, craft, dyglib or all."
)
@click.option("--split", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option(
    "--since",
    metavar="TIME",
    help="Take the edges from a time, or of the last 7d, say, beside training's figures.",
)
@click.option("--held-out", metavar="FILE", help="Judge `recommend` on these edges, which the log left out.")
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
def evaluate(model: Path, as_json: bool, held_out: str | None, **options: Any) -> None:
    """Rank held-out edges, beside EdgeBank, recency and popularity."""
    if not Folder.open(model).manifest.exports:  # An older version trained it.
        dtexport.export(model)
    result: Any
    if held_out is None:
        result = dtformer.evaluate(model, **options)
    else:
        for name in ("protocol", "split", "since", "negatives", "report"):
            if click.get_current_context().get_parameter_source(name) != click.core.ParameterSource.DEFAULT:
                raise click.UsageError(f"--held-out is a protocol of its own. Leave out --{name}.")
            del options[name]
        result = dtformer.evaluate_held_out(held_out, model, **options)
    click.echo(json.dumps(asdict(result), indent=2) if as_json else result)


@main.command()
@model_option
@click.option("--trt", is_flag=True, help="Also build TensorRT engines.")
@click.option("--fp16", is_flag=True, help="Also make half-precision graphs and, with --trt, engines.")
@device_option
def export(model: Path, trt: bool, fp16: bool, device: str | None) -> None:
    """Add TensorRT engines or half precision to the model folder, and any ONNX graphs that it lacks."""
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
