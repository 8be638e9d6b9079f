import gzip
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dtrt.errors import InputError
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log

PLAIN = "src,dst,time\na,b,1\nb,c,2.5\nc,a,3\n"
EDGES = [("a", "b", "1"), ("b", "c", "2.5"), ("c", "a", "3")]
COLUMNS = {"src": ["a", "b", "c"], "dst": ["b", "c", "a"], "time": [1.0, 2.5, 3.0]}
RECORDS = [
    '{"src":"a","dst":"b","time":1}',
    '{"time":2.5,"dst":"c","src":"b"}',
    '{"src":"c","dst":"a","time":"3"}',
]
SAME = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "mixed line ends": "src,dst,time\r\na,b,1\rb,c,2.5\nc,a,3",
    "no header": PLAIN.partition("\n")[2],
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "spaces": "  a   b 1 \nb\tc  2.5\n\n c a\t3\n",
    "quoted with spaces": '"src" "dst" "time"\n"a" "b" 1\n"b" "c" 2.5\n"c" "a" 3\n',
    "padded": 'src , dst , time \n a , b , 1\n"b", "c", 2.5\nc,a,3\n',
    "comments": "# Directed graph, 3 nodes\n# FromNodeId\tToNodeId\tTime\na\tb\t1\nb\tc\t2.5\nc\ta\t3\n",
    "header in a comment": "# time,dst,src\n1,b,a\n2.5,c,b\n3,a,c\n",
    "title": "Calls, 2024\nExported by me\n\n" + PLAIN.replace(",", ";"),
    "padded title": "Calls,,\n,,\n" + PLAIN,
    "empty rows": PLAIN.replace("1\n", "1\n\n  \n,,\n") + ",,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "text over two lines": 'src,dst,time,note\na,b,1,"x\n\n""y"", z"\nb,c,2.5,5" disk\nc,a,3,\n',
    "json": f"[{','.join(RECORDS)}]",
    "json lines": "\n".join(RECORDS),
}


@pytest.mark.parametrize("name", SAME)
def test_ways_to_save_one_log(read, edges, name):
    assert edges(read(SAME[name])) == EDGES


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"src": "category"}).set_index("time"),
        pd.DataFrame(zip(*COLUMNS.values(), strict=True)),
        pl.DataFrame(COLUMNS).with_columns(pl.col("src").cast(pl.Categorical)),
        pl.LazyFrame(COLUMNS),
        pa.table(COLUMNS),
    ],
)
def test_frames(edges, frame):
    assert edges(read_log(frame)) == EDGES


def test_id_columns_of_different_types(edges):
    log = read_log(pd.DataFrame({"src": [7.0, 8.0], "dst": [8, "007"], "time": [1, 2]}))
    assert (log.nodes.ids, edges(log)) == (["007", "7", "8"], [("7", "8", "1"), ("8", "007", "2")])


def test_parquet(edges, tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "edges")
    assert edges(read_log(tmp_path / "edges")) == EDGES


@pytest.mark.parametrize("name", ["plain", "gzip", "json lines"])
def test_standard_input(edges, monkeypatch, name):
    data = SAME[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data if name == "gzip" else data.encode())))
    assert edges(read_log("-")) == EDGES
    assert not sys.stdin.closed


@pytest.mark.parametrize("name", ["a[1].csv", "*.csv", "it's; --.csv", "time=5.csv"])
def test_a_name_is_only_a_name(save, edges, name):
    save("src,dst,time\nx,y,9\n", "a1.csv")
    assert edges(read_log(save(PLAIN, name))) == EDGES


def test_ids_stay_as_written(read):
    ids = [
        "#tag",
        "%5",
        "'s",
        "0",
        "007",
        "1e3",
        "7",
        "7.0",
        "<b>",
        "NA",
        "null",
        str(2**64 + 1),
        "é",
        "東京",
    ]
    log = read("".join(f"{one},{one},{i}\n" for i, one in enumerate(ids)))
    assert log.nodes.ids == sorted(ids)
    assert [log.nodes.ids[i] for i in log.ends[:, 0]] == ids


def test_options_settle_what_the_file_cannot(read, edges):
    assert edges(read(PLAIN.encode("utf-16"), encoding="utf-16")) == EDGES
    assert edges(read(PLAIN.replace(",", "::"), separator="::")) == EDGES
    assert edges(read('src,dst,time\n"a" x,b,1\n', quoting=False)) == [('"a" x', "b", "1")]


