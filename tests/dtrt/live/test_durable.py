"""Real processes are killed, run out of room, and write at once."""

import os
import signal
import time

import numpy as np
import pytest

from dtrt import FolderError, Scorer
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from tests.support.live import later_edges, start
from tests.support.models import fingerprint

WRITER = """
import sys
from dtrt import Scorer
scorer, name = Scorer.load(sys.argv[1], "cpu"), sys.argv[2]
for batch in range(int(sys.argv[3])):
    scorer.observe(f"{name}-{batch}", list(range(50)), 1777600000 + batch)
    scorer.save()
    print(f"{name}-{batch}", flush=True)
"""
DYING = """
import os, signal, sys
from dtrt.cli import main
steps = iter(range(999))
def dying(call):
    return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == int(sys.argv[1]) else call(*a, **k)
os.fsync, os.unlink = dying(os.fsync), dying(os.unlink)
main(sys.argv[2:])
"""


def batches(model):
    """The writers' batches that the folder holds, each of which must be whole."""
    state = Scorer.load(model, "cpu").state
    names = [text for text in state.nodes.ids if "-" in text]
    edges = state.history.totals_at(state.nodes.indices(names, 0), np.array(len(state.history)))
    assert (edges == 50).all()
    assert len(state.history) == 3000 + 50 * len(names)
    return set(names)


def test_a_writer_that_is_killed_at_any_moment_loses_nothing_that_it_acknowledged(own_model):
    acknowledged = set()
    for turn, delay in enumerate(np.random.default_rng(0).random(6) * 0.1):
        with start(WRITER, own_model, f"w{turn}", 10**6) as writer:
            acknowledged.add(writer.stdout.readline().strip())
            time.sleep(delay)
            writer.kill()
            acknowledged |= set(writer.stdout.read().split())
        assert writer.returncode == -signal.SIGKILL
        held = batches(own_model)
        assert acknowledged <= held
        assert len(held - acknowledged) <= turn + 1


def test_the_command_killed_at_each_step_adds_its_file_exactly_once_when_repeated(own_model, tmp_path):
    Scorer.load(own_model, "cpu").observe("a-0", list(range(50)), 1777600000, save=True)
    for step in range(99):
        (file := tmp_path / "new.csv").write_text(
            "".join(f"b-{step},{dst},1777600000\n" for dst in range(50))
        )
        arguments = "observe", file, "--model", own_model
        with start(DYING, step, *arguments) as killed:
            killed.wait()
        assert len(batches(own_model)) in (step + 1, step + 2)
        with start(DYING, -1, *arguments) as repeated:
            assert repeated.wait() == 0
        assert len(batches(own_model)) == step + 2
        if killed.returncode == 0:
            break
    assert 5 < step < 98


@pytest.mark.parametrize("step", [0, 2, 4, 6])
def test_a_killed_forget_leaves_the_node_or_none_of_it_and_a_repeat_finishes(own_model, step):
    Scorer.load(own_model, "cpu").observe("a-0", list(range(50)), 1777600000, save=True)
    with start(DYING, step, "forget", "a-0", "--model", own_model) as killed:
        assert killed.wait() == -signal.SIGKILL
    assert batches(own_model) <= {"a-0"}
    Scorer.load(own_model, "cpu").forget("a-0")
    assert not any(b"a-0" in file.read_bytes() for file in own_model.glob("*observed*"))
    assert not list(own_model.glob("*.part"))


def test_writers_at_once_lose_nothing_while_readers_load_and_refresh(own_model):
    reader, seen = Scorer.load(own_model, "cpu"), []
    writers = [start(WRITER, own_model, name, 40) for name in "ab"]
    while any(writer.poll() is None for writer in writers):
        reader.refresh()
        seen += [len(reader.state.history), 3000 + 50 * len(batches(own_model))]
    assert [(len(writer.communicate()[0].split()), writer.returncode) for writer in writers] == [(40, 0)] * 2
    assert len(batches(own_model)) == 80
    assert seen == sorted(seen)
    assert len(set(seen)) > 2
    reader.refresh()
    names = sorted(batches(own_model))
    np.testing.assert_array_equal(reader.score(names, 7), Scorer.load(own_model, "cpu").score(names, 7))


def test_a_write_that_the_system_cuts_short_changes_nothing_and_can_be_repeated(own_model, log):
    resource = pytest.importorskip("resource")
    scorer, before = Scorer.load(own_model, "cpu"), fingerprint(own_model)
    scorer.observe(*later_edges(log, 2000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(FolderError, match="Could not write"):
            scorer.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fingerprint(own_model) == before
    scorer.save()
    assert describe(Folder.open(own_model))["edges"] == 5000


@pytest.mark.parametrize("step", range(4))
def test_a_full_disk_at_any_step_never_makes_a_repeated_save_count_twice(own_model, monkeypatch, step):
    scorer, steps, fsync = Scorer.load(own_model, "cpu"), iter(range(99)), os.fsync

    def failing(descriptor):
        if next(steps) == step:
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    scorer.observe("a-0", list(range(50)), 1777600000)
    with pytest.raises(FolderError, match="No space left"):
        scorer.save()
    scorer.observe("a-1", list(range(50)), 1777600000)
    scorer.save()
    assert batches(own_model) == {"a-0", "a-1"}


def test_two_scorers_that_each_add_nodes_agree_once_both_have_saved(own_model):
    one, other = (Scorer.load(own_model, "cpu") for _ in range(2))
    one.observe(["x", "y"], ["y", 1], 1777600000, key="retried")
    other.observe(["z", "y"], [2, "z"], 1777600000)
    other.observe(["x", "y"], ["y", 1], 1777600000, key="retried")
    one.save()
    other.save()
    assert (one.refresh(), one.refresh()) == (True, False)
    assert len(one.state.history) == len(other.state.history) == 3004
    np.testing.assert_array_equal(one.score(list("xyz"), list("yzx")), other.score(list("xyz"), list("yzx")))


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-9] + b"7" + data[-8:], None])
def test_a_damaged_layer_is_refused_by_name(own_model, damage):
    Scorer.load(own_model, "cpu").observe(1, 2, 1777600000, save=True)
    (file,) = own_model.glob("observed_*")
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(FolderError, match=file.name):
        Scorer.load(own_model)
