import shutil

import pytest
import torch
from hypothesis import HealthCheck, settings

import dtexport
import dtformer
from dtexport import publishing
from dtformer.data.synthetic import generate_log, write_log
from tests.support import hollow_cuda, retracing
from tests.support.fake_gpu import FakeGpu
from tests.support.models import QUICK, without_graphs
from tests.support.routes import take_large_routes

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def log():
    """The (edges, 2) ends and the times that `model` was trained on."""
    return generate_log(3000, 200, seed=1)


@pytest.fixture(scope="session")
def log_file(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "edges.csv"
    write_log(path, *log)
    return path


@pytest.fixture(scope="session")
def model(log_file, tmp_path_factory):
    """A trained folder with graphs in both precisions. Tests that change it use `own_model`."""
    path = tmp_path_factory.mktemp("trained") / "model"
    dtformer.train(log_file, path, snapshots=40, **QUICK)
    dtexport.export(path, fp16=True)
    return path


@pytest.fixture
def own_model(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture
def traced_once(monkeypatch):
    """For tests that train the same network over and over."""
    monkeypatch.setattr(publishing, "trace", retracing.trace)


@pytest.fixture
def no_graphs():
    with without_graphs():
        yield


@pytest.fixture(params=["small", "large"])
def route(request, monkeypatch):
    """Runs a test twice: as its inputs are, and as if they were large."""
    if request.param == "large":
        take_large_routes(monkeypatch)


@pytest.fixture
def gpu(monkeypatch):
    """A test double in place of the NVIDIA driver, TensorRT and the CUDA provider."""
    return FakeGpu(monkeypatch)


@pytest.fixture(scope="session")
def hollow(tmp_path_factory):
    """The environment of a process that has a CUDA which computes nothing."""
    environment = hollow_cuda.build(tmp_path_factory.mktemp("cuda"))
    if environment is None:
        pytest.skip("this needs onnxruntime-gpu on Linux, and a C compiler")
    return environment