def test_long_rows(read):
    assert len(read("src,dst,time,note\n" + "a,b,1,\n" * 300 + f"a,b,2,{'x' * 1_500_000}\n" * 3).times) == 303


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("src,dst,time\n", "has no edges"),
        ("# nothing\n", "has no rows"),
        (PLAIN.encode() + b"\xe9,b,4\n", "line 5: byte 0xe9 .* `encoding`"),
        (PLAIN.encode("utf-16"), "line 1: .* `encoding`"),
        (SAME["gzip"][:-9], "cut-off gzip"),
        (b"PK\3\4....", "save it as CSV"),
        (b"PAR1\x15 and no more", "not valid Parquet"),
        (SAME["json"][:-1], "not valid JSON"),
        (PLAIN + '"d,e,4\nf,g,5\n', "line 5: a quote is not closed"),
        (PLAIN + 'd,"e,4\nf,"g",5\n', "line 5: a quote is not closed"),
        (PLAIN + "d,e,4,5,6,7,8\n", "line 5: there are 7 cells"),
        (PLAIN + "x" * 4_000_000, "line 5 is longer than the limit"),
        (",".join(["1"] * 10_001), "over the limit"),
        (PLAIN.replace(",", ":"), "`separator`"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_unreadable_files(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "edges.csv" in str(error.value)
    assert "\n" not in str(error.value)


def test_things_that_are_not_tables(tmp_path):
    for source in (tmp_path / "absent.csv", tmp_path, 5):
        with pytest.raises(InputError, match="cannot be read"):
            read_log(source)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("d,e,soon,", '"soon" in column "time" is not a date or a number'),
        ("d,e,,", 'the time in column "time" is missing'),
        ("d,e,2024-01-01,", "unlike the other times"),
        (" ,e,4,", 'the id in column "src" is missing'),
        ("d,e,4", "has 3 cells where 4 are expected"),
        ("d,e,4,x,y", "more than 4 cells"),
    ],
)
def test_bad_rows_stop_or_are_counted(read, edges, row, message):
    text = f'# log\nsrc,dst,time,note\na,b,1,"two\nlines"\n\nb,c,2.5,\n{row}\nc,a,3,\n'
    with pytest.raises(InputError, match=f"edges.csv, line 7: .*{message}.*skip_bad_rows=True"):
        read(text)
    log = read(text, skip_bad_rows=True)
    assert edges(log) == EDGES
    assert log.nodes.ids == ["a", "b", "c"]
    assert "skipped 1 bad row; the first is line 7" in log.notes[-1]


@pytest.mark.parametrize("first", ["a,b", "a,b,", "a,b,NA", "1,2", "x,c,unknown"])
def test_a_bad_first_row_is_not_a_title_or_header(read, first):
    with pytest.raises(InputError, match="line 1: "):
        read(f"{first}\na,b,2024-01-01\nb,c,2024-01-02\n")


def test_bad_rows_past_the_first_batch(read):
    with pytest.raises(InputError, match="line 70002: "):
        read("src,dst,time\n" + "a,b,1\n" * 70_000 + "a,,1\n")


def test_a_broken_json_line(read, edges):
    text = "\n".join([RECORDS[0], "", '{"src": oops', *RECORDS[1:]])
    with pytest.raises(InputError, match="line 3: this is not a JSON record"):
        read(text)
    assert edges(read(text, skip_bad_rows=True)) == EDGES


def test_commands_start_without_heavy_imports(save):
    script = f"""
import sys, numpy as np
from dtrt.schema import Schema
assert not {{"duckdb", "pyarrow"}} & set(sys.modules)
from dtrt.tables.output import write_scores
from dtrt.tables.readers.pairs import read_pairs
with read_pairs({str(save(PLAIN))!r}, Schema()) as chunks, write_scores(None) as writer:
    for chunk in chunks:
        writer.write(chunk, np.ones(3), np.zeros((3, 2), bool))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


SHARED = Path(__file__).parents[4] / "shared" / "data"


@pytest.mark.parametrize(
    ("name", "edge_count", "node_count"),
    [
        ("CollegeMsg.txt.gz", 59_835, 1_899),
        ("soc-sign-bitcoinotc.csv.gz", 35_592, 5_881),
        ("email-Eu-core-temporal.txt.gz", 332_334, 986),
        ("sx-mathoverflow.txt.gz", 506_550, 24_818),
        ("formats/out.radoslaw_email", 82_927, 167),
        ("formats/ia-contact.edges", 28_244, 274),
        ("formats/jodie-lastfm-head.csv", 39, 11 + 34),
        ("formats/ml_enron.csv.gz", 125_235, 184),
        ("formats/ml-latest-small-ratings.csv", 100_836, 610 + 9_724),
        ("formats/international_results.csv", 49_520, 337),
        ("formats/flights-20k.json", 20_000, 224),
        ("formats/reddit-body-head-excel.tsv", 999, 924),
    ],
)
def test_public_data(name, edge_count, node_count):
    if not (SHARED / name).exists():
        pytest.skip("the public data is absent")
    log = read_log(SHARED / name, ReadOptions())
    assert (len(log.times), len(log.nodes)) == (edge_count, node_count)
