"""What every backend provides."""

import ctypes
import os
import weakref
from dataclasses import dataclass, field
from typing import Protocol

from dtrt.arrays import Floats, Tensors
from dtrt.errors import BackendError
from dtrt.features.axes import Output

_ON_A_GPU: "weakref.WeakSet[Runner]" = weakref.WeakSet()


class Runner(Protocol):
    """Named arrays in, one array out. Threads may share one, and the result is the caller's to keep."""

    batch_size: int
    """The most pairs in a batch. For the part of a network that sees one node, the most views."""

    def run(self, inputs: Tensors, output: Output) -> Floats: ...


@dataclass(frozen=True)
class Backend:
    """A runner that has passed its checks, with what users may ask about it."""

    name: str
    runner: Runner
    passed_over: dict[str, str] = field(default_factory=dict)
    """Each faster backend or route that was tried and not taken, and why."""
    device: int | None = None
    """The NVIDIA GPU's number."""
    cpu_runner: Runner | None = None
    """The CPU, where `auto` took a GPU."""
    cpu_below: int = 0
    """A call of fewer pairs is done there before the GPU could reply."""
    used: set[str] = field(default_factory=set)
    """The backends that calls have really gone to."""
    process: int = field(default_factory=os.getpid)

    def __post_init__(self) -> None:
        if self.name != "cpu":
            _ON_A_GPU.add(self.runner)

    def runner_for(self, pairs: int) -> Runner:
        if self.cpu_runner and pairs < self.cpu_below:
            self.used.add("cpu")
            return self.cpu_runner
        self.used.add(self.name)
        return self.runner

    def here(self) -> "Backend":
        """The backend for this process. A GPU's context does not survive a fork."""
        if self.name == "cpu" or self.process == os.getpid():
            return self
        if self.cpu_runner is None:
            raise BackendError(
                f"Backend {self.name} cannot be used after a fork. Load the Scorer in each worker."
            )
        return Backend("cpu", self.cpu_runner, self.passed_over | {self.name: "it was opened before a fork"})


def _never_free() -> None:
    """The child of a fork must not call into its parent's GPU, which the libraries would do to free a runner."""
    for runner in _ON_A_GPU:
        # Unlike a list, this also holds while Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free)
