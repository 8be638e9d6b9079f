"""Offer `dtrt serve` many times the load that it can take, while its folder is retrained and rolled back.

The load is an even mix of small and large scores, recommendations and observations. It comes from another process,
at a fixed rate, whatever the server answers.
"""

import asyncio
import itertools
import json
import multiprocessing
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import psutil

from dtrt import Scorer

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from tools.load_test import serving

_HEAD = b"%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_MOST_CONNECTIONS = 900
_CLIENTS = 16


class _Load:
    def __init__(self, port: int, ids: list[str], when: str) -> None:
        self._port, self._when = port, when
        self._numbers = itertools.count()
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        many = list(itertools.islice(itertools.cycle(ids), 5000))
        self._questions = [
            (b"POST /score", json.dumps({"src": many[:100], "dst": many[100:200]}).encode()),
            (b"POST /score", json.dumps({"src": many, "dst": sorted(many)}).encode()),
            (b"POST /recommend", json.dumps({"src": ids[:100]}).encode()),
        ]
        self.outcomes = Counter[str]()
        self.acknowledged: list[str] = []

    async def ask(self) -> None:
        number = next(self._numbers)
        name = f"overload-{number}"
        observation = (
            b"POST /observe",
            json.dumps({"src": name, "dst": "overload", "time": self._when}).encode(),
        )
        request = [*self._questions, observation][number % 4]
        try:
            while self._idle and self._idle[-1][0].at_eof():
                self._idle.pop()[1].close()
            connection = self._idle.pop() if self._idle else await self._connect()
            outcome = await _exchange(*connection, *request)
            self._idle.append(connection)
        except (OSError, EOFError):
            outcome = "dropped"
        self.outcomes[outcome] += 1
        if outcome == "200" and request is observation:
            self.acknowledged.append(name)

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return await asyncio.open_connection("127.0.0.1", self._port)

    async def capacity(self, seconds: float) -> float:
        """Requests a second, from clients that each wait for their reply."""
        end = time.monotonic() + seconds

        async def client() -> None:
            while time.monotonic() < end:
                await self.ask()

        await asyncio.gather(*(client() for _ in range(_CLIENTS)))
        served = self.outcomes["200"]
        self.outcomes.clear()
        return served / (time.monotonic() - end + seconds)

    async def flood(self, rate: float, is_over: Callable[[], bool]) -> None:
        began, sent, pending = time.monotonic(), 0, set()
        while not is_over():
            await asyncio.sleep(0.005)
            while sent < (time.monotonic() - began) * rate and len(pending) < _MOST_CONNECTIONS:
                pending.add(task := asyncio.create_task(self.ask()))
                task.add_done_callback(pending.discard)
                sent += 1
        await asyncio.gather(*pending)

    async def health_seconds(self) -> float:
        """On a new connection, as a monitor's is."""
        began = time.monotonic()
        reader, writer = await self._connect()
        outcome = await _exchange(reader, writer, b"GET /health", b"")
        writer.close()
        return time.monotonic() - began if outcome == "200" else float("inf")


async def _exchange(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, line: bytes, body: bytes
) -> str:
    writer.write(_HEAD % (line, len(body)) + body)
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
    status = head[9:12].decode()
    return status + " without Retry-After" * (status == "503" and b"retry-after" not in head.lower())


async def _run(load: _Load, pid: int, times: float, pipe: Any) -> None:
    capacity = await load.capacity(2)
    server = psutil.Process(pid)
    memory, delays = [server.memory_info().rss / 1e6], []
    pipe.send("flooding")
    began = time.monotonic()
    flood = asyncio.create_task(load.flood(times * capacity, pipe.poll))
    while not pipe.poll():
        delays.append(await load.health_seconds())
        memory.append(server.memory_info().rss / 1e6)
        await asyncio.sleep(0.1)
    seconds = time.monotonic() - began
    await flood
    figures = {
        "capacity, requests/s": capacity,
        "offered, requests/s": load.outcomes.total() / seconds,
        "seconds": seconds,
        "answered": load.outcomes.pop("200", 0),
        "shed": load.outcomes.pop("503", 0),
        "connections dropped": load.outcomes.pop("dropped", 0),
        "other outcomes": load.outcomes.total(),
        "slowest /health, s": max(delays),
        "MB before": memory[0],
        "MB, peak of first half": max(memory[: len(memory) // 2 + 1]),
        "MB, peak": max(memory),
    }
    pipe.send((figures, load.acknowledged))


def _generate(port: int, ids: list[str], when: str, *arguments: Any) -> None:
    asyncio.run(_run(_Load(port, ids, when), *arguments))


def overload_test(model: Path, meanwhile: Callable[[int], None], times: float = 10) -> dict[str, float]:
    """The load lasts as long as `meanwhile`, which is given the port. The folder gains edges."""
    state = Scorer.load(model, "cpu").state
    when = state.schema.clock.show(state.history.last_time)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with serving(model, "--backend", "cpu") as (server, port):
        client = context.Process(
            target=_generate, args=(port, state.nodes.ids, when, server.pid, times, theirs)
        )
        client.start()
        theirs.close()
        try:
            ours.recv()
            meanwhile(port)
            ours.send("stop")
            figures, acknowledged = ours.recv()
        finally:
            client.kill()
            server.kill()
    lost = Scorer.load(model, "cpu").cold(acknowledged, "overload")[:, 0].sum()
    return figures | {"edges acknowledged": len(acknowledged), "edges lost": lost}


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--times", default=10.0, show_default=True, help="The load, as a multiple of the capacity.")
def main(model: Path, times: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(model, Path(scratch) / "model")

        def meanwhile(_: int) -> None:
            for command in (["dtformer", "retrain", "--epochs", "1", "--no-progress"], ["dtrt", "rollback"]):
                subprocess.run(
                    [sys.executable, "-m", *command, "--model", copy], check=True, stdout=sys.stderr
                )
                time.sleep(10)

        for name, value in overload_test(copy, meanwhile, times).items():
            click.echo(f"{name:<24}{value:>12,.2f}")


if __name__ == "__main__":
    main()
