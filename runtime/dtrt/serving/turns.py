"""Large requests take turns, apart from the batches, and stop when their client goes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from dtrt.caller import CALLER, Caller
from dtrt.serving import limits
from dtrt.serving.limits import OverloadedError


class Turns:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(limits.LARGE_AT_ONCE)
        self._threads = ThreadPoolExecutor(limits.LARGE_AT_ONCE)  # The loop's own are for the batches.
        self._requests = 0

    async def __call__[T](self, work: Callable[[], T], receive: Receive) -> T:
        """The body must have been read, so that `receive` has only the client's leaving to tell."""
        if self._requests >= limits.LARGE:
            raise OverloadedError
        self._requests += 1
        caller = Caller(limits.WAIT_SECONDS)
        working = asyncio.create_task(self._in_turn(work, caller))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise ClientDisconnect
            return working.result()
        finally:
            self._requests -= 1
            caller.has_left = True
            working.cancel()
            leaving.cancel()

    async def _in_turn[T](self, work: Callable[[], T], caller: Caller) -> T:
        try:
            async with asyncio.timeout(limits.WAIT_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise OverloadedError from None
        CALLER.set(caller)
        running = asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, work)
        running.add_done_callback(self._end_turn)
        await asyncio.wait([running])  # Unlike a plain await, this leaves it running if we are cancelled.
        return running.result()

    def _end_turn[T](self, running: asyncio.Future[T]) -> None:
        """Only once the thread is free, or abandoned work would pile up behind it."""
        running.exception()  # If the client has gone, nobody else will look.
        self._free.release()
