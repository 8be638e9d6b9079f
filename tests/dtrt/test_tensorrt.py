"""The TensorRT runner and its engine store, against the test double."""

import gc
import sys

import numpy as np
import pytest

from dtrt import BackendError, Scorer
from dtrt.backends import engines


def test_the_double_refuses_what_the_real_bindings_would(gpu):
    trt, cuda = sys.modules["tensorrt"], sys.modules["cuda.bindings.runtime"]
    with pytest.raises(AssertionError, match="does not fit"):
        cuda.cudaMalloc(256, 0)
    with pytest.raises(AssertionError, match="does not fit"):
        trt.Runtime(trt.Logger()).deserialize_cuda_engine(plan=b"")
    with pytest.raises(AttributeError):
        trt.Runtime(trt.Logger()).load_engine  # noqa: B018


def test_buffers_are_reused_and_only_inputs_and_scores_cross_to_the_host(own_model, gpu, log):
    scorer = Scorer.load(own_model, "tensorrt", threads=1)
    scorer.score(*log[0].T, log[1])
    gpu.calls.clear()
    scorer.score(*log[0][-900:].T, log[1][-900:])
    assert gpu.calls["cudaMalloc"] == gpu.calls["cudaMallocHost"] == 0
    assert gpu.calls["execute_async_v3"] == len(list(own_model.glob("*.engine")))
    assert (gpu.calls["cudaMemcpyAsync"], gpu.calls["cudaStreamSynchronize"]) == (2, 1)
    del scorer
    gc.collect()
    assert not gpu.device.memory
    assert not gpu.device.pinned
    assert not gpu.device.graphs


@pytest.mark.parametrize("capturable", [True, False])
def test_small_batches_are_padded_to_a_bucket_and_replayed_as_one_graph(own_model, gpu, log, capturable):
    gpu.device.refuse_to_capture = not capturable
    scorer, cpu = (Scorer.load(own_model, backend) for backend in ("tensorrt", "cpu"))
    gpu.calls.clear()
    for rows in (slice(2980, 3000), slice(0, 9), slice(500, 560)):
        query = *log[0][rows].T, log[1][rows]
        np.testing.assert_allclose(scorer.score(*query), cpu.score(*query), atol=1e-5)
    assert gpu.calls["set_input_shape"] == 0
    assert (gpu.calls["cudaGraphLaunch"], gpu.calls["execute_async_v3"]) == (
        (3, 0) if capturable else (0, 12)
    )


def test_threads_keep_several_streams_busy(own_model, gpu):
    pairs = np.random.default_rng(0).integers(200, size=(2, 24_000))
    scores = Scorer.load(own_model, "tensorrt", threads=6).score(*pairs)
    np.testing.assert_allclose(scores, Scorer.load(own_model, "cpu").score(*pairs), atol=1e-5)
    assert 1 < gpu.device.most_busy <= 3


def test_more_pairs_than_the_profile_holds_are_split(own_model, gpu, log, monkeypatch):
    monkeypatch.setattr(engines, "_BATCH_BYTES", 2**20)
    scores = Scorer.load(own_model, "tensorrt").score(*log[0].T, log[1])
    np.testing.assert_allclose(scores, Scorer.load(own_model, "cpu").score(*log[0].T, log[1]), atol=1e-5)


CHANGES = {
    "nothing": lambda gpu, files: None,
    "missing": lambda gpu, files: files[0].unlink(),
    "truncated": lambda gpu, files: files[0].write_bytes(files[0].read_bytes()[:-9]),
    "of another graph": lambda gpu, files: files[0].write_bytes(files[1].read_bytes()),
    "of another card": lambda gpu, files: setattr(gpu, "card", "second card"),
    "of another version": lambda gpu, files: setattr(gpu, "__version__", "12.0.0"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_engine_is_rebuilt_once_if_it_does_not_fit(own_model, gpu, change):
    expected = Scorer.load(own_model, "tensorrt").score(1, 2)
    CHANGES[change](gpu, sorted(own_model.glob("*.engine")))
    for _ in range(2):
        assert Scorer.load(own_model, "tensorrt").score(1, 2) == expected
    assert gpu.builds == (1 if change == "nothing" else 2)


@pytest.mark.parametrize("error", [1e-2, np.nan])
def test_an_engine_that_misses_the_reference_is_neither_used_nor_kept(own_model, gpu, error):
    gpu.error = error
    with pytest.raises(BackendError, match="differ from PyTorch"):
        Scorer.load(own_model, "tensorrt")
    assert not list(own_model.glob("*.engine"))


def test_a_read_only_folder_still_serves(own_model, gpu, monkeypatch):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr(engines, "write_file", refuse)
    assert Scorer.load(own_model, "tensorrt").score(1, 2) == pytest.approx(
        Scorer.load(own_model, "cpu").score(1, 2)
    )


def test_a_failure_is_an_error_and_the_next_batch_runs(own_model, gpu, log):
    scorer = Scorer.load(own_model, "tensorrt")
    expected = scorer.score(1, 2)
    gpu.refuse_to_run = True
    with pytest.raises(BackendError, match="front engine refused to run"):
        scorer.score([1, 2], 3)
    gpu.refuse_to_run, gpu.device.out_of_memory = False, True
    with pytest.raises(BackendError, match="cudaErrorMemoryAllocation"):
        scorer.score(*log[0].T)
    gpu.device.out_of_memory = False
    assert scorer.score(1, 2) == expected
