"""`dtrt bulk`: `score` and `recommend` over a folder of files, on Ray Data."""

from pathlib import Path
from typing import Any

import click

from dtrt.cli import options
from dtrt.cli.group import Commands, notice
from dtrt.cli.reading import Command, file_options, pair_options, with_options
from dtrt.storage.folder import reading as read_folder
from dtrt.storage.state import ModelState
from dtrt.tables import ReadOptions


def _shared_options(command: Command) -> Command:
    shared = [
        click.argument("folder", type=click.Path(path_type=Path)),
        click.option(
            "--out", type=click.Path(path_type=Path), required=True, help="A folder for the results."
        ),
        click.option("--overwrite", is_flag=True, help="Replace results that are there."),
        click.option(
            "--workers", type=click.IntRange(min=1), help="Default: one for each core of the cluster."
        ),
        click.option(
            "--gpus",
            type=click.FloatRange(min=0),
            help="GPUs for each worker. Default: 1 with --backend cuda or tensorrt, and otherwise 0.",
        ),
        click.option("--address", help="A Ray cluster, or auto. Default: start one on this machine."),
        options.worker_options,
        options.format_options,
    ]
    return with_options(shared, command)


@click.group(cls=Commands)
def bulk() -> None:
    """Score or recommend over a folder of files, on Ray."""


@bulk.command()
@_shared_options
@options.percentile_option
@options.events_option
@options.allow_gap_option
@pair_options
def score(**given: Any) -> None:
    """Score each file of pairs in FOLDER."""
    from dtrt.bulk import score_folder

    _report(score_folder(**given))


@bulk.command()
@_shared_options
@options.recommend_options
@file_options
def recommend(candidates: str | None, **given: Any) -> None:
    """Recommend for each file of sources in FOLDER."""
    from dtrt.bulk import recommend_folder

    # Here `time` is the time to recommend at, and not a column.
    reading, _ = ReadOptions.taken_from(given | {"time": None})
    among = options.candidate_list(candidates, read_folder(given["model"], ModelState.load), reading)
    _report(recommend_folder(candidates=among and among.ids, **given))
    for note in among.notes if among else ():
        notice(note)


def _report(results: dict[Path, list[str]]) -> None:
    for file, notes in results.items():
        click.echo(file)
        for note in notes:
            notice(note)
