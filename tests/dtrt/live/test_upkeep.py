"""Backups, dumps, rights and locks, on a folder that is in use."""

import io
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dtformer
from dtrt import FolderError, Scorer
from dtrt.caller import CALLER, Caller
from dtrt.storage import writing
from dtrt.storage.backup import back_up
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from tests.support.commands import assert_one_line_error, dtrt
from tests.support.live import joined, later_edges, start
from tests.support.models import BRIEF, fingerprint

BUSY = """
import itertools, sys
from dtrt import Scorer
scorer = Scorer.load(sys.argv[1], "cpu")
for number in itertools.count():
    scorer.observe(f"n{number}", list(range(10)), 1777600000, save=True)
    if not number:
        print(flush=True)
"""


def test_every_backup_of_a_busy_folder_opens_whole(own_model, tmp_path):
    with start(BUSY, own_model) as writer:
        try:
            writer.stdout.readline()
            copies = [back_up(own_model, tmp_path / f"copy-{number}").path for number in range(80)]
        finally:
            writer.kill()
    sizes = [describe(Folder.open(copy))["edges"] for copy in copies]
    assert sizes == sorted(sizes)
    assert len(set(sizes)) > 20
    assert not any(size % 10 for size in sizes)


def test_a_backup_can_roll_back_and_remembers_what_was_forgotten(own_model, log_file, tmp_path, traced_once):
    old = Folder.open(own_model).name
    dtformer.train(log_file, own_model, **BRIEF)
    dtrt("forget", 5, "--model", own_model)
    dtrt("backup", copy := tmp_path / "copy", "--model", own_model)
    assert fingerprint(copy).items() == fingerprint(own_model).items() - {
        (".lock", fingerprint(own_model)[".lock"])
    }
    assert old in dtrt("rollback", "--model", copy).stdout
    assert "Edges added: 0." in dtrt("observe", log_file, "--model", copy).stdout


def test_a_backup_replaces_nothing_and_copies_no_damage(own_model, tmp_path):
    assert_one_line_error(dtrt("backup", tmp_path, "--model", own_model), "not an empty folder")
    (file := next(own_model.glob("history_times*"))).write_bytes(b"")
    assert_one_line_error(dtrt("backup", tmp_path / "copy", "--model", own_model), f"{file} is damaged")
    assert not list((tmp_path / "copy").iterdir())


def test_a_dump_is_the_history_in_order(own_model, log):
    scorer, more = Scorer.load(own_model, "cpu"), later_edges(log, 500)
    scorer.observe(*more, save=True)
    dumped = pd.read_csv(io.StringIO(dtrt("dump", "--model", own_model).stdout))
    assert dumped.time.is_monotonic_increasing
    assert sorted(dumped.to_numpy().tolist()) == sorted(np.transpose(joined(log, more)).tolist())


@pytest.mark.parametrize(
    "times",
    [
        [f"2024-01-{day:02} 09:30:00" for day in range(1, 21)],
        [f"2024-01-{day:02} 09:30:00.{day}5" for day in range(1, 21)],
        [f"17000000{step:02}.25" for step in range(20)],
        [f"17000000{step:02}123" for step in range(20)],
        [str(step) for step in range(20)],
    ],
    ids=lambda times: times[0],
)
def test_a_dump_spells_times_as_the_log_did(times, tmp_path, no_graphs):
    text = "user,item,when\n" + "".join(f"u{row % 3},i{row % 4},{time}\n" for row, time in enumerate(times))
    (tmp_path / "log.csv").write_text(text)
    dtformer.train(tmp_path / "log.csv", tmp_path / "model", **BRIEF)
    assert dtrt("dump", "--model", tmp_path / "model").stdout == text


@pytest.mark.skipif(os.name == "nt", reason="modes and owners")
def test_every_write_keeps_the_files_rights(own_model, tmp_path, traced_once):
    owner = 12345 if os.getuid() == 0 else os.getuid()
    for file in own_model.iterdir():
        file.chmod(0o600)
        os.chown(file, owner, -1)
    scorer = Scorer.load(own_model, "cpu")
    for write in (
        lambda: scorer.observe("new", 1, 1777600000, save=True),
        lambda: scorer.forget(5),
        lambda: dtformer.retrain(own_model, epoch_edges=64, device="cpu"),
        scorer.rollback,
        lambda: back_up(own_model, tmp_path / "copy"),
    ):
        write()
        rights = {
            (stat.S_IMODE(file.stat().st_mode), file.stat().st_uid) for file in tmp_path.glob("*/[!.]*")
        }
        assert rights == {(0o600, owner)}


def test_a_writer_says_that_it_waits_and_then_gives_up(own_model, caplog, monkeypatch):
    monkeypatch.setattr(writing, "_QUIET_SECONDS", 0.05)
    scorer = Scorer.load(own_model, "cpu")
    token = CALLER.set(Caller(lock_seconds=0.2))
    try:
        with (
            writing.writing(own_model),
            pytest.raises(FolderError, match=r"has held .*\.lock for 0\.2 seconds"),
        ):
            scorer.observe(1, 2, 1777600000, save=True)
    finally:
        CALLER.reset(token)
    assert "Waiting up to 0.2 seconds" in caplog.text
    assert scorer.observe(1, 2, 1777600000, save=True).added == 1
    assert len(scorer.state.history) == 3001


def test_a_scorer_outlives_files_that_are_overwritten_in_place(own_model):
    script = """
import pathlib, sys
from dtrt import Scorer
scorer = Scorer.load(sys.argv[1], "cpu")
before = scorer.score(range(200), 1)
for file in pathlib.Path(sys.argv[1]).iterdir():
    file.write_bytes(b"")
assert (scorer.score(range(200), 1) == before).all()
"""
    assert subprocess.run([sys.executable, "-c", script, own_model]).returncode == 0


@pytest.mark.skipif(os.name == "nt", reason="signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_copy_of_the_input_and_no_part_of_the_output(model, tmp_path, name):
    command = [sys.executable, "-m", "dtrt", "score", "-", "--model", model, "--out", tmp_path / "scores.csv"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as scoring:
        scoring.stdin.write(b"src,dst\n" + b"1,2\n" * 2**19)  # This returns once most of it has been read.
        scoring.stdin.flush()
        assert list(tmp_path.glob("dtrt-*"))
        scoring.send_signal(number := getattr(signal, name))
        assert scoring.wait(30) == 128 + number
    assert not [*tmp_path.glob("*dtrt-*"), *tmp_path.glob("scores*")]
