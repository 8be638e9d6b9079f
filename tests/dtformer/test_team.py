"""Training in two real processes on loopback, and in mixed precision."""

import sys
from types import SimpleNamespace

import pytest
import torch
from torch import distributed

import dtformer
from dtformer.training.processes import Processes, join_processes
from dtrt import InputError
from dtrt.storage.folder import Folder
from tests.support.models import without_graphs
from tests.support.sealed import can_seal, run_sealed

pytestmark = pytest.mark.usefixtures("no_graphs")

# The last batch of an epoch has one edge, so one process goes without.
SETTINGS = {"epochs": 2, "epoch_edges": 1281, "test_edges": 150, "validation_edges": 201}


def mrr(training):
    return training["test"]["metrics"]["overall"]["DTFormer"]["mrr"]


@pytest.fixture(scope="module")
def alone(log_file, tmp_path_factory):
    with without_graphs():
        dtformer.train(log_file, path := tmp_path_factory.mktemp("alone"), device="cpu", **SETTINGS)
    return Folder.open(path).manifest.training


@pytest.mark.skipif(not can_seal(), reason="torchrun would ask the name server about loopback's name")
def test_two_processes_under_torchrun_learn_what_one_does(log_file, tmp_path, alone, monkeypatch):
    (config := tmp_path / "settings.toml").write_text(
        "".join(f"{key} = {value}\n" for key, value in SETTINGS.items())
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    launch += ["--local-addr", "127.0.0.1", "-m", "dtformer", "train", log_file]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    done = run_sealed(
        *launch, "--model", tmp_path / "model", "--config", config, "--device", "cpu", "--no-progress"
    )
    assert done["status"] == 0, done["stderr"]
    assert done["stderr"].count("in 2 processes") == done["stderr"].count("Saved epoch") == 1
    assert done["stdout"].count("DTFormer") == 1
    together = Folder.open(tmp_path / "model").manifest.training
    assert together["epochs"] == [pytest.approx(epoch, rel=2e-3) for epoch in alone["epochs"]]
    assert mrr(together) == pytest.approx(mrr(alone), abs=0.01)


@pytest.fixture
def as_rank(monkeypatch):
    """Joins as one of two processes on a host with two GPUs. Nothing of CUDA or NCCL runs."""
    store, destroyed = distributed.HashStore(), []
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: SimpleNamespace(uuid=gpu.index))
    for name in ("init_process_group", "barrier", "get_rank", "get_world_size"):
        monkeypatch.setattr(distributed, name, lambda *_, **__: 0)
    monkeypatch.setattr(distributed, "destroy_process_group", lambda: destroyed.append(True))

    def join(rank, device):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        monkeypatch.setattr(distributed, "rendezvous", lambda _: iter([(store, rank, 2)]))
        return join_processes(torch.device(device))

    join.destroyed = destroyed
    return join


def test_each_process_takes_its_own_gpu_and_sharing_one_is_refused_at_once(as_rank):
    with as_rank(0, "cuda") as first, as_rank(1, "cuda") as second:
        assert (first.device.index, second.device.index) == (0, 1)
    assert len(as_rank.destroyed) == 2
    with pytest.raises(InputError, match="Processes 1 and 0 were both given cuda:1"), as_rank(0, "cuda:1"):
        pass


@pytest.mark.parametrize(("device", "destroyed"), [("cuda", []), ("cpu", [True])])
def test_a_process_that_fails_does_not_wait_for_the_others(as_rank, device, destroyed):
    with pytest.raises(MemoryError), as_rank(0, device):
        raise MemoryError
    assert as_rank.destroyed == destroyed


@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_shares_cover_each_row_once(count):
    shares = [Processes(torch.device("cpu"), rank, 3).share(count) for rank in range(3)]
    assert [row for rows, weight in shares if weight for row in range(count)[rows]] == list(range(count))
    assert all(range(count)[rows] for rows, _ in shares)
    assert sum(weight for _, weight in shares) == pytest.approx(1)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_mixed_precision_takes_other_steps_to_the_same_quality(log_file, tmp_path, alone, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    report = dtformer.train(log_file, tmp_path, device=device, mixed_precision=True, **SETTINGS)
    assert report.epochs != alone["epochs"]
    assert report.epochs == [pytest.approx(epoch, rel=0.03) for epoch in alone["epochs"]]
