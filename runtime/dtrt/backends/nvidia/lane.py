"""A lane takes one batch at a time through the network, on a stream and in buffers of its own.

A batch is one copy to the GPU, the network's kernels, and one copy back. The buffers are allocated when the lane opens.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from dtrt.arrays import Floats, Tensors
from dtrt.backends.nvidia.mirror import Mirror
from dtrt.backends.nvidia.streams import DeviceArray, Stream, aligned_size
from dtrt.backends.split import Table, table_capacity, with_own_rows
from dtrt.features.axes import Output, pad
from dtrt.storage.graphs import OnnxGraphs

DeviceArrays = dict[str, DeviceArray]


class DeviceNetwork(Protocol):
    """What TensorRT and ONNX Runtime each give a lane: the network, from device memory to device memory."""

    def bind(self, arrays: DeviceArrays) -> None:
        """Say where the inputs and outputs of the next runs are."""

    def enqueue(self, *, capturing: bool = False) -> None:
        """Put one run on the stream. While it is being captured, nothing may wait for the stream."""

    def close(self) -> None: ...


OpenNetwork = Callable[[Stream, DeviceArrays, bool], DeviceNetwork]
"""Takes the stream, the arrays of the largest batch, and whether every batch will have just those shapes."""


class Lane:
    """Takes a batch of up to `size`. A `replayed` lane pads each batch to that, and runs it as one CUDA graph."""

    def __init__(
        self, stream: Stream, graphs: OnnxGraphs, open_network: OpenNetwork, size: int, *, replayed: bool
    ) -> None:
        self.batch_size, self._stream, self._counted = size, stream, graphs.counted
        inputs, outputs = graphs.reference(1)
        self._dtypes = {name: array.dtype for name, array in inputs.items()}
        self._largest = graphs.input_shapes(size)
        input_size = sum(aligned_size(shape, self._dtypes[name]) for name, shape in self._largest.items())
        self._pinned_inputs = stream.pin(input_size)
        self._device_inputs = stream.allocate(input_size)

        self._outputs: DeviceArrays = {}
        for name, array in outputs.items():
            shape = (size, *array.shape[1:])
            self._outputs[name] = DeviceArray(
                stream.allocate(aligned_size(shape, array.dtype)), shape, array.dtype
            )
        self._pinned_output = stream.pin(
            max(aligned_size(one.shape, one.dtype) for one in self._outputs.values())
        )
        self._mirror = None
        if graphs.part == "head" and not replayed:
            rows = table_capacity(graphs.folder.manifest.nodes, graphs.row_bytes)
            self._mirror = Mirror(stream, rows * graphs.row_bytes, self._pinned_inputs)

        self._full = self._lay_out(self._largest)
        self._network = open_network(stream, self._full[0], replayed)
        stream.on_close(self._network.close)
        self._replay: Callable[[], None] | None = None
        if replayed:
            full_batch = graphs.reference(size)[0]
            for _ in range(2):  # The first runs allocate and compile, which a graph cannot hold.
                self.run(full_batch, graphs.outputs[0])
            self._replay = stream.capture(partial(self._network.enqueue, capturing=True))

    def look_up(self, table: Table, inputs: Tensors) -> Floats:
        on_device = self._mirror.of(table) if self._mirror else None
        if on_device is None:
            return self.run(with_own_rows(table, inputs), "logits")
        return self._run(inputs, "logits", {"table": on_device})

    def run(self, inputs: Tensors, output: Output) -> Floats:
        return self._run(inputs, output, {})

    def _run(self, inputs: Tensors, output: Output, on_device: DeviceArrays) -> Floats:
        sent = [name for name in self._largest if name not in on_device]
        arrays, size = self._full
        if not self._replay:
            arrays, size = self._lay_out({name: inputs[name].shape for name in sent})
        for name in sent:
            address, shape, dtype = arrays[name]
            pinned = np.ndarray(shape, dtype, self._pinned_inputs, address - self._device_inputs)
            pad(pinned, name, inputs[name])
        address, shape, dtype = arrays[output]
        result: Floats = np.ndarray((len(inputs[self._counted]), *shape[1:]), dtype, self._pinned_output)

        with self._stream.gpu.current():
            try:
                self._stream.upload(self._device_inputs, self._pinned_inputs[:size])
                if self._replay:
                    self._replay()
                else:
                    self._network.bind(arrays | on_device)
                    self._network.enqueue()
                self._stream.download(result, address)
            finally:
                # Also after a failure, or the next batch would overwrite buffers that are still being read.
                self._stream.wait()
        return result.copy()

    def _lay_out(self, shapes: dict[str, tuple[int, ...]]) -> tuple[DeviceArrays, int]:
        """Where the inputs and outputs of one batch go, and the bytes that the inputs take, end to end."""
        arrays = {}
        size = 0
        for name, shape in shapes.items():
            arrays[name] = DeviceArray(self._device_inputs + size, shape, self._dtypes[name])
            size += aligned_size(shape, self._dtypes[name])
        for name, array in self._outputs.items():
            arrays[name] = array._replace(shape=(shapes[self._counted][0], *array.shape[1:]))
        return arrays, size
