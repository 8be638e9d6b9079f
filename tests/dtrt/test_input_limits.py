"""No input takes more than its share of memory or disk, or acts on a terminal."""

import gzip
import os
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

import dtformer
from dtrt import InputError, Scorer
from dtrt.tables.formats import packing
from dtrt.tables.readers.log import read_log
from tests.support.commands import assert_one_line_error, dtrt

LONG = "x" * 4097
ACTIVE = "\x1b]0;title\x07\x9b2J\u202eend"


def test_an_id_has_a_longest_length_at_every_door(own_model):
    scorer, message = Scorer.load(own_model, "cpu"), "longer than the limit of 4,096 characters"
    for call in (scorer.score, scorer.observe):
        with pytest.raises(InputError, match=rf"dst\[1\] is {message}"):
            call(1, ["2", LONG], "2026-05-01")
    for command in ("score", "observe"):
        rows = f"src,dst,time\n1,2,2026-05-01\n1,{LONG},2026-05-01\n"
        assert_one_line_error(dtrt(command, "-", "--model", own_model, input=rows), message)
    with pytest.raises(InputError, match=message):
        read_log(pd.DataFrame({"src": [LONG], "dst": [1], "time": [1]}))
    assert scorer.observe("é" * 4096, 1, "2026-05-01").added == 1
    assert scorer.forget(LONG) == 0


@pytest.mark.parametrize("kind", ["gzip", "rows", "text"])
def test_a_small_file_cannot_unpack_without_end(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(packing, "_ALWAYS_ALLOWED", 2**22)
    file = tmp_path / "log"
    if kind == "gzip":
        file.write_bytes(gzip.compress(b"src,dst,time\n" + b"1,2,3\n" * 2**22))
    else:
        src, rows = ("1", 10**7) if kind == "rows" else ("repeat('x', 4000)", 10**4)
        duckdb.sql(f"SELECT {src} src, 2 dst, 3 AS time FROM range({rows})").to_parquet(str(file))
    with pytest.raises(InputError, match="unpacks to over 4 MiB and over 100 times its size"):
        read_log(file)


def test_an_ordinary_packed_file_may_be_of_any_size(tmp_path, monkeypatch, log_file):
    monkeypatch.setattr(packing, "_ALWAYS_ALLOWED", 0)
    (tmp_path / "log.gz").write_bytes(gzip.compress(log_file.read_bytes()))
    pd.read_csv(log_file, dtype={"src": str}).to_parquet(tmp_path / "log.parquet")
    assert [len(read_log(file).times) for file in tmp_path.iterdir()] == [3000, 3000]


@pytest.mark.parametrize(
    "setting",
    [{"negatives": 10**9}, {"batch_edges": 10**8}, {"validation_edges": 10**8}, {"head_widths": [8] * 999}],
    ids=str,
)
def test_settings_that_would_exhaust_the_memory_are_refused_first(own_model, setting):
    with pytest.raises(InputError, match=f"Setting {next(iter(setting))} .* at most"):
        dtformer.train("unread.csv", own_model, **setting)
    with pytest.raises(InputError, match="at most"):
        dtformer.retrain(own_model, **setting)


def test_evaluation_has_a_most_negatives(model):
    with pytest.raises(InputError, match="at most 100,000"):
        dtformer.evaluate(model, negatives=10**9)


@pytest.mark.skipif(os.name == "nt", reason="opens a pseudo-terminal")
@pytest.mark.parametrize(
    "command",
    [["recommend", "1", "--candidates", ACTIVE], ["dump", "--out-format", "jsonl"], ["explain", "1", ACTIVE]],
    ids=lambda command: command[0],
)
def test_ids_reach_a_terminal_escaped_and_a_pipe_as_they_are(own_model, command):
    scorer = Scorer.load(own_model, "cpu")
    scorer.observe(1, ACTIVE, "2026-05-01")
    scorer.forget(before="2026-04-30 12:00")
    screen, terminal = os.openpty()
    subprocess.run(
        [sys.executable, "-m", "dtrt", *command, "--model", own_model], stdout=terminal, check=True
    )
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert "0;title" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert ACTIVE.encode() in dtrt("dump", "--model", own_model).stdout_bytes


def test_nor_does_a_message_carry_them(tmp_path):
    assert not set(dtrt("info", "--model", tmp_path / ACTIVE, color=True).stderr) & set("\x1b\x07\x9b\u202e")
