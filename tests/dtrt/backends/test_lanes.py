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
from dtrt.backends.nvidia import lane, lanes
from dtrt.backends.nvidia.streams import Stream
from dtrt.cli import main
from dtrt.errors import UnavailableError
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from tests.support.commands import assert_one_line_error
from tests.support.fake_gpu import is_on_gpu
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


def test_a_call_allocates_nothing_and_each_part_copies_once_each_way(load, gpu, log):
    scorer = load(threads=1)
    gpu.calls.clear()
    scorer.score(*log[0][-700:].T, log[1][-700:])
    assert not [name for name in gpu.calls if "alloc" in name.lower() or "create" in name.lower()]
    assert (gpu.calls["cuMemcpyHtoDAsync"], gpu.calls["cuMemcpyDtoHAsync"]) == (2, 2)


def test_states_go_to_the_gpu_once_and_follow_the_history(load, gpu, own_model, log, monkeypatch):
    scorer, cpu, pairs, sent = load(threads=1), Scorer.load(own_model, "cpu"), MANY[:, :1000], []
    upload = Stream.upload
    monkeypatch.setattr(
        Stream, "upload", lambda self, to, host: sent.append(host.nbytes) or upload(self, to, host)
    )
    time = int(log[1][-1]) + 10**6
    scorer.score(*pairs, time)
    sent.clear()
    np.testing.assert_allclose(scorer.score(*pairs, time), cpu.score(*pairs, time), atol=1e-5)
    own_inputs = scorer.state.features.build_pairs(scorer.predictor.queries(*pairs, time))
    assert sent == [pytest.approx(sum(one.nbytes for one in own_inputs.values()) + 1000 * 8, abs=1000)]

    for change in (lambda one: one.observe([1, 2], [3, 4], time - 10**6), lambda one: one.forget(5)):
        change(scorer)
        scorer.save()
        cpu.refresh()
        np.testing.assert_allclose(scorer.score(*pairs, time), cpu.score(*pairs, time), atol=1e-5)


def test_a_table_that_has_outgrown_the_gpus_copy_sends_each_batch_its_rows(load, cpu, monkeypatch):
    monkeypatch.setattr(lane, "table_capacity", lambda *_: 50)
    np.testing.assert_allclose(load(threads=1).score(*MANY[:, :1000]), cpu.score(*MANY[:, :1000]), atol=1e-5)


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
    plain_runs = gpu.calls["run_with_iobinding"] + gpu.calls["execute_async_v3"]
    assert (gpu.calls["cuGraphLaunch"], bool(plain_runs)) == ((0, True) if fault else (12, False))


def test_each_bucket_and_the_largest_batch_are_checked_at_load(load, monkeypatch):
    checked, verify = [], lanes.verify

    def watching(exported, runner, pairs, first=0):
        checked.append((runner.batch_size, pairs))
        verify(exported, runner, pairs, first)

    monkeypatch.setattr(lanes, "verify", watching)
    runner = load(threads=2).predictor.backend.runner
    nodes, head = ((8, 64, 512, part.batch_size, part.batch_size) for part in (runner.nodes, runner.head))
    # The head's last check is of looking its rows up.
    assert checked == [
        *((size, count) for size in nodes for count in (size, 1)),
        *((size, count) for size in head for count in (size, 1, 1)),
    ]


def test_a_gpu_that_fails_only_on_large_batches_is_refused_at_load(load, gpu):
    gpu.driver.grid_limit = 1100
    with pytest.raises(BackendError, match="invalid configuration"):
        load()
    assert not gpu.driver.memory


def test_no_batch_has_more_ends_than_a_grid_has_blocks(model, monkeypatch):
    monkeypatch.setattr("dtrt.storage.graphs._GPU_BATCH_BYTES", 2**40)
    graphs = OnnxGraphs.open(Folder.open(model))
    assert 60_000 < 2 * graphs.gpu_batch <= 65_535
    assert [part.gpu_batch for part in graphs.parts()] == [graphs.gpu_batch] * 2


def test_threads_keep_several_streams_busy(load, gpu, cpu):
    np.testing.assert_allclose(load(threads=6).score(*MANY), cpu.score(*MANY), atol=1e-5)
    assert 1 < gpu.driver.most_busy <= 3 + 1  # What is left over from a batch takes a small lane.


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
    monkeypatch.setattr(choice, "_rate", lambda runner, *_: 1e9 if is_on_gpu(runner) else 1)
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
