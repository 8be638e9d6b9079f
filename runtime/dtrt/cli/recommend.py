"""`dtrt recommend`."""

import os
from pathlib import Path
from typing import Any

import click

from dtrt.cli import options
from dtrt.cli.group import notice
from dtrt.cli.reading import file_options
from dtrt.scorer import Scorer
from dtrt.tables import ReadOptions


@click.command()
@click.argument("sources", nargs=-1)
@click.option("--sources", "file", metavar="FILE", help="A file of sources, one for each row (- for stdin).")
@options.recommend_options
@options.scorer_options
@options.out_option
@options.format_options
@file_options
def recommend(
    sources: tuple[str, ...],
    file: str | None,
    k: int,
    candidates: str | None,
    exclude_seen: bool,
    exact: bool,
    time: str | None,
    model: Path,
    backend: str,
    fp16: bool,
    threads: int | None,
    device: str | None,
    out: Path | None,
    out_format: str | None,
    escape: bool,
    **reading: Any,
) -> None:
    """The best destinations for each of SOURCES, which are ids, or one file of them."""
    from dtrt.scoring.files import write_recommendations
    from dtrt.scoring.recommending import Recommender
    from dtrt.tables.output import write_scores
    from dtrt.tables.readers.id_lists import IdList, read_id_list

    if bool(sources) == (file is not None):
        raise click.UsageError("Give sources either as arguments or in a file with --sources.")
    options.protect_model(model, out)
    predictor = Scorer.load(model, backend, fp16=fp16, threads=threads, device=device, mmap=True).predictor
    state = predictor.state
    if len(sources) == 1 and not state.nodes.knows(sources[0]) and _names_file(sources[0]):
        file = sources[0]
    read_options = ReadOptions(**reading)
    wanted = IdList([source.strip() for source in sources], [])
    if file is not None:
        wanted = read_id_list(file, 0, state.schema, state.nodes, read_options)
    among = options.candidate_list(candidates, state, read_options)
    recommender = Recommender(predictor, k, among and among.ids, exclude_seen=exclude_seen, exact=exact)
    with write_scores(out, format=out_format, escape=escape) as writer:
        writer.protect(among.stat if among else None)
        write_recommendations(predictor, recommender, wanted, time, writer)
    for note in (*wanted.notes, *(among.notes if among else ()), *writer.notes):
        notice(note)


def _names_file(text: str) -> bool:
    suffixes = (".csv", ".tsv", ".txt", ".parquet", ".json", ".jsonl", ".gz")
    return text == "-" or os.path.exists(text) or text.lower().endswith(suffixes)  # noqa: PTH110
