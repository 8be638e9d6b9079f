"""The ASGI application."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dtrt.errors import DtrtError, InputError
from dtrt.live.live_folder import Observed
from dtrt.live.previous import NoRollbackError
from dtrt.scorer import Scorer
from dtrt.scoring.explaining import Explanation
from dtrt.serving import limits, messages
from dtrt.serving.batching import Batcher
from dtrt.serving.bodies import LargeReply, parse, read_body
from dtrt.serving.guard import Guard, failure, reply
from dtrt.serving.limits import OverloadedError, Room, TooLargeError
from dtrt.serving.metrics import Metrics
from dtrt.serving.service import Reply, Service, rows
from dtrt.serving.turns import Turns
from dtrt.storage.info import identity

Endpoint = Callable[[Request], Awaitable[Response]]
_KEY_HEADER = {"name": "Idempotency-Key", "in": "header", "required": False, "schema": {"type": "string"}}
_CLIENT_LEFT = 499  # No client sees it, but the metrics count it.
_log = logging.getLogger(__name__)


def create_app(
    scorer: Scorer,
    *,
    token: str | None = None,
    read_only: bool = False,
    admin: bool = False,
    refresh: float = 1.0,
    max_bytes: int = 2**24,
    max_rows: int = 100_000,
) -> FastAPI:
    """With no token, it answers only requests that are addressed to loopback."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        follower = asyncio.create_task(_follow(scorer, refresh))
        yield
        follower.cancel()

    failures: dict[int | str, Any] = {
        status: {"model": messages.Failure} for status in (401, 403, 408, 409, 413, 422, 431, 503)
    }
    # The interactive pages would load scripts from another host.
    app = FastAPI(
        title="dtrt", version="1", lifespan=lifespan, docs_url=None, redoc_url=None, responses=failures
    )
    service, metrics = Service(scorer, max_rows), Metrics(scorer)
    room, turns = Room(limits.ROOM_BODIES * max_bytes), Turns()

    def post(path: str, fields: type[BaseModel], result: type, **more: Any) -> Callable[[Endpoint], Endpoint]:
        """FastAPI would parse a body of any size between other requests. So its route only describes the call.

        A plain route in front of it serves, which is also a sixth faster.
        """
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{fields.__name__}"}}}
        body = {"required": True, "content": content}

        def add(endpoint: Endpoint) -> Endpoint:
            app.add_route(path, endpoint, ["POST"], include_in_schema=False)
            return app.post(path, response_model=result, openapi_extra={"requestBody": body, **more})(
                endpoint
            )

        return add

    def batched[T](
        path: str, work: Callable[[list[T]], Sequence[Reply | Exception]], most: int
    ) -> Batcher[T, Reply]:
        def counted(requests: list[T]) -> Sequence[Reply | Exception]:
            metrics.batched(path, len(requests))
            return work(requests)

        return Batcher(counted, most)

    async def alone[Fields: BaseModel](
        request: Request, fields: type[Fields], work: Callable[[Fields], Reply]
    ) -> Response:
        body = await read_body(request)
        content = await turns(lambda: to_json(work(parse(body, fields, max_bytes))), request.receive)
        if len(content) > limits.SMALL_BYTES:
            return LargeReply(content, room)
        return Response(content, media_type="application/json")

    def check_allowed(*, as_admin: bool) -> None:
        if read_only:
            raise HTTPException(403, "This server was started with --read-only.")
        if as_admin and not admin:
            raise HTTPException(403, "This server was started without --admin.")

    scoring = batched("/score", service.score_together, limits.SCORES)
    observing = batched("/observe", service.observe, limits.OBSERVATIONS)

    @post("/score", messages.ScoredPairs, messages.Scores)
    async def score(request: Request) -> Response:
        """Each pair's score, and which of its ends have no history."""
        if len(body := await read_body(request)) <= limits.SMALL_BYTES:
            pairs = parse(body, messages.ScoredPairs, max_bytes)
            if not pairs.events and rows(pairs.src, pairs.dst, pairs.time) <= limits.SMALL_PAIRS:
                return reply(await scoring(pairs))
        return await alone(request, messages.ScoredPairs, service.score)

    @post("/recommend", messages.Sources, messages.Recommendations)
    async def recommend(request: Request) -> Response:
        """Each source's best destinations."""
        return await alone(request, messages.Sources, service.recommend)

    @post("/observe", messages.Edges, Observed, parameters=[_KEY_HEADER])
    async def observe(request: Request) -> Response:
        """Add edges, durably. The same edges with the same key, or with none, are added once."""
        check_allowed(as_admin=False)
        body = await read_body(request)
        parsed = partial(parse, body, messages.Edges, max_bytes)
        edges = parsed() if len(body) <= limits.SMALL_BYTES else await turns(parsed, request.receive)
        return reply(await observing((edges, request.headers.get("idempotency-key", ""))))

    @post("/embed", messages.Pairs, messages.Embeddings)
    async def embed(request: Request) -> Response:
        """The two final embeddings of each pair."""
        return await alone(request, messages.Pairs, service.embed)

    @post("/explain", messages.Pair, Explanation)
    async def explain(request: Request) -> Response:
        """Why one pair has its score."""
        return await alone(request, messages.Pair, service.explain)

    @post("/forget", messages.Removal, messages.Removed)
    async def forget(request: Request) -> Response:
        """Remove nodes, or the edges before or after a time."""
        check_allowed(as_admin=True)
        return await alone(request, messages.Removal, service.forget)

    @post("/rollback", messages.Nothing, messages.Identity)
    async def rollback(request: Request) -> Response:
        """Go back to the previous model, with today's history. A second call undoes the first."""
        check_allowed(as_admin=True)
        return await alone(request, messages.Nothing, service.rollback)

    @app.get("/health", response_model=messages.Status)
    async def health() -> Response:
        """The process answers."""
        return reply({"status": "ok"})

    @app.get("/ready", response_model=messages.Readiness)
    async def ready() -> Response:
        """The backend has just scored a pair, with this model."""
        await scoring(messages.ScoredPairs(src="a", dst="b"))
        return reply({"status": "ready", **identity(scorer.folder)})

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """For Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    for kind in (DtrtError, HTTPException, ClientDisconnect, PydanticSerializationError):
        app.add_exception_handler(kind, _failure)
    metrics.paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(Guard, token=token, max_bytes=max_bytes, room=room, metrics=metrics)
    description = app.openapi()
    description["components"]["schemas"] |= {
        one.__name__: one.model_json_schema() for one in messages.REQUESTS
    }
    if token is not None:
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return app


async def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.detail, error.status_code, dict(error.headers or {}))
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_CLIENT_LEFT)
    if isinstance(error, PydanticSerializationError):
        return failure("An id holds half of a surrogate pair, so it is not text.", 422)
    assert isinstance(error, DtrtError)
    message = error.worded(_as_field)
    if isinstance(error, InputError):
        return failure(message, 413 if isinstance(error, TooLargeError) else 422)
    if isinstance(error, NoRollbackError):
        return failure(message, 409)
    if not isinstance(error, OverloadedError):
        _log.error("%s", message)
    return failure(message, 503, {"Retry-After": "1"})


def _as_field(name: str, value: object) -> str | None:
    """A setting as a request spells it."""
    if name not in messages.SETTINGS:
        return None
    return f'"{name}"' if value is None else f'"{name}": {json.dumps(value)}'


async def _follow(scorer: Scorer, seconds: float) -> None:
    """Pick up what other processes do to the folder. Meanwhile, and if that fails, the last good state serves."""
    last = ""
    while seconds:
        await asyncio.sleep(seconds)
        try:
            await asyncio.to_thread(scorer.refresh)
            last = ""
        except Exception as error:  # Whatever half-copied files may cause, it must look again.
            if str(error) != last:
                _log.warning("Still serving the model as it was: %s", error)
            last = str(error)
