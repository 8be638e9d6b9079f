"""What every request passes first: who may ask, how much they may send, and counting."""

import hmac
import ipaddress
import time
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OPEN = ("/health", "/ready")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(
        self, app: ASGIApp, token: str | None, max_bytes: int, paths: set[str], registry: CollectorRegistry
    ) -> None:
        self._app, self._max_bytes, self._paths = app, max_bytes, paths
        self._token = None if token is None else token.encode()
        self._requests = Counter("dtrt_requests", "Requests served.", ["path", "status"], registry=registry)
        self._seconds = Histogram(
            "dtrt_request_seconds", "Time to serve a request.", ["path"], buckets=_SECONDS, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        status = 500
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise HTTPException(413, self._too_large())
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, limited, noted)
        finally:
            # A label for every path that anyone tries would grow without end.
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._requests.labels(path, status).inc()
            self._seconds.labels(path).observe(time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Response | None:
        if scope["path"] in _OPEN:
            return None
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if self._token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self._token):
                error = "Send this server's token, in the header Authorization: Bearer TOKEN."
                return reply({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        elif b"origin" in headers or not _names_loopback(headers.get(b"host", b"localhost")):
            # Any web page can make a browser on this machine send a request here.
            return reply(
                {"error": "With no token, this server answers only programs that call it on loopback."}, 403
            )
        if int(headers.get(b"content-length", 0)) > self._max_bytes:
            return reply({"error": self._too_large()}, 413)
        return None

    def _too_large(self) -> str:
        return f"The body is over the limit of {self._max_bytes:,} bytes. Split it, or raise --max-bytes."


def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False
