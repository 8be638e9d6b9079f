"""Run a graph with ONNX Runtime, on the CPU, CUDA or WebGPU."""

import contextlib
import ctypes
import functools
import io
import os
import threading
from typing import Any

from dtrt.arrays import Floats, Tensors
from dtrt.batches import Output
from dtrt.errors import BackendError, UnavailableError
from dtrt.exported import MERGED, Exported
from dtrt.extras import require

# ONNX Runtime reads this on import, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_CUDA = "CUDAExecutionProvider"
_CPU_BATCH_BYTES = 28 * 2**20
_GPU_BATCH_BYTES = 256 * 2**20


class Session:
    def __init__(self, graph: bytes, device: str = "cpu", batch_pairs: int = 1) -> None:
        self.batch_pairs = batch_pairs
        # A GPU takes one batch at a time. Other threads build features meanwhile.
        self._turn = contextlib.nullcontext() if device == "cpu" else threading.Lock()
        options = onnxruntime.SessionOptions()
        # Batches run side by side instead. That scales better on small tensors, and is safe across a fork.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # A pattern is kept for every shape ever seen.
        options.log_severity_level = 4
        providers: list[Any] | None = ["CPUExecutionProvider"]
        wanted = "CPUExecutionProvider"
        if device == "cuda":
            _prepare_cuda()
            wanted, providers = _CUDA, [(_CUDA, {"use_tf32": "0"})]
        elif device == "webgpu":
            adapter = _webgpu_adapter()
            options.add_provider_for_devices([adapter], {})
            wanted, providers = adapter.ep_name, None
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:  # Its errors share no base class.
            raise BackendError(f"ONNX Runtime could not load the graph: {error}") from error
        # Asked for a provider that fails to start, it hands back a CPU session.
        if self._session.get_providers()[0] != wanted:
            raise BackendError(
                f"ONNX Runtime could not start {wanted}. Check the driver and the '{device}' extra"
            )
        self._inputs = [item.name for item in self._session.get_inputs()]
        self.outputs = [item.name for item in self._session.get_outputs()]

    def run(self, inputs: Tensors, output: Output) -> Floats:
        return self.run_for(inputs, [output])[output]

    def run_for(self, inputs: Tensors, outputs: list[str]) -> Tensors:
        try:
            with self._turn:
                results = self._session.run(outputs, {name: inputs[name] for name in self._inputs})
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
        return dict(zip(outputs, results, strict=True))


def open_session(exported: Exported, device: str) -> Session:
    # One graph for the whole chain keeps the tensors between stages on the device.
    graph = exported.read(MERGED)
    # A CPU batch must be large enough to repay reading the weights, and the Python that holds the GIL.
    budget = max(_CPU_BATCH_BYTES, len(graph)) if device == "cpu" else _GPU_BATCH_BYTES
    session = Session(graph, device, exported.batch_pairs(budget))
    exported.verify(session)
    return session


def _prepare_cuda() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "this ONNX Runtime has no CUDA. Replace the onnxruntime package with onnxruntime-gpu"
        )
    try:
        status = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0)
    except OSError as error:
        raise UnavailableError("there is no NVIDIA driver. Install one, or use --backend cpu") from error
    if status:
        raise UnavailableError(f"the NVIDIA driver finds no usable GPU (error {status}). Use --backend cpu")
    with contextlib.redirect_stdout(io.StringIO()):  # It prints its advice, and stdout is for results.
        onnxruntime.preload_dlls()


@functools.cache
def _register_webgpu() -> str:
    plugin = require("onnxruntime_ep_webgpu", "webgpu")
    try:
        onnxruntime.register_execution_provider_library("dtrt_webgpu", plugin.get_library_path())
    except Exception as error:
        raise BackendError(f"ONNX Runtime could not load the WebGPU plugin: {error}") from error
    return str(plugin.get_ep_name())


def _webgpu_adapter() -> Any:
    name = _register_webgpu()
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == name:
            return device
    raise UnavailableError(
        "WebGPU finds no GPU. Install its Vulkan, Metal or Direct3D driver, or use --backend cpu"
    )
