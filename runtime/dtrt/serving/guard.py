"""What every request passes first: who may ask, how much they may send and how slowly, and counting."""

import asyncio
import hmac
import ipaddress
import json
import time
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dtrt.serving import limits
from dtrt.serving.limits import Room
from dtrt.serving.metrics import Metrics

_OPEN = ("/health", "/ready")


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, "application/json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def failure(message: str, status: int, headers: dict[str, str] | None = None) -> Response:
    """The message may quote half of a surrogate pair, which only escaped JSON can hold."""
    return Response(json.dumps({"error": message}), status, headers, "application/json")


def head_too_large() -> Response:
    return failure(f"The path and the headers are over the limit of {limits.HEAD_BYTES:,} bytes.", 431)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, max_bytes: int, room: Room, metrics: Metrics) -> None:
        self._app, self._max_bytes, self._room, self._metrics = app, max_bytes, room, metrics
        self._token = None if token is None else token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        status = 500
        received = held = 0
        is_whole = False

        async def limited() -> Message:
            nonlocal received, held, is_whole
            if is_whole:
                return await receive()
            try:
                async with asyncio.timeout(began + limits.BODY_SECONDS - time.perf_counter()):
                    message = await receive()
            except TimeoutError:
                error = f"The body did not arrive within {limits.BODY_SECONDS:g} seconds."
                raise HTTPException(408, error, {"Connection": "close"}) from None
            is_whole = not message.get("more_body")
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise HTTPException(413, self._too_large())
            if received > limits.SMALL_BYTES:
                self._room.take(received - held)
                held = received
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, limited, noted)
        finally:
            self._room.give_back(held)
            self._metrics.served(scope["path"], status, time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Response | None:
        head = len(scope["path"]) + len(scope["query_string"]) + sum(map(len, chain(*scope["headers"])))
        if head > limits.HEAD_BYTES:
            return head_too_large()
        if scope["path"] in _OPEN:
            return None
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if self._token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self._token):
                error = "Send this server's token, in the header Authorization: Bearer TOKEN."
                return failure(error, 401, {"WWW-Authenticate": "Bearer"})
        elif b"origin" in headers or not _names_loopback(headers.get(b"host", b"localhost")):
            # Any web page can make a browser on this machine send a request here.
            return failure("With no token, this server answers only programs that call it on loopback.", 403)
        if int(headers.get(b"content-length", 0)) > self._max_bytes:
            return failure(self._too_large(), 413)
        return None

    def _too_large(self) -> str:
        return f"The body is over the limit of {self._max_bytes:,} bytes. Split it, or raise --max-bytes."


def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False
