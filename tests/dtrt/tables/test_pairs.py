import csv
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dtrt.errors import InputError
from dtrt.schema import Schema
from dtrt.schema.clock import NANO, Clock
from dtrt.schema.nodes import Nodes
from dtrt.tables import ReadOptions
from dtrt.tables.output import write_scores
from dtrt.tables.readers.pairs import read_pairs

T = 1_700_000_000
NODES = Nodes(["1", "2", "a", "alice", "b", "bob", "target", "user1", "user2"])
RATINGS = Schema(columns=["", "", "", ""], positions=[0, 1, 3])
MATCHES = Schema(columns=["played", "hosts", "guests"], positions=[1, 2, 0])


@pytest.fixture
def pairs(save):
    def pairs(text, schema=RATINGS, nodes=NODES, **options):
        with read_pairs(save(text), schema, ReadOptions(**options), nodes=nodes) as chunks:
            [chunk] = chunks
        columns = [chunk.src.to_pylist(), chunk.dst.to_pylist()]
        return list(zip(*columns, *([] if chunk.ticks is None else [chunk.ticks // NANO]), strict=True))

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        "1,2",
        "8 9\n1 2",
        "alice\tbob\nbob\talice",
        "alice;stranger",
        "new,comer",
        "new,comer\nalice,new",
        "a,b\nb,a",
        "u,v\na,b",
        "user1,user2\nuser2,user1",
        "user7,user8\nuser2,user1",
        "#x,bob\nalice,bob",
        "9f3a77,c01d42\nalice,bob",
    ],
)
def test_a_first_pair_is_never_lost(pairs, text):
    assert pairs(text) == [
        tuple(line.translate(str.maketrans(",;", "  ")).split()) for line in text.split("\n")
    ]


@pytest.mark.parametrize(
    "header",
    ["src,dst", "Source,target", "user_id,item_id", "node1,node2", "Pairs\nsrc,dst", "Made,2024\nfrom,to"],
)
def test_a_header_is_never_scored(pairs, header):
    assert pairs(f"{header}\nalice,bob\n") == [("alice", "bob")]
    assert pairs(f"{header}\n") == []


def test_unusual_headers(pairs):
    assert pairs("left,right\n1,2\n", nodes=Nodes(["1", "2"])) == [("1", "2")]
    assert pairs("u,v\n1,2\n", nodes=Nodes(["1", "2"])) == [("1", "2")]
    assert pairs("guests,hosts\nalice,bob\n", MATCHES) == [("bob", "alice")]
    with pytest.raises(InputError, match="header=True or header=False"):
        pairs("left,right\nalice,bob\n")
    assert len(pairs("left,right\nalice,bob\n", header=True)) == 1
    assert len(pairs("src,dst\nalice,bob\n", header=False)) == 2
    with pytest.raises(InputError, match="line 3: the header is repeated"):
        pairs("src,dst\nalice,bob\nsrc,dst\n")


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (RATINGS, f"1,2,5,{T}"),
        (RATINGS, f"1 2 {T}"),
        (RATINGS, f"when,dst,note,src\n{T},2,x,1"),
        (RATINGS, f'{{"src": 1, "dst": 2, "time": {T}}}'),
        (MATCHES, f"played,hosts,guests\n{T},1,2"),
        (MATCHES, "2023-11-14 22:13:20,1,2"),
        (MATCHES, "1,2,2023-11-14 22:13:20"),
        (MATCHES, f"src,dst,time\n1,2,{T}"),
        (Schema(Clock(format="day-first")), "1,2,14/11/2023 22:13:20"),
    ],
)
def test_layouts_need_no_options(pairs, schema, text):
    assert pairs(text, schema) == [("1", "2", T)]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"1::2::5::{T}", {"separator": "::"}),
        (f"1\t2\t{T},0", {"decimal": ","}),
        (f"0,1,2\n1,2,{T}", {"header": True, "src": 1, "dst": 2, "time": 3}),
    ],
)
def test_training_options_are_remembered(read, pairs, text, options):
    schema = read(text, **options).layout
    assert pairs(text, schema) == [("1", "2", T)]
    assert pairs("1 2", schema) == pairs("1,2", schema) == [("1", "2")]


def test_a_label_is_not_a_time(pairs):
    assert pairs("src,dst,label\n1,2,1") == pairs("1,2,1", time="none") == [("1", "2")]
    with pytest.raises(InputError, match="time='none'"):
        pairs("1,2,1")


def test_another_unit(pairs):
    with pytest.raises(InputError, match=r"line 1: .*time_unit"):
        pairs(f"1,2,{T}000")
    assert pairs(f"1,2,{T}000", time_unit="ms") == [("1", "2", T)]


def score(source, out, *, options=None, **writing):
    with (
        read_pairs(source, Schema(), options or ReadOptions()) as chunks,
        write_scores(out, **writing) as writer,
    ):
        for chunk in chunks:
            cold = np.arange(len(chunk.src))[:, None] & [1, 2] > 0
            writer.write(chunk, np.full(len(chunk.src), 0.1 + 0.2), cold)
    return chunks, writer


def test_notes_account_for_guesses_and_empty_rows(save, tmp_path):
    chunks, _ = score(save("src,dst,born\n1,2,1990-01-01\n,,\n"), tmp_path / "out.csv")
    assert [note.split(": ")[1] for note in chunks.notes] == [
        "passed over 1 empty row",
        'column "born" was taken for the time (--time none leaves it out)',
    ]


