"""The ASGI application."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import prometheus_client as prometheus
from fastapi import FastAPI, Header, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import PydanticSerializationError
from starlette.exceptions import HTTPException

from dtrt.errors import DtrtError, InputError
from dtrt.live.live_folder import Observed
from dtrt.scorer import Scorer
from dtrt.scoring.explaining import Explanation
from dtrt.serving import messages
from dtrt.serving.batching import Batcher
from dtrt.serving.guard import Guard, reply
from dtrt.serving.service import Reply, Service, TooLargeError, rows

T = TypeVar("T")
_SMALL = 256  # Pairs. Larger requests run alone, so that they hold up no batch.
_LARGE_AT_ONCE = 4
_log = logging.getLogger(__name__)


def create_app(
    scorer: Scorer,
    *,
    token: str | None = None,
    read_only: bool = False,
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
        status: {"model": messages.Failure} for status in (401, 403, 413, 422, 503)
    }
    # The interactive pages would load scripts from another host.
    app = FastAPI(
        title="dtrt", version="1", lifespan=lifespan, docs_url=None, redoc_url=None, responses=failures
    )
    registry = prometheus.CollectorRegistry()
    service = Service(scorer, max_rows)
    turns = asyncio.Semaphore(_LARGE_AT_ONCE)
    prometheus.ProcessCollector(registry=registry)
    edges = prometheus.Gauge("dtrt_edges", "Edges in the history.", registry=registry)
    edges.set_function(lambda: len(scorer.state.history))
    sizes = prometheus.Histogram(
        "dtrt_batch_requests",
        "Requests served together.",
        ["path"],
        buckets=(1, 2, 4, 8, 16, 64, 256),
        registry=registry,
    )

    def batched(path: str, work: Callable[[list[T]], Sequence[Reply | Exception]]) -> Batcher[T, Reply]:
        def counted(requests: list[T]) -> Sequence[Reply | Exception]:
            sizes.labels(path).observe(len(requests))
            return work(requests)

        return Batcher(counted)

    async def alone(work: Callable[[T], Reply | Exception], request: T) -> Response:
        async with turns:
            result = await asyncio.to_thread(work, request)
        if isinstance(result, Exception):
            raise result
        return reply(result)

    scoring, observing = batched("/score", service.score), batched("/observe", service.observe)

    @app.post("/score", response_model=messages.Scores)
    async def score(request: messages.Pairs) -> Response:
        """Each pair's score, and which of its ends have no history."""
        if rows(request.src, request.dst, request.time) > _SMALL:
            return await alone(lambda one: service.score([one])[0], request)
        return reply(await scoring(request))

    @app.post("/recommend", response_model=messages.Recommendations)
    async def recommend(request: messages.Sources) -> Response:
        """Each source's best destinations."""
        return await alone(service.recommend, request)

    @app.post("/observe", response_model=Observed)
    async def observe(request: messages.Edges, idempotency_key: Annotated[str, Header()] = "") -> Response:
        """Add edges, durably. The same edges with the same key, or with none, are added once."""
        if read_only:
            raise HTTPException(403, "This server was started with --read-only.")
        return reply(await observing((request, idempotency_key)))

    @app.post("/embed", response_model=messages.Embeddings)
    async def embed(request: messages.Pairs) -> Response:
        """The two final embeddings of each pair."""
        return await alone(service.embed, request)

    @app.post("/explain", response_model=Explanation)
    async def explain(request: messages.Pair) -> Response:
        """Why one pair has its score."""
        return await alone(service.explain, request)

    @app.get("/health", response_model=messages.Status)
    async def health() -> Response:
        """The process answers."""
        return reply({"status": "ok"})

    @app.get("/ready", response_model=messages.Status)
    async def ready() -> Response:
        """The backend has just scored a pair."""
        await scoring(messages.Pairs(src="a", dst="b"))
        return reply({"status": "ready"})

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    for kind in (DtrtError, HTTPException, RequestValidationError, PydanticSerializationError):
        app.add_exception_handler(kind, _failure)
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(Guard, token=token, max_bytes=max_bytes, paths=paths, registry=registry)
    if token is not None:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return app


async def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.detail}, error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        first = max(error.errors(), key=lambda fault: len(fault["loc"]))
        if first["type"] == "json_invalid" or len(first["loc"]) == 1:
            return reply(
                {"error": "The body must be a JSON object, sent with Content-Type: application/json."}, 422
            )
        place = "".join(f"[{part}]" for part in first["loc"][2:] if isinstance(part, int))
        fault = "it should be text or a number" if first["type"] == "string_type" else first["msg"]
        return reply({"error": f"{first['loc'][1]}{place}: {fault}."}, 422)
    if isinstance(error, PydanticSerializationError):
        return reply({"error": "An id holds half of a surrogate pair, so it is not text."}, 422)
    assert isinstance(error, DtrtError)
    body = {"error": error.worded(_as_field)}
    if isinstance(error, InputError):
        return reply(body, 413 if isinstance(error, TooLargeError) else 422)
    _log.error("%s", body["error"])
    return reply(body, 503, {"Retry-After": "1"})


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
        except (DtrtError, OSError) as error:
            if str(error) != last:
                _log.warning("Still serving the model as it was: %s", error)
            last = str(error)
