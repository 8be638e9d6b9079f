"""Make what has been written survive a power cut."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP)  # What some network file systems answer.


def sync_file(stream: IO[bytes]) -> None:
    stream.flush()
    _sync(stream.fileno())


def sync_folder(folder: Path) -> None:
    """Make the names in a folder last. Windows opens no folder for this, nor does any system one that is write-only."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
