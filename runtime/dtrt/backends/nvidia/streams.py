"""A CUDA stream, with the memory and the graphs that are used on it. Its GPU must be the thread's current one."""

import ctypes
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dtrt.backends.nvidia.gpu import Gpu
from dtrt.errors import BackendError

_ALIGNMENT = 256


class DeviceArray(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def aligned_size(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    return math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT) * _ALIGNMENT


class Stream:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._releases = ExitStack()
        self.handle = self._own(
            "cuStreamCreate", "cuStreamDestroy", gpu.cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
        )

    def allocate(self, size: int) -> int:
        """The address of device memory that lasts until the stream is closed."""
        return int(self._own("cuMemAlloc", "cuMemFree", max(size, _ALIGNMENT)))

    def pin(self, size: int) -> NDArray[np.uint8]:
        """Bytes of host memory that the GPU copies while it computes. They last until the stream is closed."""
        address = int(self._own("cuMemAllocHost", "cuMemFreeHost", size))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def upload(self, device: int, host: NDArray[Any]) -> None:
        self.gpu.call("cuMemcpyHtoDAsync", device, host.ctypes.data, host.nbytes, self.handle)

    def download(self, host: NDArray[Any], device: int) -> None:
        self.gpu.call("cuMemcpyDtoHAsync", host.ctypes.data, device, host.nbytes, self.handle)

    def wait(self) -> None:
        self.gpu.call("cuStreamSynchronize", self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """What `enqueue` puts on the stream, as one launch of a CUDA graph."""
        # The stricter modes would fail the host program's other threads if they allocated meanwhile.
        relaxed = self.gpu.cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        self.gpu.call("cuStreamBeginCapture", self.handle, relaxed)
        try:
            enqueue()
        finally:
            graph = self._own("cuStreamEndCapture", "cuGraphDestroy", self.handle)
        if self._needs_host(graph):
            raise BackendError("the library works on the host during a run, which a replay cannot repeat")
        ready = self._own("cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        return partial(self.gpu.call, "cuGraphLaunch", ready, self.handle)

    def on_close(self, release: Callable[[], None]) -> None:
        self._releases.callback(release)

    def close(self) -> None:
        """Release everything, the newest first."""
        self._releases.close()

    def _own(self, create: str, destroy: str, *arguments: Any) -> Any:
        made = self.gpu.call(create, *arguments)
        self._releases.callback(getattr(self.gpu.cuda, destroy), made)
        return made

    def _needs_host(self, graph: Any) -> bool:
        """Whether a graph calls the host or reads its memory, which may have been reused by the time of a replay."""
        cuda = self.gpu.cuda
        _, _, count = cuda.cuGraphGetNodes(graph, 0)
        for node in self.gpu.call("cuGraphGetNodes", graph, count):
            kind = self.gpu.call("cuGraphNodeGetType", node)
            if kind == cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_HOST:
                return True
            if kind == cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEMCPY:
                copy = self.gpu.call("cuGraphMemcpyNodeGetParams", node)
                if copy.srcMemoryType == cuda.CUmemorytype.CU_MEMORYTYPE_HOST:
                    return True
        return False
