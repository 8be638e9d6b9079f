"""Run a probe or a command, and note its time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Timing:
    seconds: float
    count: int
    """Of pairs, edges or sources. It is 1 where the time is the figure."""
    megabytes: float

    @property
    def rate(self) -> float:
        return self.count / self.seconds

    def __str__(self) -> str:
        figure = duration(self.seconds) if self.count == 1 else f"{rounded(self.rate)}/s"
        return f"{figure} ({self.megabytes:,.0f})"


def rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1e3:.2g} ms"
        if seconds < 0.0995
        else f"{seconds:.2g} s"
        if seconds < 99
        else f"{seconds:.0f} s"
    )


def _run(command: list[Any]) -> tuple[float, float, str]:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        Path("/proc/self/clear_refs").write_text("5")  # Or the child would inherit this process's peak.
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=errors, cwd=Path(__file__).parents[1]
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        for stream in (out, errors):
            stream.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed: {errors.read()[-2000:]}")
        return seconds, usage.ru_maxrss / 1e3, out.read()


def command(program: str, *arguments: Any, count: int = 1) -> Timing:
    """A whole process, from start to exit."""
    seconds, megabytes, _ = _run([Path(sys.executable).with_name(program), *arguments])
    return Timing(seconds, count, megabytes)


def ask(name: str, **arguments: Any) -> tuple[Any, float]:
    """What a function in probes.py returns, and its peak memory."""
    _, megabytes, out = _run([sys.executable, "-m", "speed.probes", name, json.dumps(arguments, default=str)])
    return json.loads(out.splitlines()[-1]), megabytes


def probe(name: str, **arguments: Any) -> Timing:
    (seconds, count), megabytes = ask(name, **arguments)
    return Timing(seconds, count, megabytes)
