import signal

import pytest
import torch

import dtformer
from dtformer.training import loop
from dtformer.training.step import Trainer
from dtrt import FolderError
from tests.support.live import start
from tests.support.models import QUICK, timeless, without_graphs

pytestmark = pytest.mark.usefixtures("no_graphs")

RUN = QUICK | {"epochs": 3, "epoch_edges": 320, "dropout": 0.1}  # Five steps an epoch.


@pytest.fixture(scope="module")
def unbroken(log_file, tmp_path_factory):
    with without_graphs():
        dtformer.train(log_file, path := tmp_path_factory.mktemp("unbroken"), **RUN)
    return timeless(path)


@pytest.fixture
def steps(monkeypatch):
    """The steps that are taken, with a checkpoint after each, and an interruption at those in `steps.stops`."""

    class Steps(list):
        stops = ()

    taken, step = Steps(), Trainer.step

    def interruptible(self, number, *arguments):
        if number in taken.stops:
            raise KeyboardInterrupt
        taken.append(number)
        return step(self, number, *arguments)

    monkeypatch.setattr(Trainer, "step", interruptible)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    return taken


def interrupt(steps, stop, *arguments, **options):
    steps.stops = (stop,)
    with pytest.raises(KeyboardInterrupt):
        dtformer.train(*arguments, **RUN | options)
    steps.stops = ()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_interruptions_within_and_between_epochs_change_nothing(log_file, tmp_path, steps, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    for stop in (0, 2, 5, 13):
        interrupt(steps, stop, log_file, tmp_path / "broken", resume=True, device=device)
    dtformer.train(log_file, tmp_path / "broken", resume=True, **RUN | {"device": device})
    assert steps == list(range(15))
    dtformer.train(log_file, tmp_path / "whole", **RUN | {"device": device})
    assert timeless(tmp_path / "broken") == timeless(tmp_path / "whole")
    assert not list(tmp_path.glob("*/checkpoint*"))


def test_a_killed_process_resumes_to_the_same_model(log_file, tmp_path, unbroken, steps):
    script = f"""
import os, signal, sys, torch, dtformer
from dtformer.training.step import Trainer
torch.set_num_threads(1)
step = Trainer.step
Trainer.step = lambda self, n, *rest: os.kill(os.getpid(), signal.SIGKILL) if n == 12 else step(self, n, *rest)
dtformer.train(*sys.argv[1:], **{RUN})
"""
    with start(script, log_file, tmp_path) as killed:
        assert killed.wait() == -signal.SIGKILL
    dtformer.train(log_file, tmp_path, resume=True, **RUN)
    assert steps == list(range(10, 15))
    assert timeless(tmp_path) == unbroken


def test_forgetting_to_resume_or_another_run_spoils_no_checkpoint(log_file, tmp_path, unbroken, steps):
    interrupt(steps, 11, log_file, tmp_path)
    interrupt(steps, 3, log_file, tmp_path)
    interrupt(steps, 3, log_file, tmp_path, seed=1)
    steps.clear()
    dtformer.train(log_file, tmp_path, resume=True, **RUN)
    assert (steps[0], timeless(tmp_path)) == (11, unbroken)


def test_other_settings_other_edges_and_damage_are_named(log_file, tmp_path, steps):
    interrupt(steps, 2, log_file, model := tmp_path / "model")
    with pytest.raises(FolderError, match="differs from this one in: seed, epochs"):
        dtformer.train(log_file, model, resume=True, **RUN | {"epochs": 4, "seed": 1})
    (longer := tmp_path / "longer.csv").write_text(log_file.read_text() + "1,2,1770000000\n")
    with pytest.raises(FolderError, match="differs from this one in: edges"):
        dtformer.train(longer, model, resume=True, **RUN)
    (file,) = model.glob("checkpoint*")
    file.write_bytes(file.read_bytes()[:-99])
    with pytest.raises(FolderError, match=f"{file.name} is damaged"):
        dtformer.train(log_file, model, resume=True, **RUN)


def test_a_run_that_finishes_leaves_another_runs_checkpoint(log_file, tmp_path, unbroken, steps):
    interrupt(steps, 11, log_file, tmp_path)
    dtformer.train(log_file, tmp_path, **RUN | {"seed": 1})
    steps.clear()
    dtformer.train(log_file, tmp_path, resume=True, overwrite=True, **RUN)
    assert steps[0] == 11
    assert unbroken.files.items() <= timeless(tmp_path).files.items()
