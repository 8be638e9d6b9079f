"""The names of the public data sets, and tables in Markdown."""

from pathlib import Path
from typing import Any

import click

DATA_SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "CollegeMsg": ("UCI", {"snapshots": 29}),
    "soc-sign-bitcoinotc": ("Bitcoin-OTC", {"snapshots": 279}),
    "email-Eu-core-temporal": ("Email", {"snapshots": 803}),
    "sx-mathoverflow": ("MathOverflow", {"snapshots": 2350}),
    "soc-redditHyperlinks-title": ("Reddit-Title", {"snapshots": 178, "edge_features": "PROPERTIES"}),
    "soc-redditHyperlinks-body": ("Reddit-Body", {"snapshots": 178, "edge_features": "PROPERTIES"}),
    "ratings": ("MovieLens", {}),
    "mooc": ("MOOC", {}),
    "enron": ("Enron", {}),
    "beauty": ("Beauty", {}),
}
"""By the end of the published file's name: the data set's name, and how the literature cuts it."""


def identify(file: Path) -> tuple[str, dict[str, Any]]:
    for stem, known in DATA_SETS.items():
        if file.name.split(".")[0].endswith(stem):
            return known
    raise click.UsageError(
        f"{file.name} is not a known data set. Keep its published name: {', '.join(DATA_SETS)}."
    )


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[title, *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
    click.echo("".join(f"| {' | '.join(line)} |\n" for line in lines))
