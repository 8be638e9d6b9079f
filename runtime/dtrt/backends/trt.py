"""Run the chain of engines with TensorRT."""

import logging
import threading
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from dtrt.arrays import Floats, Tensors
from dtrt.backends.cuda_memory import Stream
from dtrt.backends.engines import Engines, tensorrt_flavours
from dtrt.backends.lanes import Engine, Lane
from dtrt.backends.trt_builder import error_logger
from dtrt.batches import Output
from dtrt.errors import BackendError, FolderError
from dtrt.exported import Exported

_LANES = 3  # One batch can arrive and another leave while a third computes.
# Launching the kernels of a small batch takes longer than running them, so it is padded to one of these sizes.
_BUCKETS = (1, 8, 64, 512)
_log = logging.getLogger(__name__)


def open_engines(exported: Exported) -> "EngineChain":
    """The folder's engines if they load and are right, or else new ones."""
    tensorrt_flavours()
    Stream()  # Before importing TensorRT, which is slow, and succeeds with no GPU.
    engines = Engines(exported)

    def load(plans: dict[str, bytes]) -> EngineChain:
        chain = EngineChain(exported, engines.trt, plans, engines.max_pairs)
        buckets, chain.buckets = chain.buckets, ()
        exported.verify(chain)
        chain.buckets = buckets
        for _ in range(2):  # The second time is the graph's replay.
            exported.verify(chain)
        return chain

    if plans := engines.find():
        try:
            return load(plans)
        except BackendError as error:
            _log.warning("The stored engines do not work here: %s.", error)
    chain = load(plans := engines.build())
    try:
        engines.keep(plans)
    except FolderError as error:
        _log.warning("The new engines could not be stored, so the next load will build them again: %s", error)
    return chain


class EngineChain:
    def __init__(self, exported: Exported, trt: Any, plans: dict[str, bytes], batch_pairs: int) -> None:
        self.batch_pairs = batch_pairs
        self.buckets = tuple(size for size in _BUCKETS if size <= batch_pairs)
        self._axes = {name: axes for inputs in exported.graphs.values() for name, axes in inputs.items()}
        self._window = exported.folder.manifest["settings"]["window"]
        errors: list[str] = []
        self._logger = error_logger(trt, errors)
        self._runtime = trt.Runtime(self._logger)

        def reason() -> str:
            return f" ({' '.join(errors.pop().split())})" if errors else ""

        self._engines = [Engine(trt, self._runtime, name, plan, reason) for name, plan in plans.items()]
        self._idle: dict[Hashable, list[Lane]] = defaultdict(list)
        self._turns, self._opening = threading.Semaphore(_LANES), threading.Lock()

    def run(self, inputs: Tensors, output: Output) -> Floats:
        inputs = {name: array for name, array in inputs.items() if name in self._axes}
        views = max(len(array) for name, array in inputs.items() if self._axes[name][0] == "views")
        bucket = next((size for size in self.buckets if size >= max(len(inputs["pairs"]), views / 2)), None)
        padded = None
        if bucket:
            sizes = {"pairs": bucket, "views": 2 * bucket, "slots": self._window}
            padded = {name: tuple(sizes.get(str(axis), axis) for axis in self._axes[name]) for name in inputs}
        with self._turns:
            with self._opening:
                idle = self._idle[bucket and (bucket, output)]
                lane = idle.pop() if idle else Lane(self._engines)
            try:
                return lane.run(inputs, output, padded)
            finally:
                idle.append(lane)
