import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dtrt import BackendError, InputError, Scorer
from dtrt.backends import choice, cuda, ort
from dtrt.cli import main
from tests.support.fake_gpu import is_on_gpu


@pytest.fixture
def no_other_gpu(monkeypatch):
    def refuse(*_):
        raise BackendError("there is none")

    monkeypatch.setattr(cuda, "require_provider", refuse)
    monkeypatch.setattr(ort, "_webgpu_adapter", refuse)


@pytest.mark.usefixtures("no_other_gpu", "gpu")
@pytest.mark.parametrize(("gpu_rate", "chosen"), [(100, "tensorrt"), (1.5, "cpu")])
def test_auto_takes_the_faster(own_model, monkeypatch, gpu_rate, chosen):
    monkeypatch.setattr(choice, "_rate", lambda runner, *_: gpu_rate if is_on_gpu(runner) else 1)
    assert Scorer.load(own_model, threads=2).backend == chosen


@pytest.fixture
def slow_to_reply(monkeypatch):
    """The GPU takes as long to reply as the CPU takes for 1,000 pairs."""

    def rate(runner, _, pairs):
        return pairs / (0.01 + pairs / 1e9) if is_on_gpu(runner) else 1e5

    monkeypatch.setattr(choice, "_rate", rate)


@pytest.mark.usefixtures("no_other_gpu", "slow_to_reply")
def test_auto_leaves_to_the_cpu_the_calls_that_it_would_finish_before_the_gpu_replied(own_model, gpu):
    scorer, used = Scorer.load(own_model, threads=1), []
    for count in (900, 1100):
        gpu.calls.clear()
        scorer.score(1, list(range(count)))
        used.append(gpu.calls["cuStreamSynchronize"] > 0)
    assert used == [False, True]


@pytest.mark.usefixtures("no_other_gpu")
def test_auto_passes_over_a_backend_whose_results_are_wrong(own_model, gpu):
    gpu.driver.error = 0.01
    scorer = Scorer.load(own_model)
    assert scorer.backend == "cpu"
    assert "differ from PyTorch" in scorer.passed_over["tensorrt"]
    assert scorer.passed_over.keys() == set(choice.ACCELERATORS)


@pytest.mark.usefixtures("no_other_gpu", "gpu")
def test_the_race_runs_on_real_runners(own_model):
    scorer = Scorer.load(own_model, threads=8)  # The double runs on one core.
    assert scorer.passed_over == {"tensorrt": "it works, but the CPU is faster"}


@pytest.mark.parametrize("name", choice.ACCELERATORS)
def test_a_named_backend_that_cannot_run_is_an_error(own_model, gpu, no_other_gpu, name):
    gpu.driver.cards = []
    with pytest.raises(BackendError, match=f"Backend {name} cannot run here"):
        Scorer.load(own_model, name)


@pytest.mark.usefixtures("no_other_gpu")
@pytest.mark.parametrize("fault", ["no memory", "no runtime", "in the race"])
def test_auto_takes_the_cpu_when_the_gpu_fails(own_model, gpu, monkeypatch, fault):
    def rate(runner, *_):
        if is_on_gpu(runner):
            raise BackendError("it ran out of memory")
        return 1

    monkeypatch.setattr(choice, "_rate", rate)
    gpu.driver.capacity = 2**20 if fault == "no memory" else 2**34
    gpu.trt.refusing = {"Runtime"} if fault == "no runtime" else set()
    scorer = Scorer.load(own_model)
    assert scorer.backend == "cpu"
    assert ("Runtime went wrong" if fault == "no runtime" else "out of memory") in scorer.passed_over[
        "tensorrt"
    ]
    assert not gpu.driver.memory


@pytest.mark.usefixtures("no_other_gpu", "gpu", "slow_to_reply")
@pytest.mark.parametrize(("pairs", "used"), [(900, "cpu"), (1100, "tensorrt")])
def test_the_command_names_the_backend_that_really_scored(own_model, pairs, used):
    rows = "src,dst\n" + "".join(f"1,{dst}\n" for dst in range(pairs))
    result = CliRunner().invoke(main, ["score", "-", "--model", str(own_model), "--threads", "1"], input=rows)
    assert f"Scored on {used} in full" in result.stderr


def test_an_unknown_backend_lists_the_choices(model):
    with pytest.raises(InputError, match="auto, cpu, tensorrt, cuda, webgpu"):
        Scorer.load(model, "tpu")


def test_import_loads_no_runtime_and_scoring_sends_no_telemetry(model):
    script = (
        "import os, sys, dtrt; heavy = {'onnxruntime', 'torch', 'onnx', 'duckdb', 'pyarrow', 'cuda.bindings'};"
        "assert not heavy & sys.modules.keys(); dtrt.Scorer.load(sys.argv[1], 'cpu').score(1, 2);"
        "print(*heavy & sys.modules.keys(), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", script, model], env=environment, text=True)
    assert output.split() == ["onnxruntime", "1"]
