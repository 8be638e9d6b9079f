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
from dtrt.backends.runner import Runner
from dtrt.backends.split import Table, open_parts, with_own_rows
from dtrt.errors import BackendError, Hint, UnavailableError
from dtrt.extras import require
from dtrt.features.axes import Output
from dtrt.storage.graphs import OnnxGraphs

# ONNX Runtime reads this on import, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as onnxruntime

_CPU = "CPUExecutionProvider"
_CPU_BATCH_BYTES = {"whole": 28 * 2**20, "nodes": 24 * 2**20, "head": 11 * 2**20}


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
    def __init__(self, session: Any, batch_size: int = 1) -> None:
        self.batch_size, self._session = batch_size, session
        self._on_cpu = session.get_providers()[0] == _CPU
        # A GPU takes one batch at a time. Other threads build features meanwhile.
        self._turn = contextlib.nullcontext() if self._on_cpu else threading.Lock()
        self._inputs = [item.name for item in session.get_inputs()]
        self.outputs = [item.name for item in session.get_outputs()]

    def run(self, inputs: Tensors, output: Output) -> Floats:
        return self.run_for(inputs, [output])[output]

    def look_up(self, table: Table, inputs: Tensors) -> Floats:
        # The CPU reads the table where it lies.
        return self.run(
            inputs | {"table": table.rows[: table.used]} if self._on_cpu else with_own_rows(table, inputs),
            "logits",
        )

    def run_for(self, inputs: Tensors, outputs: list[str]) -> Tensors:
        with self._turn, failing_as("failed"):
            results = self._session.run(outputs, {name: inputs[name] for name in self._inputs})
        return dict(zip(outputs, results, strict=True))


def cpu_session(graph: bytes, batch_size: int = 1) -> Session:
    return Session(load_session(graph, session_options(), _CPU, [_CPU]), batch_size)


def open_cpu(graphs: OnnxGraphs) -> Runner:
    return open_parts(graphs, open_cpu_part)


def open_cpu_part(graphs: OnnxGraphs) -> Session:
    graph = graphs.read()
    # A batch must be large enough to repay reading the weights, and the Python that holds the GIL.
    session = cpu_session(graph, graphs.batch_size(max(_CPU_BATCH_BYTES[graphs.part], len(graph))))
    verify(graphs, session)
    return session


def open_webgpu(graphs: OnnxGraphs) -> Runner:
    return open_parts(graphs, functools.partial(_open_webgpu_part, _webgpu_adapter()))


def _open_webgpu_part(adapter: Any, graphs: OnnxGraphs) -> Session:
    options = session_options()
    options.add_provider_for_devices([adapter], {})
    # One graph for a chain of stages keeps the tensors between them on the device.
    session = Session(load_session(graphs.read(), options, adapter.ep_name, None), graphs.gpu_batch)
    verify(graphs, session)
    verify(graphs, session, session.batch_size)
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
