import functools
import os
import subprocess

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import dtexport
import dtformer
from dtexport import publishing
from dtformer.cli import main
from dtrt import BackendError, FolderError, Scorer
from dtrt.backends.tensorrt import engines
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs, graph_file
from tests.support.commands import assert_one_line_error
from tests.support.models import QUICK, fingerprint, without_graphs


@pytest.fixture
def stages(model, monkeypatch):
    """The trained model's graphs, handed to export in place of a new trace."""
    exported = OnnxGraphs.open(Folder.open(model))
    graphs = {name: onnx.load_from_string(exported.folder.read(f"{name}.onnx")) for name in exported.stages}
    monkeypatch.setattr(publishing, "trace", lambda *_: graphs)
    return graphs


@pytest.fixture
def unexported(log_file, tmp_path):
    with without_graphs():
        dtformer.train(log_file, tmp_path / "model", snapshots=40, **QUICK)
    return tmp_path / "model"


def test_graphs_that_disagree_are_not_published(unexported, stages):
    before = fingerprint(unexported)
    bias = next(one for one in stages["fusion"].graph.initializer if one.name.endswith("embedding.2.bias"))
    bias.raw_data = (onnx.numpy_helper.to_array(bias) + np.float32(0.01)).tobytes()
    with pytest.raises(BackendError, match=r"not written.*differ from PyTorch"):
        dtexport.export(unexported)
    assert fingerprint(unexported) == before
    with pytest.raises(FolderError, match="dtformer export"):
        Scorer.load(unexported)


def test_a_frozen_axis_is_caught(unexported, stages):
    stages["front"].graph.input[0].type.tensor_type.shape.dim[0].dim_value = 24
    with pytest.raises(BackendError, match="not written"):
        dtexport.export(unexported)


@pytest.mark.usefixtures("stages")
@pytest.mark.parametrize(
    ("fault", "message"),
    [("absent", "'trt' extra"), ("crash", "stopped with status -11. Upgrade tensorrt-rtx")],
)
def test_without_engines_the_graphs_are_written_and_the_command_fails(
    unexported, monkeypatch, fault, message
):
    if fault == "absent":
        monkeypatch.setattr(engines, "find_spec", lambda name: None)
    else:
        pytest.importorskip("tensorrt_rtx")
        crashed = functools.partial(subprocess.CompletedProcess, returncode=-11, stderr="")
        monkeypatch.setattr(engines.subprocess, "run", lambda command, **_: crashed(command))
    result = CliRunner().invoke(main, ["export", "--trt", "--model", str(unexported)], catch_exceptions=False)
    assert_one_line_error(result, message)
    assert "graphs are written" in result.stderr
    assert 0 < Scorer.load(unexported, "cpu").score(1, 2)[0] < 1


def test_the_real_builders_reason_reaches_the_user(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    (tmp_path / "broken.onnx").write_bytes(b"not a graph")
    with pytest.raises(BackendError, match=r"parsing broken\.onnx failed: .*[Pp]arse"):
        engines._run_builder("tensorrt_rtx", [{"onnx": str(tmp_path / "broken.onnx")}], dict(os.environ))


def test_half_precision_is_in_the_graph(model):
    for precision, dtype in (("fp32", onnx.TensorProto.FLOAT), ("fp16", onnx.TensorProto.FLOAT16)):
        graph = onnx.load_from_string(Folder.open(model).read(graph_file("encoder_8", precision))).graph
        assert {tensor.data_type for tensor in graph.initializer if len(tensor.dims) == 2} == {dtype}
