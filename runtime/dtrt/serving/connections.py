"""Limits on a connection, which an ASGI application cannot see and uvicorn does not set."""

import asyncio
import sys
from contextlib import suppress
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dtrt.serving import limits
from dtrt.serving.guard import head_too_large

_OTHER_FILES = 160


def connection_class() -> type["_Connection"]:
    """For one server."""

    class Connection(_Connection):
        most = _allowed_connections()
        waiting: ClassVar[dict[_Connection, None]] = {}

    return Connection


def _allowed_connections() -> int:
    """Raise the limit on open files, which is often 1,024, so that a burst can be accepted before it is thinned."""
    if sys.platform == "win32":
        return limits.CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8 * limits.CONNECTIONS
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return limits.CONNECTIONS
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    return min(limits.CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _OTHER_FILES)


class _Connection(HttpToolsProtocol):
    most: ClassVar[int]
    waiting: ClassVar[dict["_Connection", None]]
    """Those that owe the server a request or a part of one, longest first."""

    _timer: asyncio.TimerHandle | None = None
    _unparsed = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.waiting[self] = None
        self._start_timer()
        if len(self.connections) > self.most:
            next(iter(self.waiting))._drop()  # The newcomer may be a health check.

    def connection_lost(self, exc: Exception | None) -> None:
        self.waiting.pop(self, None)
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > limits.HEAD_BYTES and not self.transport.is_closing():
            body = head_too_large().body
            head = (
                "HTTP/1.1 431 Request Header Fields Too Large",
                "content-type: application/json",
                "connection: close",
            )
            self.transport.write("\r\n".join([*head, f"content-length: {len(body)}", "", ""]).encode() + body)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if len(self.pipeline) >= limits.PIPELINED:
            self._drop()
        elif not self.transport.is_closing():
            if not self.flow.write_paused:
                self._stop_timer()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()
        if not self.cycle.response_complete:
            self.waiting.pop(self, None)

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self.waiting.pop(self, None)
            self.waiting[self] = None
            self._start_timer()
        super().on_response_complete()  # type: ignore[no-untyped-call,unused-ignore]

    def pause_writing(self) -> None:
        self._start_timer()
        super().pause_writing()

    def resume_writing(self) -> None:
        if not self.cycle.response_complete:
            self._stop_timer()
        super().resume_writing()

    def _start_timer(self) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(limits.IDLE_SECONDS, self._drop)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _drop(self) -> None:
        self.waiting.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()
