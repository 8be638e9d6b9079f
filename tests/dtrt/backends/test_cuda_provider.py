"""ONNX Runtime's real CUDA provider, and the real driver bindings, on a CUDA that computes nothing."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest

from tests.support import hollow_cuda

SERVE = """
import json, os, sys
import numpy as np
from dtrt import Scorer
from dtrt.backends import agreement
# Every result is zero.
agreement.require_agreement = lambda runner, inputs, expected, *_: runner.run(inputs, next(iter(expected)))
journal = open(os.environ["HOLLOW_CUDA_JOURNAL"], "w+")
steps = {}
scorer = Scorer.load(sys.argv[1], "cuda", threads=3)
steps["load"] = journal.read()
scorer.score(1, 2)
steps["small"] = journal.read()
pairs = np.random.default_rng(0).integers(200, size=(2, 1000))
for _ in range(3):  # Each lane then has the states.
    scorer.score(*pairs)
journal.read()
scorer.score(*pairs)
steps["large"] = journal.read()
if not os.fork():
    scorer.close()
    sys.exit()
os.wait()
steps["child"] = journal.read()
print(json.dumps([scorer.passed_over, steps]))
"""


def run(environment, *arguments):
    return subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", *arguments],
        env=environment,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def served(hollow, model, tmp_path_factory):
    journal = tmp_path_factory.mktemp("journal") / "calls"
    done = run(hollow | {"HOLLOW_CUDA_JOURNAL": str(journal)}, "-c", SERVE, model)
    assert done.stderr == ""
    passed_over, steps = json.loads(done.stdout)
    return passed_over, {step: [line.split() for line in text.splitlines()] for step, text in steps.items()}


def calls(lines, *names):
    return [[int(number) for number in line[1:]] for line in lines if line[0] in names]


def test_a_large_batch_is_one_copy_each_way_with_all_its_kernels_on_its_lanes_stream(served):
    lines = served[1]["large"]
    assert len(calls(lines, "download")) == 1
    assert not calls(lines, "cudaMalloc", "cudaMallocHost", "cudaDeviceSynchronize")
    assert len(calls(lines, "kernel")) > 5
    (stream,) = {call[-1] for call in calls(lines, "kernel", "upload", "download", "within_device")}
    assert [stream] in calls(served[1]["load"], "cuStreamCreate")


def test_a_small_batch_is_one_launch_and_its_capture_neither_waits_nor_allocates(served):
    passed_over, steps = served
    if "works on the host" in passed_over.get("graph replay", ""):
        assert len(calls(steps["large"], "upload")) > 1
        pytest.skip("this version of ONNX Runtime uploads tables of its own in each run")
    work = [line[0] for line in steps["small"] if "Ctx" not in line[0]]
    assert work == ["upload", "cuGraphLaunch", "download", "cuStreamSynchronize"] * 2
    captured = {line[1] for line in steps["load"] if line[0] == "captured"}
    assert "cublasSgemm_v2" in captured
    assert not [name for name in captured if "Synchronize" in name or "Free" in name or "Malloc" in name]


def test_the_largest_batch_fits_the_grid_and_the_memory_that_the_manual_gives(served):
    lines = served[1]["load"]
    assert 30_000 < max(max(call[1:3]) for call in calls(lines, "kernel")) <= 65_535
    assert 0.8 * 2**30 < sum(size for (size,) in calls(lines, "cudaMalloc")) < 2**30
    assert 400 * 2**20 < sum(size for (size,) in calls(lines, "cudaMallocHost")) < 450 * 2**20


def test_the_child_of_a_fork_frees_nothing_of_its_parents(served):
    assert {line[0] for line in served[1]["child"]} <= {"__cudaUnregisterFatBinary"}


def test_a_gpu_that_computes_nothing_is_passed_over_quietly(hollow, model):
    done = run(hollow, "-m", "dtrt", "info", "--backends", "--json", "--model", model)
    facts = json.loads(done.stdout)
    assert (facts["backend"], done.stderr) == ("cpu", "")
    assert "differ from PyTorch" in facts["not_cuda"]


def test_a_driver_without_the_cuda_extra_gets_its_name_and_no_red_errors(hollow, model, tmp_path):
    shutil.copy(f"{hollow['LD_LIBRARY_PATH']}/libcuda.so.1", tmp_path)
    done = run(
        hollow | {"LD_LIBRARY_PATH": str(tmp_path)}, "-m", "dtrt", "info", "--backends", "--model", model
    )
    assert done.stderr == ""
    assert "is not installed. Add the 'cuda' extra" in done.stdout


def test_a_node_that_the_provider_lacks_is_found_on_the_cpu(hollow, tmp_path):
    graph = """<ir_version: 9, opset_import: ["": 18]> g (float[n] x) => (float[n] z) {
        [first] a = Relu(x)
        [lacking] b = Hardmax(a)
        [last] z = Sigmoid(b)
    }"""
    onnx.save(onnx.parser.parse_model(graph), file := tmp_path / "graph.onnx")
    assert "Hardmax lacking" in hollow_cuda.left_on_cpu(hollow, file)


def test_half_precision_leaves_nothing_but_shapes_to_the_cpu(hollow, model):
    (merged,), (head,) = model.glob("merged_fp16.*"), model.glob("head_fp16.*")
    assert hollow_cuda.left_on_cpu(hollow, merged, head) == []
