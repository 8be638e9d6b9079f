"""Serve concurrent requests together."""

import asyncio
from collections.abc import Callable, Sequence

from dtrt.caller import CALLER, Caller
from dtrt.serving import limits
from dtrt.serving.limits import OverloadedError

_MOST = 128


class Batcher[T, R]:
    """Requests that arrive while one batch is at work make up the next, so none waits for a timer."""

    def __init__(self, work: Callable[[list[T]], Sequence[R | Exception]], most_requests: int) -> None:
        self._work, self._most_requests = work, most_requests
        self._at_work = 0
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, request: T) -> R:
        if self._at_work + len(self._waiting) >= self._most_requests:
            raise OverloadedError
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        CALLER.set(Caller(limits.WAIT_SECONDS))
        while batch := self._waiting[:_MOST]:
            del self._waiting[:_MOST]
            self._at_work = len(batch)
            try:
                results = await asyncio.to_thread(self._work, [request for request, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            self._at_work = 0
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
