"""A lane takes one batch at a time through the chain of engines, on a stream and in buffers of its own.

Only the inputs and the wanted output cross to or from the host.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from dtrt.arrays import Floats, Tensors
from dtrt.backends.cuda_memory import ALIGNMENT, Buffer, Stream
from dtrt.batches import Output
from dtrt.errors import BackendError

Shapes = dict[str, tuple[int, ...]]


class Engine:
    def __init__(self, trt: Any, runtime: Any, name: str, plan: bytes, reason: Callable[[], str]) -> None:
        self.name, self._trt, self._reason = name, trt, reason
        self._engine = runtime.deserialize_cuda_engine(plan)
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

    def context(self) -> Any:
        # Left to itself, each context would take enough memory for the largest batch.
        context = self._engine.create_execution_context(
            self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        self.check(context is not None, "start")
        return context

    def check(self, succeeded: bool, step: str, tensor: str = "") -> None:
        if not succeeded:
            raise BackendError(f"the {self.name} engine refused to {step} {tensor}".rstrip() + self._reason())


class Lane:
    def __init__(self, engines: list[Engine]) -> None:
        self._stream = stream = Stream()
        self._stages = [(engine, engine.context(), Buffer(stream)) for engine in engines]
        self._pinned_inputs, self._pinned_output = Buffer(stream, pinned=True), Buffer(stream, pinned=True)
        self._device_inputs = Buffer(stream)
        self._device_outputs: dict[str, Buffer] = defaultdict(lambda: Buffer(stream))
        self._bound: tuple[Shapes, Output] | None = None
        self._replay: Callable[[], None] | None = None

    def run(self, inputs: Tensors, output: Output, padded: Shapes | None = None) -> Floats:
        """A lane that is always given the same `padded` shapes and output replays its work as one CUDA graph."""
        shapes = padded or {name: array.shape for name, array in inputs.items()}
        fresh = self._bound != (shapes, output)
        if fresh:
            self._bound = self._replay = None
            self._bind(inputs, shapes, output)
        for name, array in inputs.items():
            target = self._pinned_inputs.view(self._offsets[name], shapes[name], array.dtype)
            if padded:
                target.fill(-1 if name == "neighbours" else 0)
            target[tuple(map(slice, array.shape))] = array
        try:
            (self._replay or self._enqueue)()
        finally:
            # Also after a failure, or the next batch would overwrite buffers that are still being read.
            self._stream.wait()
        result = self._pinned_output.view(0, *self._result)[: len(inputs["pairs"])].copy()
        if fresh and padded:  # After one plain run, which does the set-up that a graph cannot hold.
            self._replay = self._stream.captured(self._enqueue)
        self._bound = shapes, output
        return result

    def _bind(self, inputs: Tensors, shapes: Shapes, output: Output) -> None:
        self._offsets, self._size = {}, 0
        for name, array in inputs.items():
            self._offsets[name] = self._size
            self._size += -(-math.prod(shapes[name]) * array.itemsize // ALIGNMENT) * ALIGNMENT
        self._pinned_inputs.reserve(self._size)
        device = self._device_inputs.reserve(self._size)
        placed = {name: (device + offset, shapes[name]) for name, offset in self._offsets.items()}
        for engine, context, workspace in self._stages:
            for name in engine.inputs:
                engine.check(context.set_input_shape(name, placed[name][1]), "take the shape of", name)
            for name, dtype in engine.outputs.items():
                shape = tuple(context.get_tensor_shape(name))
                engine.check(min(shape, default=-1) > 0, "work out the shape of", name)
                placed[name] = self._device_outputs[name].reserve(math.prod(shape) * dtype.itemsize), shape
            for name in (*engine.inputs, *engine.outputs):
                engine.check(context.set_tensor_address(name, placed[name][0]), "take the address of", name)
            size = max(context.update_device_memory_size_for_shapes(), ALIGNMENT)
            context.set_device_memory(workspace.reserve(size), size)
        address, shape = placed[output]
        self._result = shape, engine.outputs[output]
        size = math.prod(shape) * engine.outputs[output].itemsize
        self._download = self._pinned_output.reserve(size), address, size

    def _enqueue(self) -> None:
        self._stream.upload(self._device_inputs.address, self._pinned_inputs.address, self._size)
        for engine, context, _ in self._stages:
            engine.check(context.execute_async_v3(int(self._stream.handle)), "run")
        self._stream.download(*self._download)