def test_csv_keeps_the_input_as_written(save, capsys):
    score(save('src;dst;note\n007; b ;"x, ""y""\nz"\na;b;\na;b;é\na;b;\n'), None)
    assert capsys.readouterr().out == (
        'src,dst,note,score,cold\n007, b ,"x, ""y""\nz",0.30000000000000004,\n'
        "a,b,,0.30000000000000004,src\na,b,é,0.30000000000000004,dst\na,b,,0.30000000000000004,both\n"
    )


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    rows = csv.DictReader(text.splitlines(), delimiter="\t" if path.suffix == ".tsv" else ",")
    return [{**row, "score": float(row["score"]) if row["score"] else None} for row in rows]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.jsonl", "out.parquet"])
def test_bad_rows_keep_their_place(save, tmp_path, name):
    source = save(f"007,2,{T}\n1,2,never\n1\n1,2,{T},4,5,6,7\n3,4,{T}\n")
    chunks, _ = score(source, tmp_path / name, options=ReadOptions(skip_bad_rows=True))
    rows = rows_of(tmp_path / name)
    assert rows[0] == {"src": "007", "dst": "2", "time": str(T), "score": 0.1 + 0.2, "cold": ""}
    assert [row["score"] for row in rows] == [0.1 + 0.2, None, None, None, 0.1 + 0.2]
    assert chunks.table.skipped == 3
    score(save("src,dst\n"), tmp_path / name)
    assert rows_of(tmp_path / name) == []


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_many_chunks(save, tmp_path, name):
    score(save("".join(f"{i},0\n" for i in range(70_000))), tmp_path / name)
    assert [row["src"] for row in rows_of(tmp_path / name)] == list(map(str, range(70_000)))


def test_typed_columns_keep_their_types(tmp_path):
    table = pa.table({"src": [2**63 - 1], "dst": ["b"], "x": [float("nan")], "tags": [["p"]]})
    for name in ("out.parquet", "out.jsonl"):
        score(table, tmp_path / name)
        [row] = rows_of(tmp_path / name)
        assert (row["src"], row["tags"]) == (2**63 - 1, ["p"])
    assert row["x"] is None


def test_old_scores_are_kept(save, tmp_path):
    _, writer = score(save("src,dst,score,cold,score_input\n1,2,5,x,6\n"), tmp_path / "out.csv")
    [row] = rows_of(tmp_path / "out.csv")
    assert list(row.values()) == ["1", "2", "5", "x", "6", 0.1 + 0.2, ""]
    assert 'column "score" is written as "score_input"' in writer.notes[0]


def test_formulas_are_escaped_in_csv_alone(tmp_path):
    risky = ["=1+1", "@SUM(A1)", "+A1", "-2+3", " =A1", "-cmd|' /C calc'!A0"]
    harmless = ["@alice", "@a.b@c.org", "-5", "-1e-5", "+1 (555) 123-4567", "+447700900123", "a=b", "-"]
    table = pa.table({"src": risky + harmless, "dst": ["b"] * 14})

    def written(name, **writing):
        _, writer = score(table, tmp_path / name, **writing)
        return [row["src"] for row in rows_of(tmp_path / name)], writer.notes

    cells, [note] = written("out.csv")
    assert cells == [f"'{cell}" for cell in risky] + harmless
    assert "6 cells" in note
    for exact in (written("out.csv", escape=False), written("out.jsonl"), written("out.parquet")):
        assert exact == (risky + harmless, [])


def test_a_failure_leaves_the_old_output(save, tmp_path):
    source, out = save("1,2\n" * 70_000 + "1,\n"), save("old", "out.csv")
    with pytest.raises(InputError, match="line 70001"):
        score(source, out)
    assert out.read_text() == "old"
    assert set(tmp_path.iterdir()) == {source, out}


def test_outputs_that_cannot_be_written(save, tmp_path):
    source = save("1,2\n")
    (tmp_path / "link.csv").symlink_to(source)
    for out in (source, tmp_path / "link.csv", tmp_path, tmp_path / "absent" / "out.csv"):
        with pytest.raises(InputError, match="another `out`"):
            score(source, out)
    assert source.read_text() == "1,2\n"


def test_a_pipe_is_written_in_place(save, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    score(save("1,2\n"), pipe, format="parquet")
    data = os.read(reader, 1 << 16)
    os.close(reader)
    assert pipe.is_fifo()
    assert pq.read_table(pa.BufferReader(data))["src"].to_pylist() == ["1"]


def test_redirected_standard_output_is_not_replaced(save):
    script = """
import sys, numpy
from dtrt.schema import Schema
from dtrt.tables.output import write_scores
from dtrt.tables.readers.pairs import read_pairs
with read_pairs(sys.argv[1], Schema()) as chunks, write_scores("/dev/stdout") as writer:
    writer.write(next(iter(chunks)), numpy.array([0.5]), numpy.zeros((1, 2), bool))
"""
    if not Path("/dev/stdout").exists():
        pytest.skip("there is no /dev/stdout")
    out = save("before\n")
    with out.open("ab") as file:
        subprocess.run(
            [sys.executable, "-c", script, save("src,dst\na,b\n", "pairs.csv")], stdout=file, check=True
        )
    assert out.read_text() == "before\nsrc,dst,score,cold\na,b,0.5,\n"
