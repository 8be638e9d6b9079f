"""A CUDA stream, and buffers that grow when needed and are otherwise reused."""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtrt.errors import BackendError, UnavailableError
from dtrt.extras import require

ALIGNMENT = 256


class Stream:
    def __init__(self) -> None:
        self.cuda = require("cuda.bindings.runtime", "trt")
        try:
            count = self.call("cudaGetDeviceCount")
        except (BackendError, RuntimeError) as error:
            raise UnavailableError(f"there is no usable NVIDIA GPU ({error}). Use --backend cpu") from error
        if not count:
            raise UnavailableError("there is no NVIDIA GPU. Use --backend cpu")
        self.handle = self.call("cudaStreamCreateWithFlags", self.cuda.cudaStreamNonBlocking)
        weakref.finalize(self, self.cuda.cudaStreamDestroy, self.handle)

    def call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self.cuda, function)(*arguments)
        if status != self.cuda.cudaError_t.cudaSuccess:
            raise BackendError(f"{function} failed with {status.name}")
        return results[0] if results else None

    def upload(self, device: int, host: int, size: int) -> None:
        self.call(
            "cudaMemcpyAsync",
            device,
            host,
            size,
            self.cuda.cudaMemcpyKind.cudaMemcpyHostToDevice,
            self.handle,
        )

    def download(self, host: int, device: int, size: int) -> None:
        self.call(
            "cudaMemcpyAsync",
            host,
            device,
            size,
            self.cuda.cudaMemcpyKind.cudaMemcpyDeviceToHost,
            self.handle,
        )

    def captured(self, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        """What `enqueue` puts on the stream, as one launch of a CUDA graph. None if it cannot be captured."""
        self.call(
            "cudaStreamBeginCapture",
            self.handle,
            self.cuda.cudaStreamCaptureMode.cudaStreamCaptureModeRelaxed,
        )
        try:
            try:
                enqueue()
            finally:
                graph = self.call("cudaStreamEndCapture", self.handle)
            weakref.finalize(self, self.cuda.cudaGraphDestroy, graph)
            ready = self.call("cudaGraphInstantiate", graph, 0)
        except BackendError:
            self.cuda.cudaGetLastError()
            return None
        weakref.finalize(self, self.cuda.cudaGraphExecDestroy, ready)
        return partial(self.call, "cudaGraphLaunch", ready, self.handle)

    def wait(self) -> None:
        self.call("cudaStreamSynchronize", self.handle)


class Buffer:
    """Device memory, or pinned host memory. Growing it discards its content."""

    def __init__(self, stream: Stream, *, pinned: bool = False) -> None:
        self._stream = stream
        self._allocate, self._free = (
            ("cudaMallocHost", "cudaFreeHost") if pinned else ("cudaMalloc", "cudaFree")
        )
        self._release: Any = lambda: None
        self._capacity = self.address = 0

    def reserve(self, size: int) -> int:
        if size > self._capacity:
            self._release()
            self._capacity = 0  # Stays so if the allocation fails.
            capacity = max(1 << (size - 1).bit_length(), ALIGNMENT)
            self.address = int(self._stream.call(self._allocate, capacity))
            self._capacity = capacity
            self._release = weakref.finalize(self, getattr(self._stream.cuda, self._free), self.address)
        return self.address

    def view(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Part of a pinned buffer, as an array that lasts until the buffer next grows."""
        memory = (ctypes.c_byte * self._capacity).from_address(self.address)
        return np.ndarray(shape, dtype, memoryview(memory), offset)
