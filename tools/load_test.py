"""Start `dtrt serve` on loopback, and keep it busy with single-pair requests from concurrent clients."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from dtrt import Scorer

_HEAD = (
    b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
)


@contextmanager
def serving(
    model: Path, *options: str, setup: str = "", **more: Any
) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """A server's process and its port. `setup` is Python for it to run first."""
    script = f"{setup}\nfrom dtrt.cli import main; main()"
    command = [sys.executable, "-c", script, "serve", "--model", model, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **more) as server:
        try:
            line = server.stderr.readline()
            if not (found := re.search(r"http://\S+:(\d+)", line)):
                raise RuntimeError(line)
            yield server, int(found[1])
        finally:
            server.terminate()


async def _client(
    port: int, requests: Iterator[tuple[int, bytes]], replies: dict[int, tuple[float, bytes]]
) -> None:
    """A bare client, because a full one would take more of the cores than the server does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number, body in requests:
        began = time.perf_counter()
        writer.write(_HEAD % len(body) + body)
        headers = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", headers)[1]))
        replies[number] = time.perf_counter() - began, content
    writer.close()


def load_test(model: Path, requests: int, clients: int = 32, seed: int = 0) -> dict[str, float]:
    """Two equal rounds, of which the first warms up. A reply with a wrong score counts as an error."""
    scorer, rng = Scorer.load(model, "cpu"), np.random.default_rng(seed)
    nodes, memory, errors = scorer.state.nodes, [], 0

    async def run(port: int, bodies: list[bytes]) -> dict[int, tuple[float, bytes]]:
        queue, replies = enumerate(bodies), {}
        await asyncio.gather(*(_client(port, queue, replies) for _ in range(clients)))
        return replies

    with serving(model, "--backend", "cpu") as (server, port):
        for _ in range(2):
            src, dst = (nodes.names(rng.integers(len(nodes), size=requests)) for _ in range(2))
            bodies = [
                json.dumps({"src": one, "dst": other}).encode() for one, other in zip(src, dst, strict=True)
            ]
            began = time.perf_counter()
            replies = asyncio.run(run(port, bodies))
            seconds = time.perf_counter() - began
            memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            scores = [json.loads(replies[number][1]).get("scores", [np.nan])[0] for number in range(requests)]
            errors += int((~(np.abs(scores - scorer.score(src, dst)) < 1e-5)).sum())
    median, slowest = np.percentile([latency * 1e3 for latency, _ in replies.values()], [50, 99])
    return {
        "requests/s": requests / seconds,
        "median ms": median,
        "99th percentile ms": slowest,
        "errors": errors,
        "MB after warming up": memory[0],
        "MB at the end": memory[1],
    }


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--requests", default=50_000, show_default=True, help="In each of two rounds.")
@click.option("--clients", default=32, show_default=True)
def main(model: Path, requests: int, clients: int) -> None:
    for name, value in load_test(model, requests, clients).items():
        click.echo(f"{name:<22}{value:>10,.1f}")


if __name__ == "__main__":
    main()
