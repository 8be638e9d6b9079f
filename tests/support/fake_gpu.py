"""A test double for TensorRT and the CUDA runtime. It computes with ONNX Runtime and is no evidence about a GPU.

Each call is checked against the signature of the real binding, and enums are the real ones. Like a GPU, it queues
work until the stream is synchronised, keeps device memory out of the host's reach, and refuses bad shapes.
"""

import ast
import functools
import inspect
import itertools
import json
import re
import sys
import types
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from dtrt.backends import engines
from dtrt.backends.ort import Session


def real_signatures(function):
    """Cython gives a signature. pybind11 lists its overloads in the docstring."""
    try:
        return [inspect.signature(function)]
    except ValueError:
        signatures = []
        for listed in re.findall(r"^(?:\d+\. )?\w+\((self.*)\) -> ", function.__doc__, re.MULTILINE):
            arguments = ast.parse(f"def f({re.sub(r'<[^>]*>', 'None', listed)}): pass").body[0].args
            required = len(arguments.args) - len(arguments.defaults)
            kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
            parameters = [
                inspect.Parameter(argument.arg, kind, default=empty if index < required else None)
                for index, argument in enumerate(arguments.args)
            ]
            signatures.append(inspect.Signature(parameters[1:]))
        return signatures


def accepts(signature, args, kwargs):
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


class Checked:
    """Lets through only the names and calls that `real` has."""

    def __init__(self, fake, real, calls):
        self._fake, self._real, self._calls = fake, real, calls

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if not hasattr(self._fake, name):
            assert not inspect.isroutine(real) or name == "nptype", f"the double lacks {name}"
            return real
        fake = getattr(self._fake, name)
        if not callable(fake):
            return fake
        signatures = real_signatures(real.__init__ if isinstance(real, type) else real)

        @functools.wraps(fake)
        def call(*args, **kwargs):
            assert any(accepts(signature, args, kwargs) for signature in signatures), (
                f"{name}{args} does not fit"
            )
            self._calls[name] += 1
            return fake(*args, **kwargs)

        return call


class Device:
    """The CUDA runtime."""

    def __init__(self, real):
        self.status, self.kinds = real.cudaError_t, real.cudaMemcpyKind
        self.memory, self.pinned, self.queues, self.capturing, self.graphs = {}, {}, {}, set(), {}
        self.handles, self.refuse_to_capture, self.most_busy = itertools.count(77), False, 0
        self.gpus, self.out_of_memory = 1, False

    def cudaGetDeviceCount(self):
        return (self.status.cudaSuccess, self.gpus) if self.gpus else (self.status.cudaErrorNoDevice, None)

    def cudaStreamCreateWithFlags(self, flags):
        self.queues[stream := next(self.handles)] = []
        return self.status.cudaSuccess, stream

    def cudaStreamDestroy(self, stream):
        return (self.status.cudaSuccess,)

    def cudaMalloc(self, size):
        if self.out_of_memory:
            return self.status.cudaErrorMemoryAllocation, None
        address = 2**60 + 2**40 * next(self.handles)
        self.memory[address] = np.full(size, 0xFF, np.uint8)  # NaN, as any float.
        return self.status.cudaSuccess, address

    def cudaMallocHost(self, size):
        block = np.full(size, 0xFF, np.uint8)
        self.pinned[block.ctypes.data] = block
        return self.status.cudaSuccess, block.ctypes.data

    def cudaFree(self, address):
        del self.memory[address]
        return (self.status.cudaSuccess,)

    def cudaFreeHost(self, address):
        del self.pinned[address]
        return (self.status.cudaSuccess,)

    def cudaMemcpyAsync(self, dst, src, count, kind, stream):
        up = kind == self.kinds.cudaMemcpyHostToDevice
        target, source = (self.memory, self.pinned) if up else (self.pinned, self.memory)
        self.queues[stream].append(lambda: np.copyto(span(target, dst, count), span(source, src, count)))
        return (self.status.cudaSuccess,)

    def cudaStreamSynchronize(self, stream):
        assert stream not in self.capturing
        self.most_busy = max(self.most_busy, sum(map(bool, list(self.queues.values()))))
        while self.queues[stream]:
            self.queues[stream][0]()
            self.queues[stream].pop(0)
        return (self.status.cudaSuccess,)

    def cudaStreamBeginCapture(self, stream, mode):
        assert not self.queues[stream]
        self.capturing.add(stream)
        return (self.status.cudaSuccess,)

    def cudaStreamEndCapture(self, stream):
        self.capturing.remove(stream)
        work, self.queues[stream] = self.queues[stream], []
        if self.refuse_to_capture:
            return self.status.cudaErrorStreamCaptureInvalidated, None
        self.graphs[graph := next(self.handles)] = work
        return self.status.cudaSuccess, graph

    def cudaGraphInstantiate(self, graph, flags):
        self.graphs[ready := next(self.handles)] = self.graphs[graph]
        return self.status.cudaSuccess, ready

    def cudaGraphLaunch(self, graphExec, stream):
        self.queues[stream] += self.graphs[graphExec]
        return (self.status.cudaSuccess,)

    def cudaGraphDestroy(self, graph):
        del self.graphs[graph]
        return (self.status.cudaSuccess,)

    cudaGraphExecDestroy = cudaGraphDestroy

    def cudaGetLastError(self):
        return (self.status.cudaSuccess,)


