"""Command-line options whose parameter names are the fields of ReadOptions."""

from collections.abc import Callable
from typing import Any

import click

from dtrt.tables.options import CHOICES

type Command = Callable[..., Any]


def _choice(name: str, text: str) -> Any:
    return click.option(f"--{name.replace('_', '-')}", type=click.Choice(CHOICES[name]), help=text)


_COLUMNS = [
    click.option("--src", metavar="COLUMN", help="Column of sources: a name, or a position from 1."),
    click.option("--dst", metavar="COLUMN", help="Column of destinations."),
    click.option("--time", metavar="COLUMN", help="Column of times."),
    _choice("time_unit", "What numeric times count; steps are plain numbers."),
    click.option(
        "--time-format", metavar="FORMAT", help="day-first, month-first, or a pattern such as %d/%m/%Y."
    ),
]
_GRAPH = [
    click.option(
        "--bipartite/--no-bipartite",
        default=None,
        help="The two ends are different kinds of node. Implied by headers such as user and item.",
    ),
    click.option("--undirected", is_flag=True, help="Edges have no direction."),
]
_FEATURES = [
    click.option(
        "--edge-features",
        metavar="COLUMNS",
        help="Columns such as amount,kind or 4-9; all; none; or a .npy file.",
    ),
    click.option(
        "--node-features",
        metavar="FILE",
        multiple=True,
        help="A table with one row a node, a .npy file, or none.",
    ),
    click.option("--node-id", metavar="COLUMN", help="Column of ids in the node features."),
    _choice("node_side", "Which end of a bipartite graph the node features describe."),
]
_FITTING = [
    click.option(
        "--node-columns", metavar="COLUMNS", help="Columns of the node features to use.  [default: all]"
    ),
    click.option(
        "--categories",
        metavar="COLUMNS",
        help="Feature columns that hold labels, even if they look like numbers.",
    ),
]
_FILE = [
    click.option("--skip-bad-rows", is_flag=True, help="Count bad rows and go on."),
    _choice("input_format", "Format of the input, if it is not recognised."),
    click.option("--separator", metavar="CHAR", help="What separates cells: a character, tab or space."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--quoting/--no-quoting", default=True, help='Whether " encloses a cell, or is part of it.'),
    _choice("decimal", "The decimal mark in numbers."),
    click.option(
        "--encoding", metavar="NAME", help="Encoding of the text, such as cp1252.  [default: utf-8]"
    ),
]


def with_options(options: list[Any], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def log_options(command: Command) -> Command:
    """Options for reading a log to train on."""
    return with_options(_COLUMNS + _GRAPH + _FEATURES + _FITTING + _FILE, command)


def pair_options(command: Command) -> Command:
    """Options for reading a file against a trained model."""
    return with_options(_COLUMNS + _FILE, command)


def addition_options(command: Command) -> Command:
    """Options for reading edges to observe."""
    return with_options(_COLUMNS + _FEATURES + _FILE, command)


def file_options(command: Command) -> Command:
    return with_options(_FILE, command)
