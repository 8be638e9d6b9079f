"""All that the server will hold or wait for. docs/serving.md lists the same."""

from dtrt.errors import DtrtError, InputError

CONNECTIONS = 1000
HEAD_BYTES = 16 * 2**10
PIPELINED = 16
IDLE_SECONDS = 10.0
"""For a request's head to arrive, and for a client to take the next piece of a reply."""
BODY_SECONDS = 30.0

SMALL_BYTES = 16 * 2**10
"""A body or a reply up to this size needs no room, and is handled between other requests."""
SMALL_PAIRS = 256
ROOM_BODIES = 4
"""The larger ones together may take this many times `max_bytes`."""
# What a body holds costs far more memory than its text, so these are counted before it is parsed.
BYTES_PER_VALUE, BYTES_PER_LIST = 8, 64
KEYS = 10_000

# Together these are fewer than CONNECTIONS, so that a health check always finds one.
SCORES, OBSERVATIONS, LARGE = 512, 200, 100
LARGE_AT_ONCE = 4
WAIT_SECONDS = 5.0
"""For a large request's turn, and for the folder's lock."""
GRACE_SECONDS = 25


class TooLargeError(InputError):
    """A request asks for more than the server allows."""


class OverloadedError(DtrtError):
    def __init__(self) -> None:
        super().__init__("The server is too busy, and did nothing with this request. Try again shortly.")


class Room:
    """Counts the bytes of large bodies, from their arrival until their reply, and of large replies until they leave."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.used = 0

    def take(self, count: int) -> None:
        if self.used >= self._size:
            raise OverloadedError
        self.used += count

    def give_back(self, count: int) -> None:
        self.used -= count
