"""Run a graph with ONNX Runtime, from host memory to host memory."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

from dtrt.arrays import Floats, Tensors
from dtrt.backends.agreement import verify
from dtrt.errors import BackendError, Hint, UnavailableError
from dtrt.extras import require
from dtrt.features.axes import Output
from dtrt.storage.graphs import MERGED, OnnxGraphs

# ONNX Runtime reads this on import, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as onnxruntime

_CPU = "CPUExecutionProvider"
_CPU_BATCH_BYTES = 28 * 2**20


def session_options() -> Any:
    options = onnxruntime.SessionOptions()
    # Batches run side by side instead. That scales better on small tensors, and is safe across a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # A pattern is kept for every shape ever seen.
    options.log_severity_level = 4  # A failure is raised, so it need not be logged too.
    return options


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors share no base class.
        reason = " ".join(str(error).split())
        if re.search("Failed to allocate memory|ALLOC_FAILED|out of memory", reason):
            raise BackendError(
                f"ONNX Runtime {what}: it is out of memory. Free some", Hint(", or lower {}", "threads")
            ) from error
        raise BackendError(f"ONNX Runtime {what}: {reason}") from error


def load_session(graph: bytes, options: Any, provider: str, providers: list[Any] | None) -> Any:
    """A session that really runs on `provider`. `providers` is None if the options already name it."""
    with failing_as("could not load the graph"):
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    # Asked for a provider that fails to start, it hands back a CPU session.
    if session.get_providers()[0] != provider:
        raise BackendError(f"ONNX Runtime could not start {provider}. Check the driver and the extra")
    return session


class Session:
    def __init__(self, session: Any, batch_pairs: int = 1) -> None:
        self.batch_pairs, self._session = batch_pairs, session
        # A GPU takes one batch at a time. Other threads build features meanwhile.
        self._turn = contextlib.nullcontext() if session.get_providers()[0] == _CPU else threading.Lock()
        self._inputs = [item.name for item in session.get_inputs()]
        self.outputs = [item.name for item in session.get_outputs()]

    def run(self, inputs: Tensors, output: Output) -> Floats:
        return self.run_for(inputs, [output])[output]

    def run_for(self, inputs: Tensors, outputs: list[str]) -> Tensors:
        with self._turn, failing_as("failed"):
            results = self._session.run(outputs, {name: inputs[name] for name in self._inputs})
        return dict(zip(outputs, results, strict=True))


def cpu_session(graph: bytes, batch_pairs: int = 1) -> Session:
    return Session(load_session(graph, session_options(), _CPU, [_CPU]), batch_pairs)


def open_cpu(graphs: OnnxGraphs) -> Session:
    graph = graphs.read(MERGED)
    # A batch must be large enough to repay reading the weights, and the Python that holds the GIL.
    session = cpu_session(graph, graphs.batch_pairs(max(_CPU_BATCH_BYTES, len(graph))))
    verify(graphs, session)
    return session


def open_webgpu(graphs: OnnxGraphs) -> Session:
    adapter = _webgpu_adapter()
    options = session_options()
    options.add_provider_for_devices([adapter], {})
    # One graph for the whole chain keeps the tensors between stages on the device.
    session = Session(load_session(graphs.read(MERGED), options, adapter.ep_name, None), graphs.gpu_pairs)
    verify(graphs, session)
    verify(graphs, session, session.batch_pairs)
    return session


@functools.cache
def _register_webgpu() -> str:
    plugin = require("onnxruntime_ep_webgpu", "webgpu")
    with failing_as("could not load the WebGPU plugin"):
        onnxruntime.register_execution_provider_library("dtrt_webgpu", plugin.get_library_path())
    return str(plugin.get_ep_name())


def _webgpu_adapter() -> Any:
    name = _register_webgpu()
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == name:
            return device
    raise UnavailableError(
        "WebGPU finds no GPU. Install its Vulkan, Metal or Direct3D driver",
        Hint(", or use {}", "backend", "cpu"),
    )
