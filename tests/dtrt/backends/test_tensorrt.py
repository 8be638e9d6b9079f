"""TensorRT's engines and their store, against the test double."""

import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from dtrt import BackendError, Scorer
from dtrt.backends.tensorrt import engines
from dtrt.cli import main
from dtrt.errors import UnavailableError
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from tests.support.commands import assert_one_line_error
from tests.support.fake_gpu.driver import H100, L4, T4
from tests.support.fake_gpu.tensorrt import WORKSPACE_PER_ROW


def test_the_double_refuses_what_the_real_bindings_would(gpu):
    trt, cuda = sys.modules["tensorrt"], sys.modules["cuda.bindings.driver"]
    with pytest.raises(AssertionError, match="does not fit"):
        cuda.cuMemAlloc(256, 0)
    with pytest.raises(AssertionError, match="does not fit"):
        trt.Runtime(trt.Logger()).deserialize_cuda_engine(plan=b"")
    with pytest.raises(AttributeError):
        trt.Runtime(trt.Logger()).load_engine  # noqa: B018


CHANGES = {
    "nothing": lambda gpu, files: None,
    "missing": lambda gpu, files: files[0].unlink(),
    "truncated": lambda gpu, files: files[0].write_bytes(files[0].read_bytes()[:-9]),
    "of another graph": lambda gpu, files: files[0].write_bytes(files[1].read_bytes()),
    "of another capability": lambda gpu, files: setattr(gpu.driver, "cards", [H100]),
    "of another card of the same capability": lambda gpu, files: setattr(gpu.driver, "cards", [L4]),
    "of another version": lambda gpu, files: setattr(gpu.trt, "__version__", "12.0.0"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_engine_is_rebuilt_once_if_it_does_not_fit(own_model, gpu, change):
    expected = Scorer.load(own_model, "tensorrt").score(1, 2)
    CHANGES[change](gpu, sorted(own_model.glob("*.engine")))
    for _ in range(2):
        assert Scorer.load(own_model, "tensorrt").score(1, 2) == expected
    assert gpu.trt.builds == (1 if change == "nothing" else 2)


def test_unlike_gpus_that_share_a_folder_keep_each_others_engines(own_model, gpu):
    for device in (0, 1, 0, 1):
        Scorer.load(own_model, "tensorrt", device=device)
    assert gpu.trt.built_on == ["0", "1"]
    assert len(list(own_model.glob("*.engine"))) == 10


def test_the_builder_sees_only_the_chosen_one_of_the_visible_gpus(own_model, gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1, 0")
    result = CliRunner().invoke(main, ["build", "--model", str(own_model), "--device", "1"])
    assert result.stdout.count("L4-sm89-58") == 5
    assert gpu.trt.built_on == ["0"]


def test_only_rtx_builds_without_a_gpu(own_model, gpu):
    gpu.driver.cards, build = [], ["build", "--model", str(own_model)]
    assert_one_line_error(CliRunner().invoke(main, build), "Run `dtrt build` on the serving host")
    gpu.use_rtx()
    assert CliRunner().invoke(main, build).stdout.count("portable") == 5


@pytest.mark.parametrize("error", [1e-2, np.nan])
def test_an_engine_that_misses_the_reference_is_never_used_and_is_rebuilt_only_on_request(
    own_model, gpu, error
):
    gpu.driver.error = error
    for _ in range(3):
        scorer = Scorer.load(own_model)
        assert "differ from PyTorch" in scorer.passed_over["tensorrt"]
    assert (scorer.backend, gpu.trt.builds) == ("cpu", 1)
    with pytest.raises(BackendError, match="differ from PyTorch"):
        Scorer.load(own_model, "tensorrt")
    assert gpu.trt.builds == 2


def test_every_load_shares_one_logger_that_outlives_it(own_model, gpu):
    Scorer.load(own_model, "tensorrt").close()
    first = weakref.ref(gpu.trt.logger)
    Scorer.load(own_model, "tensorrt")
    assert gpu.trt.logger is first()


def test_a_read_only_folder_still_serves(own_model, gpu, monkeypatch):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr(engines, "write_file", refuse)
    assert Scorer.load(own_model, "tensorrt").score(1, 2) == pytest.approx(
        Scorer.load(own_model, "cpu").score(1, 2)
    )


def test_a_full_gpu_is_no_reason_to_build_again(own_model, gpu):
    Scorer.load(own_model, "tensorrt").close()
    gpu.driver.capacity = 2**20
    with pytest.raises(BackendError, match="out of memory"):
        Scorer.load(own_model, "tensorrt")
    assert gpu.trt.builds == 1


def test_a_lanes_engines_share_one_workspace(own_model, gpu):
    scorer = Scorer.load(own_model, "tensorrt", threads=3)
    workspace = WORKSPACE_PER_ROW * scorer.predictor.backend.runner.nodes.batch_size
    assert [len(block) for block in gpu.driver.memory.values()].count(workspace) == 3


@pytest.mark.parametrize(
    "call", ["Runtime", "deserialize_cuda_engine", "set_device_memory", "execute_async_v3"]
)
def test_a_refused_call_is_an_error_with_tensorrts_reason(own_model, gpu, call):
    gpu.trt.refusing = {call}
    with pytest.raises(BackendError, match=f"{call} went wrong"):
        Scorer.load(own_model, "tensorrt")


def test_a_workspace_that_cannot_be_sized_costs_only_the_replay(own_model, gpu):
    gpu.trt.refusing = {"update_device_memory_size_for_shapes"}
    assert "refused to size its workspace" in Scorer.load(own_model, "tensorrt").passed_over["graph replay"]


def test_rtx_compiles_each_engine_once_and_captures_its_best_kernels(own_model, gpu, log):
    gpu.use_rtx()
    scorer = Scorer.load(own_model, "tensorrt", threads=3)
    scorer.score(*log[0].T)
    assert (gpu.trt.compiles, gpu.trt.slow_captures, scorer.passed_over) == (5, 0, {})


def test_rtx_builds_for_turing_apart_and_builds_nothing_for_a_gpu_it_leaves_out(own_model, gpu):
    gpu.use_rtx()
    gpu.driver.cards += [T4, H100]
    for device in (0, 1, 2, 0, 2):
        Scorer.load(own_model, "tensorrt", fp16=True, device=device)
    with pytest.raises(UnavailableError, match="no full precision on the T4"):
        Scorer.load(own_model, "tensorrt", device=2)
    with pytest.raises(UnavailableError, match="tensorrt_rtx does not run on the H100"):
        Scorer.load(own_model, "tensorrt", device=3)
    assert gpu.trt.built_on == ["0", "2"]


def test_the_real_rtx_builder_makes_other_engines_for_turing(own_model):
    pytest.importorskip("tensorrt_rtx")
    if engines.tensorrt_flavour()[0] != engines.RTX:
        pytest.skip("TensorRT is preferred here")
    graphs = OnnxGraphs.open(Folder.open(own_model), "fp16")
    for gpu, for_turing in ((SimpleNamespace(number=0, capability=(7, 5)), True), (None, False)):
        plans = engines.Engines(graphs, gpu).build().values()
        assert [b"sm75" in plan for plan in plans] == [for_turing] * 5


def test_a_driver_too_old_for_this_tensorrt_is_told_the_way_out(own_model, gpu):
    gpu.use_rtx()
    gpu.driver.version = 12040
    with pytest.raises(UnavailableError, match="or the 'trt-rtx-cu12' extra"):
        Scorer.load(own_model, "tensorrt")
    assert not gpu.trt.builds
