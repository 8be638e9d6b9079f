"""Run the graphs on ONNX Runtime's CUDA provider: tuned, in lanes, or else as one plain session."""

import contextlib
import functools
import io
import logging
import re
from typing import Any

from dtrt.arrays import Tensors
from dtrt.backends.agreement import verify
from dtrt.backends.nvidia.gpu import OPENING, Gpu
from dtrt.backends.nvidia.lane import DeviceArrays, OpenNetwork
from dtrt.backends.nvidia.lanes import open_lanes
from dtrt.backends.nvidia.streams import Stream
from dtrt.backends.ort import Session, failing_as, load_session, onnxruntime, session_options
from dtrt.backends.runner import Backend, Runner
from dtrt.backends.split import open_parts
from dtrt.errors import BackendError, UnavailableError, missing_extra
from dtrt.storage.graphs import OnnxGraphs

PROVIDER = "CUDAExecutionProvider"
_ERRORS_ONLY = 3
_log = logging.getLogger(__name__)


def open_cuda(graphs: OnnxGraphs, threads: int, device: int | None) -> Backend:
    gpu = Gpu(device, "cuda")
    require_provider(gpu)
    try:
        runner, passed_over = open_lanes(graphs, gpu, _bound_sessions, threads)
    except BackendError as error:
        reason = error.without_hints
    else:
        return Backend("cuda", runner, passed_over, gpu.number)
    plain = open_plain(graphs, gpu)
    _log.warning(
        "The tuned cuda route failed its check here, so the plain one serves: %s.", reason.rstrip(".")
    )
    return Backend("cuda", plain, {"tuned cuda": reason}, gpu.number)


def _bound_sessions(graphs: OnnxGraphs) -> OpenNetwork:
    graph = graphs.read()
    return lambda stream, *_: BoundSession(graph, stream)


def open_plain(graphs: OnnxGraphs, gpu: Gpu) -> Runner:
    return open_parts(graphs, functools.partial(_open_plain_part, gpu))


def _open_plain_part(gpu: Gpu, graphs: OnnxGraphs) -> Session:
    with OPENING, gpu.current():
        session = _PlainSession(cuda_session(graphs.read(), gpu, session_options()), graphs.gpu_batch, gpu)
    verify(graphs, session, session.batch_size)
    verify(graphs, session, 1)
    return session


def cuda_session(graph: bytes, gpu: Gpu, options: Any, **more: str) -> Any:
    settings = {
        "use_tf32": "0",  # On by default, and too coarse for the tolerance.
        "arena_extend_strategy": "kSameAsRequested",  # The largest batch comes first, so doubling only wastes.
    }
    if gpu.number:
        # Given any number, it warns that no plugin has that GPU, on a logger that the whole process shares.
        onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
        settings["device_id"] = str(gpu.number)
    return load_session(graph, options, PROVIDER, [(PROVIDER, settings | more)])


def require_provider(gpu: Gpu) -> None:
    """Say what is missing before ONNX Runtime tries, because it would log its failure in red."""
    if PROVIDER not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "this ONNX Runtime has no CUDA. Replace the onnxruntime package with onnxruntime-gpu"
        )
    if onnxruntime.cuda_version:
        gpu.require_cuda(int(onnxruntime.cuda_version.partition(".")[0]), "ONNX Runtime", "cuda")
    if missing := _load_libraries():
        raise missing_extra(missing[0], "cuda")


@functools.cache
def _load_libraries() -> list[str]:
    """Load CUDA's libraries from NVIDIA's packages or the system, and list the essential ones that are in neither."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:  # Printing is its only report.
        onnxruntime.preload_dlls()
    return re.findall(
        r"^Failed to load ((?:lib)?cu(?:blas|dart|rand)[\w.]+):", printed.getvalue(), re.MULTILINE
    )


class BoundSession:
    """A session that computes on a lane's stream, in the lane's device memory."""

    def __init__(self, graph: bytes, stream: Stream) -> None:
        self._device = stream.gpu.number
        self._session = cuda_session(
            graph, stream.gpu, session_options(), user_compute_stream=str(int(stream.handle))
        )
        self._binding = self._session.io_binding()
        self._outputs = {item.name for item in self._session.get_outputs()}

    def bind(self, arrays: DeviceArrays) -> None:
        with failing_as("could not bind the batch"):
            for name, (address, shape, dtype) in arrays.items():
                bind = self._binding.bind_output if name in self._outputs else self._binding.bind_input
                bind(name, "cuda", self._device, dtype.type, shape, address)

    def enqueue(self, *, capturing: bool = False) -> None:
        options = onnxruntime.RunOptions()
        if capturing:  # Only then: without its own wait, version 1.30 never frees a run's staging buffers.
            options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        with failing_as("failed"):
            self._session.run_with_iobinding(self._binding, options)

    def close(self) -> None:
        del self._binding, self._session


class _PlainSession(Session):
    def __init__(self, session: Any, batch_size: int, gpu: Gpu) -> None:
        super().__init__(session, batch_size)
        self._gpu = gpu

    def run_for(self, inputs: Tensors, outputs: list[str]) -> Tensors:
        with self._gpu.current():  # Or ONNX Runtime would leave the caller's thread on this GPU.
            return super().run_for(inputs, outputs)
