"""From a request's bytes to its fields, and from a large reply to the socket, both in bounded memory."""

import json
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from dtrt.errors import InputError
from dtrt.serving import limits
from dtrt.serving.limits import Room, TooLargeError

_NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."
_PIECE_BYTES = 2**16


async def read_body(request: Request) -> bytes:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (kind == "application/json" or kind.endswith("+json")):
        raise InputError(_NOT_JSON)
    return await request.body()


def parse[Fields: BaseModel](body: bytes, kind: type[Fields], max_bytes: int) -> Fields:
    if len(body) > limits.SMALL_BYTES:
        _check_count(body.count(b","), "commas", max_bytes // limits.BYTES_PER_VALUE)
        _check_count(body.count(b"[") + body.count(b"{"), "brackets", max_bytes // limits.BYTES_PER_LIST)
    try:
        plain = json.loads(body, object_hook=_few_keys)
    except TooLargeError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The body must be a JSON object, and cannot be read as one: {error!s:.200}."
        ) from None
    if not isinstance(plain, dict):
        raise InputError(_NOT_JSON)
    try:
        return kind.model_validate(plain)
    except ValidationError as error:
        raise InputError(_first_fault(error)) from None


def _check_count(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise TooLargeError(
            f"The body has {count:,} {what}, and the limit is {limit:,}. Split it, or raise --max-bytes."
        )


def _few_keys(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > limits.KEYS:
        raise TooLargeError(
            f"An object in the body has over {limits.KEYS:,} keys. Give each column as one list."
        )
    return fields


def _first_fault(error: ValidationError) -> str:
    """A field that takes several forms has a fault for each. The deepest is of the form that was meant."""
    faults = error.errors(include_input=False, include_url=False)
    first = max(faults, key=lambda fault: len(fault["loc"]))
    field, *inside = first["loc"] or ("The body",)
    place = "".join(f"[{part}]" for part in inside if isinstance(part, int))
    fault = "it should be text or a number" if first["type"] == "string_type" else first["msg"]
    return f"{field!s:.60}{place}: {fault}."


class LargeReply(Response):
    """It leaves piece by piece, and holds its room until the client has taken the last."""

    media_type = "application/json"

    def __init__(self, body: bytes, room: Room) -> None:
        super().__init__(body)
        room.take(len(body))
        self._room = room

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            for start in range(0, len(self.body), _PIECE_BYTES):
                stop = start + _PIECE_BYTES
                more = stop < len(self.body)
                await send({"type": "http.response.body", "body": self.body[start:stop], "more_body": more})
        finally:
            self._room.give_back(len(self.body))
