"""One NVIDIA GPU, through the driver's own interface, which serves CUDA 12 and CUDA 13 libraries alike."""

import ctypes
import functools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dtrt.errors import BackendError, GpuMemoryError, Hint, InputError, UnavailableError
from dtrt.extras import require

_OLDEST_DRIVER = {12: 525, 13: 580}
_OLDEST_FOR_CUDA_13 = (7, 5)
OPENING = threading.Lock()
"""Held while a network opens. A new session waits for the whole GPU, which would break another's graph capture."""


def device_number(device: object) -> int | None:
    """The GPU that a user names as 1, "1", "cuda:1" or a torch.device. None, "auto" and "cuda" give no number."""
    if device is None or str(device) in ("auto", "cuda"):
        return None
    if match := re.fullmatch(r"(?:cuda:)?([0-9]{1,4})", str(device)):
        return int(match[1])
    on_cpu = Hint(" Use {} for the CPU.", "backend", "cpu") if str(device) == "cpu" else ""
    raise InputError(f"{device!r} is not an NVIDIA GPU. Give its number, as in 1 or cuda:1.", on_cpu)


class Gpu:
    """With no number, it is the calling thread's current GPU, or else the first. `extra` is named if one is missing."""

    def __init__(self, number: int | None, extra: str) -> None:
        _start_driver()
        self.cuda = require("cuda.bindings.driver", extra)
        count = self.call("cuDeviceGetCount")
        if number is None:
            status, current = self.cuda.cuCtxGetDevice()
            number = int(current) if status == self.cuda.CUresult.CUDA_SUCCESS else 0
        if number >= count:
            raise InputError(f"There is no GPU {number}. This process sees {count}, numbered from 0.")
        self.number = number
        self._device = self.call("cuDeviceGet", number)
        self.name: str = self.call("cuDeviceGetName", 256, self._device).partition(b"\0")[0].decode()
        self.capability = (
            self._attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")

    def call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self.cuda, function)(*arguments)
        except RuntimeError as error:  # How the bindings say that the driver lacks a function.
            raise UnavailableError(f"the NVIDIA driver is too old ({error}). Upgrade it") from error
        if status == self.cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise GpuMemoryError(
                f"the GPU is out of memory ({function}). Free some", Hint(", or choose another {}", "device")
            )
        if status != self.cuda.CUresult.CUDA_SUCCESS:
            raise BackendError(f"{function} failed with {status.name}")
        return results[0] if results else None

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this the thread's GPU, and afterwards give the thread back the one that it had."""
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.cuda.cuCtxPopCurrent()

    def require_cuda(self, major: int, library: str, extra: str) -> None:
        """Refuse a library built for a CUDA that the driver or the GPU cannot run, and name the way out."""
        driver = self.call("cuDriverGetVersion") // 1000
        other_build = f"the '{extra}-cu12' extra in place of '{extra}', in a new environment"
        if major >= 13 and self.capability < _OLDEST_FOR_CUDA_13:
            raise UnavailableError(
                f"{library} is built for CUDA {major}, which leaves out the {self.name}. Install {other_build}"
            )
        if driver < major:
            newer = (
                f"driver {_OLDEST_DRIVER[major]} or later" if major in _OLDEST_DRIVER else "a newer driver"
            )
            raise UnavailableError(
                f"{library} is built for CUDA {major}, and the driver runs CUDA {driver}. Install {newer}",
                f", or {other_build}" if driver == 12 else "",
            )

    @functools.cached_property
    def _context(self) -> Any:
        # TensorRT, ONNX Runtime and PyTorch all use the primary context. As they do, this keeps it for good.
        return self.call("cuDevicePrimaryCtxRetain", self._device)

    def _attribute(self, name: str) -> int:
        attribute = getattr(self.cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", attribute, self._device))


def _start_driver() -> None:
    """Needs no package, so that a host with no GPU is told so first, and imports nothing for it."""
    try:
        status = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0)
    except OSError as error:
        raise UnavailableError(
            "there is no NVIDIA driver. Install one", Hint(", or use {}", "backend", "cpu")
        ) from error
    if status:
        raise UnavailableError(
            f"the NVIDIA driver finds no usable GPU (error {status})", Hint(". Use {}", "backend", "cpu")
        )
