"""What other systems need for a write to last, checked by imitating them."""

import errno
import os
import stat
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dtrt import Scorer
from dtrt.cli import main
from dtrt.storage.folder import Folder
from tests.support.commands import assert_one_line_error

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitations need Linux")


@pytest.fixture
def score_to(model, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("src,dst\n1,2\n")
    arguments = ["score", str(pairs), "--model", str(model), "--backend", "cpu", "--out"]
    return lambda out: CliRunner().invoke(main, [*arguments, str(out)])


@pytest.mark.parametrize("name", ["scores.csv", "scores.csv.gz", "scores.parquet"])
def test_a_result_is_whole_on_disk_before_it_gets_its_name(score_to, tmp_path, monkeypatch, name):
    out, synced = tmp_path / name, []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append(("folder" if stat.S_ISDIR(status.st_mode) else status.st_size, out.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    assert score_to(out).exit_code == 0
    assert synced == [(out.stat().st_size, False), ("folder", True)]


@pytest.mark.parametrize("number", [errno.EIO, errno.EINVAL])
def test_a_failed_sync_keeps_the_old_result_unless_the_file_system_has_none(
    score_to, tmp_path, monkeypatch, number
):
    def fsync(_):
        raise OSError(number, os.strerror(number))

    (out := tmp_path / "scores.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", fsync)
    result = score_to(out)
    if number == errno.EIO:
        assert_one_line_error(result, "cannot be written")
    assert (out.read_text() == "old") == (number == errno.EIO)


def test_macos_is_told_to_empty_the_drives_cache_at_every_sync(own_model, monkeypatch):
    import fcntl

    scorer, plain, full = Scorer.load(own_model, "cpu"), [], []
    scorer.observe(1, 2, 1777600000, save=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "fsync", plain.append)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *call: full.append(call))
    scorer.observe(1, 3, 1777600000, save=True)
    assert len(plain) >= 4
    assert full == [(descriptor, 51) for descriptor in plain]


def test_forgetting_works_where_a_mapped_file_can_be_neither_replaced_nor_deleted(own_model, monkeypatch):
    def unless_mapped(call):
        def guarded(*paths, **options):
            if str(paths[-1]) in Path("/proc/self/maps").read_text():
                raise PermissionError(errno.EACCES, "Access is denied")
            return call(*paths, **options)

        return guarded

    Scorer.load(own_model, "cpu").observe(1, 2, 1777600000, save=True)  # Imports what writing needs.
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "replace", unless_mapped(Path.replace))
    monkeypatch.setattr(Path, "unlink", unless_mapped(Path.unlink))
    assert Scorer.load(own_model, "cpu").forget([1]) > 0
    listed = Folder.open(own_model).manifest.files.values()
    assert {file.name for file in own_model.glob("*.npy")} <= set(listed)
