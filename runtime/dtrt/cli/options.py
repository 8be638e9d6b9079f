"""Options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dtrt import backends
from dtrt.cli.group import device_option, model_option
from dtrt.cli.reading import Command, with_options
from dtrt.errors import InputError
from dtrt.storage.folder import Folder
from dtrt.storage.state import ModelState
from dtrt.tables import ReadOptions
from dtrt.tables.options import OTHER_OUT, OUTPUT_FORMATS

if TYPE_CHECKING:
    from dtrt.tables.readers.id_lists import IdList

fp16_option = click.option(
    "--fp16", is_flag=True, help="Use half precision (after `dtformer export --fp16`)."
)
out_option = click.option("--out", type=click.Path(path_type=Path), help="Write here instead of to stdout.")
time_option = click.option("--time", metavar="TIME", help="Default: just after the last edge.")
percentile_option = click.option(
    "--percentile", is_flag=True, help="Add each score's percentile among real validation edges."
)
events_option = click.option(
    "--events", is_flag=True, help="The rows are real edges: each sees the earlier ones."
)
allow_gap_option = click.option(
    "--allow-gap", is_flag=True, help="Accept times that are far ahead, or in the future."
)


def scorer_options(command: Command) -> Command:
    return worker_options(device_option(command))


def worker_options(command: Command) -> Command:
    """A Scorer's options but the device, which Ray chooses for its workers."""
    options = [
        model_option,
        click.option("--backend", type=click.Choice(backends.NAMES), default="auto", show_default=True),
        fp16_option,
        click.option("--threads", type=click.IntRange(min=1), help="Default: the number of cores, up to 8."),
    ]
    return with_options(options, command)


def admission_options(command: Command) -> Command:
    """What settles which edges an observation adds."""
    options = [
        click.option(
            "--edge-id", metavar="COLUMN", help="Skip edges whose id was seen. Default: edge_id or event_id."
        ),
        click.option(
            "--skip-known", is_flag=True, help="Skip edges whose ends and time are those of a stored one."
        ),
        click.option(
            "--again", is_flag=True, help="Add such edges too, even if the file has been given before."
        ),
        allow_gap_option,
    ]
    return with_options(options, command)


def format_options(command: Command) -> Command:
    options = [
        click.option("--out-format", type=click.Choice(OUTPUT_FORMATS), help="Default: by the file's name."),
        click.option(
            "--escape/--no-escape", default=True, help="Escape CSV cells that a spreadsheet would run."
        ),
    ]
    return with_options(options, command)


def recommend_options(command: Command) -> Command:
    options = [
        click.option(
            "-k", type=click.IntRange(min=1), default=10, show_default=True, help="Results for each source."
        ),
        click.option(
            "--candidates", metavar="FILE", help="Choose only among the ids in this file, or in a list a,b,c."
        ),
        click.option(
            "--exclude-seen", is_flag=True, help="Leave out destinations that the source has linked to."
        ),
        click.option("--exact", is_flag=True, help="Score every candidate, with no shortlist."),
        time_option,
        click.option("--src", metavar="COLUMN", help="Column of ids in a file of sources."),
        click.option("--dst", metavar="COLUMN", help="Column of ids in the file of candidates."),
    ]
    return with_options(options, command)


def protect_model(model: Path, out: Path | None) -> None:
    if out and Folder.open(model).owns(out):
        raise InputError(f"{out} is part of the model.", OTHER_OUT)


def candidate_list(given: str | None, state: ModelState, options: ReadOptions) -> "IdList | None":
    from dtrt.tables.readers.id_lists import IdList, read_id_list

    if given is None:
        return None
    listed = [text.strip() for text in given.split(",")]
    if given != "-" and not os.path.exists(given) and any(map(state.nodes.knows, listed)):  # noqa: PTH110
        return IdList(listed, [])
    return read_id_list(given, 1, state.schema, state.nodes, options)
