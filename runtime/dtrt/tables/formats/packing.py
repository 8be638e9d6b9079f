"""A small packed file must not fill the disk or the memory."""

import gzip
import io
from typing import IO, Any

from dtrt.errors import InputError

_ALWAYS_ALLOWED = 256 * 2**20
_MOST_TIMES = 100


def check_unpacked(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_TIMES * packed):
        raise InputError(
            f"{name} unpacks to over {_ALWAYS_ALLOWED // 2**20} MiB and over {_MOST_TIMES} times its size, "
            "which is the limit. If that is right, give it as plain text."
        )


def gunzipped(name: str, packed: IO[bytes]) -> io.BufferedReader:
    source = _Counted(packed)
    return io.BufferedReader(_Limited(gzip.GzipFile(fileobj=source), name, source))


class _Counted(io.RawIOBase):
    """A pipe does not know its size, so bytes are counted as they pass."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self.count += size
        return size


class _Limited(_Counted):
    def __init__(self, stream: Any, name: str, source: _Counted) -> None:
        super().__init__(stream)
        self._name, self._source = name, source

    def readinto(self, buffer: Any) -> int:
        check_unpacked(self._name, self.count, self._source.count)
        return super().readinto(buffer)
