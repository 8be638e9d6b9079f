"""4. PyTorch and the exported graphs agree for every preset and intersect mode, and real engines build from them."""

import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pandas as pd
import pytest

import dtexport
import dtformer
from dtformer.network.eager import EagerRunner
from dtformer.network.loading import load_network
from dtrt import Scorer
from dtrt.backends import NVIDIA
from dtrt.scoring.batches import run_pairs
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from tests.support import hollow_cuda, models
from tests.support.fake_gpu import FakeGpu

CASES = [
    *({"preset": "default", "intersect": mode} for mode in ("sum", "mlp", "gru")),
    {"preset": "paper", "intersect": "sum"},
    # The mode changes only the front, and each encoder takes seconds to trace.
    *({"preset": "paper", "intersect": mode, "patch_sizes": [4], "layers": 1} for mode in ("mlp", "gru")),
    {"patch_sizes": [1, 5], "window": 11, "undirected": True, "history": "event", "edge_features": "amount"},
    {
        "patch_sizes": [16],
        "window": 9,
        "channels": ["node"],
        "summary_spans": [],
        "affinity_width": 0,
        "step_partners": 0,
        "bipartite": True,
    },
]


@pytest.fixture(scope="module", params=CASES, ids=lambda options: "-".join(map(str, options.values())))
def case(request, log, tmp_path_factory):
    """A model's settings, its folder, and the files that its export wrote."""
    options, path = request.param, tmp_path_factory.mktemp("case")
    ends, times = log[0][:600] % 40, log[1][:600]
    table = pd.DataFrame({"src": ends[:, 0], "dst": ends[:, 1], "time": times, "amount": times % 97})
    brief = models.QUICK | {"epoch_edges": 20, "validation_edges": 5, "test_edges": 1}
    dtformer.train(table, path, **brief | options)
    return options, path, dtexport.export(path, trt=bool(find_spec("tensorrt_rtx")))


def test_the_cuda_provider_leaves_nothing_but_shapes_to_the_cpu(case, hollow):
    folder = Folder.open(case[1])
    graphs = ["merged.onnx", "head.onnx"][: len(OnnxGraphs.open(folder).parts())]
    assert hollow_cuda.left_on_cpu(hollow, *map(folder.checked, graphs)) == []


@pytest.mark.skipif(sys.platform == "darwin", reason="TensorRT-RTX has no build for macOS")
def test_every_graph_builds_as_an_engine(case):
    _, path, written = case
    engines = [file for file in written if file.suffix == ".engine"]
    stages = list(Folder.open(path).manifest.exports["fp32"].graphs)
    assert [file.name.split(".")[0] for file in engines] == stages, "the dev extra brings tensorrt-rtx"
    assert all(file.stat().st_size > 10_000 for file in engines)


def test_graphs_agree_with_pytorch(case, log, monkeypatch):
    options, path, written = case
    ends, times = log[0][:600] % 40, log[1][:600]
    folder = Folder.open(path)
    settings = folder.manifest.settings
    encoders = [f"encoder_{size}" for size in settings["patch_sizes"]]
    stages = ["front", *encoders, *([] if settings["joint"] else ["fusion"]), "head"]
    graphs = [file for file in written if file.suffix == ".onnx"]
    assert [file.name.split(".")[0] for file in graphs] == [*stages, "merged"]
    for file in graphs:
        onnx.checker.check_model(file, full_check=True)
    assert folder.manifest.exports["fp32"].graphs[encoders[0]]["slots"][:2] == ["views", "slots"]

    scorer = Scorer.load(path, "cpu")
    FakeGpu(monkeypatch)
    scorers, state = [scorer, *(Scorer.load(path, backend, threads=1) for backend in NVIDIA)], scorer.state
    eager = EagerRunner(load_network(folder, state))
    for rows in (slice(3, 4), slice(20, 27), slice(5, 600, 17)):
        src, dst, time = ends[rows, 0], ends[rows, 1][::-1], times[rows]
        queries = scorer.predictor.queries(src, dst, time)
        expected = state.calibration(run_pairs(eager, state.features, queries))
        at_once = run_pairs(eager, state.features, scorer.predictor.queries(src, dst, None))
        for each in scorers:
            np.testing.assert_allclose(each.score(src, dst, time), expected, atol=1e-4)
            np.testing.assert_allclose(each.score(src, dst), state.calibration(at_once), atol=1e-4)
    if options.get("undirected"):
        np.testing.assert_allclose(scorer.score(dst, src, time), expected, atol=1e-5)
