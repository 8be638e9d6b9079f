"""What both NVIDIA backends share, against the test double: lanes, buckets, checks at load, and the choice of GPU."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import dtformer
from dtrt import BackendError, InputError, Scorer
from dtrt.backends import NVIDIA, choice
from dtrt.backends.nvidia import lanes
from dtrt.backends.nvidia.lanes import Lanes
from dtrt.cli import main
from dtrt.errors import UnavailableError
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from tests.support.commands import assert_one_line_error
from tests.support.models import QUICK

MANY = np.random.default_rng(0).integers(200, size=(2, 12_000))


@pytest.fixture(params=NVIDIA)
def backend(request, gpu):
    return request.param


@pytest.fixture
def load(own_model, backend):
    return lambda **options: Scorer.load(own_model, backend, **options)


@pytest.fixture(scope="module")
def cpu(model):
    return Scorer.load(model, "cpu")


def network_runs(gpu):
    return gpu.calls["run_with_iobinding"] + gpu.calls["execute_async_v3"] // 4


def test_a_call_allocates_nothing_and_copies_once_each_way(load, gpu, log):
    scorer = load(threads=1)
    gpu.calls.clear()
    scorer.score(*log[0][-700:].T, log[1][-700:])
    assert not [name for name in gpu.calls if "alloc" in name.lower() or "create" in name.lower()]
    assert (gpu.calls["cuMemcpyHtoDAsync"], network_runs(gpu), gpu.calls["cuMemcpyDtoHAsync"]) == (1, 1, 1)


def test_closing_gives_everything_back(load, gpu):
    scorer = load(device=1)
    assert gpu.driver.memory
    gc.disable()  # It must not wait for a collection.
    try:
        scorer.close()
    finally:
        gc.enable()
    assert not any((gpu.driver.memory, gpu.driver.pinned, gpu.driver.graphs, gpu.driver.queues))


@pytest.mark.parametrize("fault", [None, "refuse_to_capture", "replay_nothing"])
def test_small_batches_are_replayed_if_that_works(load, gpu, cpu, log, fault):
    if fault:
        setattr(gpu.driver, fault, True)
    scorer = load()
    assert list(scorer.passed_over) == ["graph replay"] * bool(fault)
    gpu.calls.clear()
    for rows in (slice(2999, 3000), slice(0, 9), slice(500, 560), slice(2000, 2400)):
        query = *log[0][rows].T, log[1][rows]
        np.testing.assert_allclose(scorer.score(*query), cpu.score(*query), atol=1e-5)
        np.testing.assert_allclose(scorer.embed(*query), cpu.embed(*query), atol=1e-5)
    assert (gpu.calls["cuGraphLaunch"], network_runs(gpu)) == ((0, 8) if fault else (8, 0))


def test_each_bucket_and_the_largest_batch_are_checked_at_load(load, monkeypatch):
    checked, verify = [], lanes.verify

    def watching(exported, runner, pairs, first=0):
        checked.append((runner.batch_pairs, pairs))
        verify(exported, runner, pairs, first)

    monkeypatch.setattr(lanes, "verify", watching)
    largest = load(threads=2).predictor.backend.runner.batch_pairs
    assert checked == [(size, pairs) for size in (8, 64, 512, largest, largest) for pairs in (size, 1)]


def test_a_gpu_that_fails_only_on_large_batches_is_refused_at_load(load, gpu):
    gpu.driver.grid_limit = 1100
    with pytest.raises(BackendError, match="invalid configuration"):
        load()
    assert not gpu.driver.memory


def test_no_batch_has_more_ends_than_a_grid_has_blocks(model, monkeypatch):
    monkeypatch.setattr("dtrt.storage.graphs._GPU_BATCH_BYTES", 2**40)
    graphs = OnnxGraphs.open(Folder.open(model))
    assert 60_000 < max(shape[0] for shape in graphs.input_shapes(graphs.gpu_pairs).values()) <= 65_535


def test_threads_keep_several_streams_busy(load, gpu, cpu):
    np.testing.assert_allclose(load(threads=6).score(*MANY), cpu.score(*MANY), atol=1e-5)
    assert 1 < gpu.driver.most_busy <= 3


def test_a_failure_is_an_error_and_the_next_batch_runs(load, gpu, cpu):
    scorer = load(threads=1)
    gpu.driver.grid_limit = 10
    with pytest.raises(BackendError, match="invalid configuration"):
        scorer.score(*MANY)
    gpu.driver.grid_limit = 65_535
    np.testing.assert_allclose(scorer.score(*MANY[:, :900]), cpu.score(*MANY[:, :900]), atol=1e-5)


@pytest.mark.parametrize(
    ("selected", "device", "used"), [(1, None, 1), (1, 0, 0), (0, "cuda:1", 1), (0, "1", 1)]
)
def test_every_thread_uses_the_chosen_gpu_and_the_caller_keeps_its_own(load, gpu, selected, device, used):
    gpu.driver.select(selected)
    scorer = load(threads=4, device=device)
    scorer.score(*MANY[:, :4000])
    scorer.score(1, 2)
    assert (scorer.device, gpu.driver.used, gpu.driver.contexts.stack) == (used, {used}, [selected])
    assert set(gpu.trt.built_on) <= {str(used)}


@pytest.mark.usefixtures("traced_once")
def test_a_retrained_model_stays_on_its_gpu_and_a_pickled_one_chooses_anew(
    gpu, own_model, log_file, monkeypatch
):
    gpu.driver.select(1)
    monkeypatch.setattr(choice, "_rate", lambda runner, *_: 1e9 if isinstance(runner, Lanes) else 1)
    scorer, automatic = Scorer.load(own_model, "cuda"), Scorer.load(own_model)
    assert automatic.device == 1
    dtformer.train(log_file, own_model, **QUICK | {"epoch_edges": 64, "overwrite": True})
    with ThreadPoolExecutor(1) as elsewhere:
        assert elsewhere.submit(scorer.refresh).result()
        assert scorer.device == 1
        assert elsewhere.submit(pickle.loads, pickle.dumps(scorer)).result().device == 0

    gpu.driver.cards = []  # As it seems to the child of a fork.
    assert automatic.refresh()
    assert automatic.backend == "cpu"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "2"], "no GPU 2. This process sees 2"),
        (["--device", "2", "--backend", "cuda"], "no GPU 2"),
        (["--device", "-1"], "Give its number"),
        (["--device", "cpu"], "Use --backend cpu"),
        (["--device", "0", "--backend", "cpu"], "Leave out --device"),
    ],
)
def test_a_device_that_cannot_be_used_is_an_error(own_model, gpu, options, message):
    result = CliRunner().invoke(main, ["explain", "1", "2", "--model", str(own_model), *options])
    assert_one_line_error(result, message)


def test_auto_does_not_take_the_cpu_for_a_named_gpu_that_is_absent(own_model, gpu):
    gpu.driver.cards = []
    with pytest.raises(UnavailableError, match="Device 0 cannot be used: the NVIDIA driver finds no"):
        Scorer.load(own_model, device=0)
    with pytest.raises(UnavailableError, match="Device cuda cannot be used"):
        Scorer.load(own_model, device="cuda")
    with pytest.raises(InputError):
        Scorer.load(own_model, device=True)


@pytest.mark.parametrize("command", [["score", "-"], ["recommend", "1"], ["explain", "1", "2"]])
def test_the_commands_take_a_device(own_model, gpu, command):
    options = ["--model", str(own_model), "--backend", "cuda", "--device", "cuda:1"]
    result = CliRunner().invoke(main, [*command, *options], input="src,dst\n1,2\n")
    assert (result.exit_code, gpu.driver.used) == (0, {1})
