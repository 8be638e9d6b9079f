"""The runner of both NVIDIA backends: several lanes on one GPU, each checked before it serves."""

import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

from dtrt.arrays import Floats, Tensors
from dtrt.backends.agreement import verify
from dtrt.backends.nvidia.gpu import OPENING, Gpu
from dtrt.backends.nvidia.lane import Lane, OpenNetwork
from dtrt.backends.nvidia.streams import Stream
from dtrt.backends.runner import Runner
from dtrt.backends.split import Table, open_parts
from dtrt.errors import BackendError
from dtrt.features.axes import Output
from dtrt.storage.graphs import OnnxGraphs

_LANES = 3  # One batch can arrive and another leave while a third computes.
# Launching the kernels of a small batch takes longer than running them, so it is padded to one of these sizes.
BUCKETS: tuple[int, ...] = (8, 64, 512)
_BUCKET_BYTES = 8 * 2**20  # A larger batch is not small: computing its padding would cost more than it saves.


def open_lanes(
    graphs: OnnxGraphs, gpu: Gpu, network_of: Callable[[OnnxGraphs], OpenNetwork], threads: int
) -> tuple[Runner, dict[str, str]]:
    """Lanes for each part of the network, and the routes that they passed over."""
    opened: list[Lanes] = []

    def open_part(part: OnnxGraphs) -> Lanes:
        opened.append(Lanes(part, gpu, network_of(part), threads))
        return opened[-1]

    try:
        runner = open_parts(graphs, open_part)
    except BackendError:
        for lanes in opened:
            lanes.close()
        raise
    return runner, {route: why for lanes in opened for route, why in lanes.passed_over.items()}


class Lanes:
    def __init__(self, graphs: OnnxGraphs, gpu: Gpu, open_network: OpenNetwork, threads: int) -> None:
        self.batch_size = graphs.gpu_batch
        self.passed_over: dict[str, str] = {}
        self._gpu, self._counted = gpu, graphs.counted
        self._streams: list[Stream] = []
        self._idle: dict[int, SimpleQueue[Lane]] = {}
        """By the largest batch that they take, smallest first."""
        weakref.finalize(self, _close, self._streams).atexit = False

        def open_lane(size: int, *, replayed: bool) -> None:
            self._streams.append(Stream(gpu))
            lane = Lane(self._streams[-1], graphs, open_network, size, replayed=replayed)
            verify(graphs, lane, size)
            verify(graphs, lane, 1, first=1)  # Other inputs, which show up a result that was only repeated.
            if graphs.part == "head":
                verify(graphs, _LookingUp(lane), 1, first=2)
            self._idle.setdefault(size, SimpleQueue()).put(lane)

        def open_buckets() -> None:
            for size in BUCKETS:
                if size < self.batch_size and size * graphs.pair_bytes <= _BUCKET_BYTES:
                    open_lane(size, replayed=True)

        def open_rest() -> None:
            for _ in range(min(threads, _LANES)):
                open_lane(self.batch_size, replayed=False)

        try:
            self._attempt(open_buckets)
        except BackendError as error:
            self.passed_over["graph replay"] = error.without_hints
        self._attempt(open_rest)

    def run(self, inputs: Tensors, output: Output) -> Floats:
        with self._lane_for(inputs) as lane:
            return lane.run(inputs, output)

    def look_up(self, table: Table, inputs: Tensors) -> Floats:
        with self._lane_for(inputs) as lane:
            return lane.look_up(table, inputs)

    def close(self) -> None:
        self._idle.clear()
        _close(self._streams)

    @contextmanager
    def _lane_for(self, inputs: Tensors) -> Iterator[Lane]:
        size = len(inputs[self._counted])
        idle = next(lanes for most, lanes in self._idle.items() if most >= size)
        lane = idle.get()
        try:
            yield lane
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
            self.close()
            raise


class _LookingUp:
    """Sends a batch by way of a table, so that a check reaches the lane's copy of it."""

    def __init__(self, lane: Lane) -> None:
        self._lane, self.batch_size = lane, lane.batch_size

    def run(self, inputs: Tensors, output: Output) -> Floats:
        whole = Table(inputs["table"], len(inputs["table"]))
        return self._lane.look_up(whole, inputs)


def _close(streams: list[Stream]) -> None:
    while streams:
        stream = streams.pop()
        with stream.gpu.current():
            stream.close()
