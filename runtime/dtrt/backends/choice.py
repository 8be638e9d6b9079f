"""Open the backend that was asked for, or find the fastest that works."""

import time
from dataclasses import replace

import numpy as np

from dtrt.backends.nvidia.gpu import Gpu, device_number
from dtrt.backends.runner import Backend, Runner
from dtrt.errors import BackendError, Hint, InputError, UnavailableError
from dtrt.features.axes import INPUTS
from dtrt.storage.graphs import OnnxGraphs

NVIDIA = ("tensorrt", "cuda")
ACCELERATORS = (*NVIDIA, "webgpu")
"""Fastest first."""
NAMES = ("auto", "cpu", *ACCELERATORS)
_NO_DEVICE = Hint(" Leave out {}.", "device")
_RACE_PAIRS = 2**15
_RACE_VIEWS = 48


def checked_choice(name: str, device: object) -> int | None:
    """Check the backend and the device that a user asks for, and give the device's number if it has one."""
    if name not in NAMES:
        raise InputError(f"There is no backend {name!r}. Choose one of {', '.join(NAMES)}.")
    number = device_number(device)
    if device not in (None, "auto") and name not in NVIDIA:
        if name != "auto":
            raise InputError(f"Backend {name} does not use an NVIDIA GPU.", _NO_DEVICE)
        try:
            Gpu(number, "cuda")
        except UnavailableError as error:
            raise UnavailableError(
                f"Device {device} cannot be used: {error.without_remedy}.", _NO_DEVICE
            ) from error
    return number


def open_backend(graphs: OnnxGraphs, name: str, threads: int, device: int | None = None) -> Backend:
    if name == "auto":
        return _fastest(graphs, threads, device)
    try:
        return _open(graphs, name, threads, device, by_name=True)
    except BackendError as error:
        kind = UnavailableError if isinstance(error, UnavailableError) else BackendError
        raise kind(f"Backend {name} cannot run here: ", error, ".") from error


def _open(graphs: OnnxGraphs, name: str, threads: int, device: int | None, *, by_name: bool) -> Backend:
    # Imported here so that `import dtrt` loads no runtime and probes no device.
    if name == "tensorrt":
        from dtrt.backends.tensorrt.chain import open_tensorrt

        return open_tensorrt(graphs, threads, device, retry=by_name)
    if name == "cuda":
        from dtrt.backends.cuda import open_cuda

        return open_cuda(graphs, threads, device)
    from dtrt.backends.ort import open_cpu, open_webgpu

    return Backend(name, open_cpu(graphs) if name == "cpu" else open_webgpu(graphs))


def _fastest(graphs: OnnxGraphs, threads: int, device: int | None) -> Backend:
    cpu = open_backend(graphs, "cpu", threads).runner
    passed_over: dict[str, str] = {}
    for name in ACCELERATORS if device is None else NVIDIA:
        try:
            winner = _race(_open(graphs, name, threads, device, by_name=False), cpu, graphs, threads)
        except BackendError as error:
            passed_over[name] = error.without_hints
            continue
        if winner:
            return replace(winner, passed_over=passed_over | winner.passed_over)
        passed_over[name] = "it works, but the CPU is faster"
        break
    return Backend("cpu", cpu, passed_over)


def _race(backend: Backend, cpu: Runner, graphs: OnnxGraphs, threads: int) -> Backend | None:
    """The backend, with the CPU for its small calls, if it is the faster. An integrated or emulated GPU may not be."""
    cpu_rate, rate = _rate(cpu, graphs, _RACE_PAIRS), _rate(backend.runner, graphs, _RACE_PAIRS)
    if rate <= cpu_rate * threads:
        return None
    delay = 1 / _rate(backend.runner, graphs, 1)
    return replace(backend, cpu_runner=cpu, cpu_below=int(delay / (1 / cpu_rate - 1 / rate)))


def _rate(runner: Runner, graphs: OnnxGraphs, pairs: int) -> float:
    """Pairs a second on a batch whose pairs share a few nodes, as in a ranking."""
    count = min(runner.batch_size, pairs)
    inputs, _ = graphs.reference(min(count, _RACE_VIEWS // 2))
    for name, array in inputs.items():
        if INPUTS[name].is_per_pair:
            inputs[name] = np.resize(array, (count, *array.shape[1:]))
    runner.run(inputs, "logits")  # The first run at a shape allocates and compiles.
    began = time.perf_counter()
    runner.run(inputs, "logits")
    return count / (time.perf_counter() - began)
