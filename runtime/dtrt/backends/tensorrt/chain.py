"""Run the chain of engines with TensorRT. Tensors between engines stay on the GPU."""

import logging
import re
import threading
from functools import cache, partial
from typing import Any

import numpy as np

from dtrt.backends.nvidia.gpu import Gpu
from dtrt.backends.nvidia.lane import DeviceArrays, OpenNetwork
from dtrt.backends.nvidia.lanes import open_lanes
from dtrt.backends.nvidia.streams import DeviceArray, Stream, aligned_size
from dtrt.backends.runner import Backend
from dtrt.backends.tensorrt.builder import error_logger
from dtrt.backends.tensorrt.engines import RTX, Engines, tensorrt_flavour
from dtrt.errors import BackendError, FolderError, GpuMemoryError
from dtrt.storage.graphs import OnnxGraphs

_log = logging.getLogger(__name__)


def open_tensorrt(graphs: OnnxGraphs, threads: int, device: int | None, *, retry: bool) -> Backend:
    """With the folder's engines, or new ones if it has none. With `retry`, also if its own fail their check."""
    gpu = Gpu(device, tensorrt_flavour()[1])  # Before importing TensorRT, which is slow.
    engines = Engines(graphs, gpu)
    engines.require_support(gpu)

    def load(plans: dict[str, bytes]) -> Backend:
        with gpu.current():
            try:
                runtime = engines.trt.Runtime(_logger(engines.trt))
            except TypeError:  # How the bindings report that the library gave them no runtime.
                raise _failure("TensorRT could not start") from None
            loaded = {name: _Engine(engines.trt, runtime, name, plan) for name, plan in plans.items()}

            def chain(part: OnnxGraphs) -> OpenNetwork:
                return partial(_Chain, [loaded[name] for name in part.stages])

            runner, passed_over = open_lanes(graphs, gpu, chain, threads)
        return Backend("tensorrt", runner, passed_over, gpu.number)

    if plans := engines.find():
        try:
            return load(plans)
        except GpuMemoryError:
            raise  # New engines would need as much.
        except BackendError as error:
            if not retry:
                raise BackendError(error, ". To try new engines, run `dtrt build`") from error
            _log.warning("The stored engines do not work here: %s.", error.without_hints)
    plans = engines.build()
    try:
        engines.keep(plans)  # Before their check, so that a failure does not cost a build on every load.
    except FolderError as error:
        _log.warning(
            "The new engines could not be stored, so the next load will build them again: %s",
            error.without_hints,
        )
    return load(plans)


class _Logged(threading.local):
    """The errors that TensorRT has logged in this thread."""

    def __init__(self) -> None:
        self.errors: list[str] = []


_LOGGED = _Logged()


@cache
def _logger(trt: Any) -> Any:
    """One for the process: TensorRT goes on using the first that it is given, even after its runtime has gone."""
    return error_logger(trt, lambda message: _LOGGED.errors.append(message))


def _failure(what: str) -> BackendError:
    reason = " ".join(" ".join(_LOGGED.errors).split())
    _LOGGED.errors.clear()
    kind = GpuMemoryError if re.search("out ?of ?memory", reason, re.IGNORECASE) else BackendError
    return kind(f"{what} ({reason})" if reason else what)


class _Engine:
    def __init__(self, trt: Any, runtime: Any, name: str, plan: bytes) -> None:
        self._engine = runtime.deserialize_cuda_engine(plan)
        self._trt, self._runtime, self._name = trt, runtime, name
        self.check(self._engine is not None, "load")
        tensors = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self.inputs = [
            name for name in tensors if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        ]
        self.outputs = {
            name: np.dtype(trt.nptype(self._engine.get_tensor_dtype(name)))
            for name in tensors
            if name not in self.inputs
        }
        self.most_workspace: int = self._engine.device_memory_size_v2
        self._configs: list[Any] = []  # They and the cache must outlive the contexts.
        # TensorRT-RTX compiles an engine's kernels in every new context, unless they share a cache.
        self._cache = self._config().create_runtime_cache() if trt.__name__ == RTX else None

    def context(self, *, one_shape: bool) -> Any:
        """A context with no workspace of its own, so that a lane's engines can share one."""
        trt = self._trt
        user_managed = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if trt.__name__ == RTX:
            config = self._config()
            config.set_execution_context_allocation_strategy(user_managed)
            self.check(config.set_runtime_cache(self._cache), "share its kernels")
            # A replay keeps the kernels that were captured, so it needs its best ones at once. Other lanes hardly
            # see a shape twice, and compile nothing while they serve.
            when = trt.DynamicShapesKernelSpecializationStrategy
            config.dynamic_shapes_kernel_specialization_strategy = when.EAGER if one_shape else when.NONE
            context = self._engine.create_execution_context(config)
        else:
            context = self._engine.create_execution_context(user_managed)
        self.check(context is not None, "start")
        return context

    def check(self, succeeded: bool, step: str, tensor: str = "") -> None:
        if not succeeded:
            raise _failure(f"the {self._name} engine refused to {step} {tensor}".rstrip())

    def checked(self, step: str, call: Any, *arguments: Any) -> Any:
        """Make a call that reports a failure only to the logger."""
        _LOGGED.errors.clear()
        result = call(*arguments)
        self.check(not _LOGGED.errors, step)
        return result

    def _config(self) -> Any:
        self._configs.append(self._engine.create_runtime_config())
        self.check(self._configs[-1] is not None, "start")
        return self._configs[-1]


class _Chain:
    """The engines in turn on one lane's stream."""

    def __init__(
        self, engines: list[_Engine], stream: Stream, largest: DeviceArrays, one_shape: bool
    ) -> None:
        self._stream = stream
        self._stages = [(engine, engine.context(one_shape=one_shape)) for engine in engines]
        self._between: dict[str, int] = {}
        """The address of each tensor between engines. The first batch to be bound is the largest, and sizes them."""
        self.bind(largest)
        sizes = []
        for engine, context in self._stages:
            exact = one_shape and engine.checked(
                "size its workspace", context.update_device_memory_size_for_shapes
            )
            sizes.append(exact or engine.most_workspace)
        workspace = stream.allocate(max(sizes))  # Only one engine runs at a time.
        for engine, context in self._stages:
            engine.checked("take its workspace", context.set_device_memory, workspace, max(sizes))

    def bind(self, arrays: DeviceArrays) -> None:
        arrays = dict(arrays)
        for engine, context in self._stages:
            for name in engine.inputs:
                engine.check(context.set_input_shape(name, arrays[name].shape), "take the shape of", name)
            for name in engine.outputs.keys() - arrays.keys():
                shape = tuple(context.get_tensor_shape(name))
                dtype = engine.outputs[name]
                engine.check(min(shape, default=-1) > 0, "work out the shape of", name)
                if name not in self._between:
                    self._between[name] = self._stream.allocate(aligned_size(shape, dtype))
                arrays[name] = DeviceArray(self._between[name], shape, dtype)
            for name in (*engine.inputs, *engine.outputs):
                engine.check(
                    context.set_tensor_address(name, arrays[name].address), "take the address of", name
                )

    def enqueue(self, *, capturing: bool = False) -> None:
        for engine, context in self._stages:
            engine.check(context.execute_async_v3(int(self._stream.handle)), "run")

    def close(self) -> None:
        self._stages.clear()  # A tuple lets go of its last item first, so each context goes before its engine.
