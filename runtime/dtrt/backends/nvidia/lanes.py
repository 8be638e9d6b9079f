"""The runner of both NVIDIA backends: several lanes on one GPU, each checked before it serves."""

import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from dtrt.arrays import Floats, Tensors
from dtrt.backends.agreement import verify
from dtrt.backends.nvidia.gpu import OPENING, Gpu
from dtrt.backends.nvidia.lane import Lane, OpenNetwork
from dtrt.backends.nvidia.streams import Stream
from dtrt.errors import BackendError
from dtrt.features.axes import Output
from dtrt.storage.graphs import OnnxGraphs

_LANES = 3  # One batch can arrive and another leave while a third computes.
# Launching the kernels of a small batch takes longer than running them, so it is padded to one of these sizes.
BUCKETS: tuple[int, ...] = (8, 64, 512)
_BUCKET_BYTES = 8 * 2**20  # A larger batch is not small: computing its padding would cost more than it saves.


class Lanes:
    def __init__(self, graphs: OnnxGraphs, gpu: Gpu, open_network: OpenNetwork, threads: int) -> None:
        self.batch_pairs = graphs.gpu_pairs
        self.passed_over: dict[str, str] = {}
        self._gpu = gpu
        self._streams: list[Stream] = []
        self._idle: dict[int, SimpleQueue[Lane]] = {}
        """By the most pairs that they take, smallest first."""
        weakref.finalize(self, _close, self._streams).atexit = False

        def open_lane(pairs: int, *, replayed: bool) -> None:
            self._streams.append(Stream(gpu))
            lane = Lane(self._streams[-1], graphs, open_network, pairs, replayed=replayed)
            verify(graphs, lane, pairs)
            verify(graphs, lane, 1, first=1)  # Other inputs, which show up a result that was only repeated.
            self._idle.setdefault(pairs, SimpleQueue()).put(lane)

        def open_buckets() -> None:
            for pairs in BUCKETS:
                if pairs < self.batch_pairs and pairs * graphs.pair_bytes <= _BUCKET_BYTES:
                    open_lane(pairs, replayed=True)

        def open_rest() -> None:
            for _ in range(min(threads, _LANES)):
                open_lane(self.batch_pairs, replayed=False)

        try:
            self._attempt(open_buckets)
        except BackendError as error:
            self.passed_over["graph replay"] = error.without_hints
        self._attempt(open_rest)

    def run(self, inputs: Tensors, output: Output) -> Floats:
        pairs = len(inputs["pairs"])
        idle = next(lanes for most, lanes in self._idle.items() if most >= pairs)
        lane = idle.get()
        try:
            return lane.run(inputs, output)
        finally:
            idle.put(lane)

    def _attempt(self, open_lanes: Callable[[], None]) -> None:
        """Open some lanes, or else give back all the memory at once, so that whatever is tried next can have it."""

        def on_gpu() -> None:
            with OPENING, self._gpu.current():
                open_lanes()

        try:
            # CUDA keeps a thread's last error and blames the next call for it, so the attempt gets its own thread.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(on_gpu).result()
        except BackendError as error:
            # The errors' frames hold sessions, which must go before their streams.
            for failure in (error, error.__cause__ or error):
                traceback.clear_frames(failure.__traceback__)
            self._idle.clear()
            _close(self._streams)
            raise


def _close(streams: list[Stream]) -> None:
    while streams:
        stream = streams.pop()
        with stream.gpu.current():
            stream.close()
