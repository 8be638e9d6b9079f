"""A lane's copy of the table of states. With it, a pair sends the GPU only its rows' numbers and its own inputs."""

import weakref
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dtrt.backends.nvidia.streams import DeviceArray, Stream
from dtrt.backends.split import Table


class Mirror:
    def __init__(self, stream: Stream, size: int, pinned: NDArray[np.uint8]) -> None:
        """Rows pass through `pinned`, which must be idle whenever `of` is called."""
        self._stream, self._size, self._pinned = stream, size, pinned
        self._address = stream.allocate(size)
        self._table: Callable[[], Table | None] = lambda: None
        self._copied = 0

    def of(self, table: Table) -> DeviceArray | None:
        """The table on the device, once its new rows are there too. None if it has outgrown the room."""
        rows = table.rows[: table.used]
        if rows.nbytes > self._size:
            return None
        if self._table() is not table:
            self._table, self._copied = weakref.ref(table), 0
        content = rows.reshape(-1).view(np.uint8)
        while len(piece := content[self._copied : self._copied + len(self._pinned)]):
            self._pinned[: len(piece)] = piece
            with self._stream.gpu.current():
                self._stream.upload(self._address + self._copied, self._pinned[: len(piece)])
                self._stream.wait()
            self._copied += len(piece)
        return DeviceArray(self._address, rows.shape, rows.dtype)
