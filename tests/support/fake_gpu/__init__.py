"""A test double for the NVIDIA driver, TensorRT and ONNX Runtime's CUDA provider.

It computes on the CPU and is no evidence about a GPU. Each call to the driver or TensorRT is checked against the
signature of the real binding, and enums are the real ones.
"""

import sys
import types
from collections import Counter

import pytest

from dtrt.backends import cuda
from dtrt.backends.nvidia import gpu as nvidia
from dtrt.backends.nvidia.lanes import Lanes
from dtrt.backends.ort import onnxruntime
from dtrt.backends.tensorrt import engines
from dtrt.storage import graphs
from tests.support.fake_gpu.checked import Checked
from tests.support.fake_gpu.driver import Driver
from tests.support.fake_gpu.provider import Provider
from tests.support.fake_gpu.tensorrt import TensorRT

BATCH_BYTES = 6 * 2**20  # More than the largest bucket, and quick to check on a CPU.


def is_on_gpu(runner):
    return isinstance(getattr(runner, "head", runner), Lanes)


class FakeGpu:
    def __init__(self, monkeypatch):
        real_trt, real_driver = (
            pytest.importorskip("tensorrt_rtx"),
            pytest.importorskip("cuda.bindings.driver"),
        )
        self._monkeypatch, self.calls = monkeypatch, Counter()
        self.driver = Driver(real_driver)
        self.trt = TensorRT(real_trt, self.driver, self.calls)
        self.provider = Provider(self.driver, self.calls)
        self._replace("cuda.bindings.driver", self.driver, real_driver)
        self._replace("tensorrt", self.trt, real_trt)
        monkeypatch.setattr(nvidia, "_start_driver", self.driver.start)
        monkeypatch.setattr(engines, "_run_builder", self.trt.build)
        monkeypatch.setattr(graphs, "_GPU_BATCH_BYTES", BATCH_BYTES)
        monkeypatch.setattr(cuda, "_load_libraries", list)
        monkeypatch.setattr(onnxruntime, "InferenceSession", self.provider.session)
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda.PROVIDER])
        monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")

    def use_rtx(self):
        self._monkeypatch.delitem(sys.modules, "tensorrt")
        self._monkeypatch.setattr(engines, "find_spec", lambda name: name == "tensorrt_rtx")
        self._replace("tensorrt_rtx", self.trt, self.trt.real)
        self.trt.rtx = True

    def _replace(self, name, fake, real):
        module = types.ModuleType(name)
        module.__spec__ = real.__spec__
        module.__getattr__ = Checked(fake, real, self.calls).__getattr__
        self._monkeypatch.setitem(sys.modules, name, module)