def span(blocks, address, size):
    (found,) = [
        block[address - base : address - base + size]
        for base, block in list(blocks.items())
        if base <= address and address + size <= base + len(block)
    ]
    return found


class Engine:
    def __init__(self, gpu, profile, graph):
        self.gpu, self.profile, self.session = gpu, profile, Session(graph)
        model = onnx.load_from_string(graph).graph
        self.tensors = {value.name: value.type.tensor_type for value in (*model.input, *model.output)}
        self.num_io_tensors = len(self.tensors)

    def dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.tensors[name].elem_type)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        return self.gpu.real.TensorIOMode.INPUT if name in self.profile else self.gpu.real.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return getattr(self.gpu.real, self.dtype(name).name)

    def create_execution_context(self, strategy):
        assert strategy == self.gpu.real.ExecutionContextAllocationStrategy.USER_MANAGED
        return Checked(Context(self), self.gpu.real.IExecutionContext, self.gpu.calls)


class Context:
    def __init__(self, engine):
        self.engine, self.shapes, self.addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        low, _, high = self.engine.profile[name]
        self.shapes[name] = tuple(shape)
        return len(shape) == len(low) and all(a <= b <= c for a, b, c in zip(low, shape, high, strict=True))

    def get_tensor_shape(self, name):
        sizes = {
            axis.dim_param: size
            for tensor, shape in self.shapes.items()
            for axis, size in zip(self.engine.tensors[tensor].shape.dim, shape, strict=True)
        }
        axes = self.engine.tensors[name].shape.dim
        return self.engine.gpu.real.Dims([axis.dim_value or sizes.get(axis.dim_param, -1) for axis in axes])

    def set_tensor_address(self, name, memory):
        self.addresses[name] = memory
        return memory > 0 and memory % 256 == 0

    def update_device_memory_size_for_shapes(self):
        return 64 * max(shape[0] for shape in self.shapes.values())

    def set_device_memory(self, memory, size):
        self.workspace = memory, size

    def execute_async_v3(self, stream_handle):
        engine, gpu = self.engine, self.engine.gpu
        if gpu.refuse_to_run or self.addresses.keys() != engine.tensors.keys():
            return False
        shapes, addresses, workspace = dict(self.shapes), dict(self.addresses), self.workspace
        assert workspace[1] >= self.update_device_memory_size_for_shapes()

        def tensor(name, shape):
            size = int(np.prod(shape)) * engine.dtype(name).itemsize
            return span(gpu.device.memory, addresses[name], size).view(engine.dtype(name)).reshape(shape)

        def run():
            assert shapes == self.shapes, "a captured context must not change"
            span(gpu.device.memory, *workspace)
            inputs = {name: tensor(name, shape) for name, shape in shapes.items()}
            for name, result in engine.session.run_for(inputs, engine.session.outputs).items():
                tensor(name, result.shape)[...] = result + gpu.error

        gpu.device.queues[stream_handle].append(run)
        return True


class Gpu:
    """The TensorRT module, with switches for the ways in which a GPU goes wrong."""

    def __init__(self, real, cuda):
        self.real, self.device, self.calls = real, Device(cuda), Counter()
        self.__name__, self.__version__ = "tensorrt", "11.0.0"
        self.card, self.error, self.refuse_to_run, self.builds = "first card", 0, False, 0

    def Runtime(self, logger):
        return Checked(self, self.real.Runtime, self.calls)

    def deserialize_cuda_engine(self, serialized_engine):
        header, graph = serialized_engine.split(b"\n", 1)
        card, profile = json.loads(header)
        return (
            Checked(Engine(self, profile, graph), self.real.ICudaEngine, self.calls)
            if card == self.card
            else None
        )

    def build(self, flavour, jobs):
        self.builds += 1
        for job in jobs:
            header = json.dumps([self.card, job["shapes"]]).encode()
            Path(job["engine"]).write_bytes(header + b"\n" + Path(job["onnx"]).read_bytes())


def install(monkeypatch):
    real, cuda = pytest.importorskip("tensorrt_rtx"), pytest.importorskip("cuda.bindings.runtime")
    gpu = Gpu(real, cuda)
    for name, fake, original in (("tensorrt", gpu, real), ("cuda.bindings.runtime", gpu.device, cuda)):
        module = types.ModuleType(name)
        module.__spec__ = original.__spec__
        module.__getattr__ = Checked(fake, original, gpu.calls).__getattr__
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(engines, "_run_builder", gpu.build)
    return gpu
