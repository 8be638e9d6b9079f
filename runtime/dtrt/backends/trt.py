"""Run the chain of engines with TensorRT. Only the inputs and the wanted output cross to or from the host."""

import logging
import math
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from dtrt.arrays import Floats, Tensors
from dtrt.backends.cuda_memory import ALIGNMENT, Buffer, Stream
from dtrt.backends.engines import Engines, tensorrt_flavours
from dtrt.batches import Output
from dtrt.errors import BackendError
from dtrt.exported import Exported

_log = logging.getLogger(__name__)


def open_engines(exported: Exported) -> "EngineChain":
    """The folder's engines if they load and are right, or else new ones."""
    tensorrt_flavours()
    stream = Stream()  # Before importing TensorRT, which is slow, and succeeds with no GPU.
    engines = Engines(exported)

    def load(plans: dict[str, bytes]) -> EngineChain:
        chain = EngineChain(engines.trt, stream, plans, engines.max_pairs)
        exported.verify(chain)
        return chain

    if plans := engines.find():
        try:
            return load(plans)
        except BackendError as error:
            _log.warning("The stored engines do not work here (%s).", error)
    chain = load(plans := engines.build())
    try:
        engines.keep(plans)
    except OSError as error:
        _log.warning("The new engines could not be stored, so the next load will build them again: %s", error)
    return chain


class _Stage:
    def __init__(self, trt: Any, runtime: Any, name: str, plan: bytes) -> None:
        self.name = name
        self.engine = runtime.deserialize_cuda_engine(plan)
        if self.engine is None:
            raise BackendError(f"the {name} engine does not load: it is for another GPU or TensorRT version")
        self.context = self.engine.create_execution_context()
        if self.context is None:
            raise BackendError(f"the {name} engine does not start: the GPU is unsupported or out of memory")
        tensors = [self.engine.get_tensor_name(index) for index in range(self.engine.num_io_tensors)]
        self.inputs = [
            name for name in tensors if self.engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        ]
        self.outputs = {
            name: np.dtype(trt.nptype(self.engine.get_tensor_dtype(name)))
            for name in tensors
            if name not in self.inputs
        }

    def check(self, succeeded: bool, step: str, tensor: str = "") -> None:
        if not succeeded:
            raise BackendError(f"the {self.name} engine refused to {step} {tensor}".rstrip())


class EngineChain:
    def __init__(self, trt: Any, stream: Stream, plans: dict[str, bytes], batch_pairs: int) -> None:
        self.batch_pairs = batch_pairs
        self._logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
        self._runtime = trt.Runtime(self._logger)
        self._stages = [_Stage(trt, self._runtime, name, plan) for name, plan in plans.items()]
        self._stream = stream
        self._pinned_inputs, self._pinned_output = Buffer(stream, pinned=True), Buffer(stream, pinned=True)
        self._device_inputs = Buffer(stream)
        self._device_outputs: dict[str, Buffer] = defaultdict(lambda: Buffer(stream))
        # Contexts and buffers serve one batch at a time. Other threads build features meanwhile.
        self._lock = threading.Lock()

    def run(self, inputs: Tensors, output: Output) -> Floats:
        with self._lock:
            try:
                placed = self._upload(inputs)
                for stage in self._stages:
                    self._enqueue(stage, placed)
                address, shape = placed[output]
                dtype = self._stages[-1].outputs[output]
                size = math.prod(shape) * dtype.itemsize
                self._stream.download(self._pinned_output.reserve(size), address, size)
            finally:
                # Also after a failure, or the next batch would overwrite buffers that are still being read.
                self._stream.wait()
            return self._pinned_output.view(0, shape, dtype).copy()

    def _upload(self, inputs: Tensors) -> dict[str, tuple[int, tuple[int, ...]]]:
        """Send every input in one copy, and give each one's device address and shape."""
        offsets, size = {}, 0
        for name, array in inputs.items():
            offsets[name] = size
            size += -(-array.nbytes // ALIGNMENT) * ALIGNMENT
        host, device = self._pinned_inputs.reserve(size), self._device_inputs.reserve(size)
        for name, array in inputs.items():
            self._pinned_inputs.view(offsets[name], array.shape, array.dtype)[...] = array
        self._stream.upload(device, host, size)
        return {name: (device + offsets[name], array.shape) for name, array in inputs.items()}

    def _enqueue(self, stage: _Stage, placed: dict[str, tuple[int, tuple[int, ...]]]) -> None:
        context = stage.context
        for name in stage.inputs:
            stage.check(context.set_input_shape(name, placed[name][1]), "take the shape of", name)
        for name, dtype in stage.outputs.items():
            shape = tuple(context.get_tensor_shape(name))
            stage.check(min(shape, default=-1) > 0, "work out the shape of", name)
            placed[name] = self._device_outputs[name].reserve(math.prod(shape) * dtype.itemsize), shape
        for name in (*stage.inputs, *stage.outputs):
            stage.check(context.set_tensor_address(name, placed[name][0]), "take the address of", name)
        stage.check(context.execute_async_v3(int(self._stream.handle)), "run")
