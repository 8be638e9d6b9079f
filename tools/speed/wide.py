"""Every feature through every interface, on generated graphs."""

import http.client
import json
import re
import shutil
import statistics
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from load_test import serving
from speed.processes import Timing, ask, command, probe

FEATURES = (
    "read",
    "train",
    "evaluate",
    "load",
    "score",
    "embed",
    "recommend",
    "observe",
    "explain",
)
INTERFACES = ("Python", "Command", "HTTP")
Results = dict[tuple[str, str], Timing]
_HTTP_ROWS = 10**5


@dataclass(frozen=True)
class Case:
    edges: int = 60_000
    nodes: int = 1900
    text: bool = False
    hub: int = 0
    pairs: int | None = None
    """In a call. None is as many as take a moment."""
    settings: dict[str, Any] = field(default_factory=dict)


SIZES = {f"{10**power:,} edges": Case(10**power, 10 ** (power - 1), pairs=2**16) for power in range(3, 8)}
CASES = {
    "Default preset": Case(),
    "Event history, a time for each pair": Case(settings={"history": "event"}),
    "Text ids": Case(text=True),
    "MLP mode": Case(settings={"intersect": "mlp"}),
    "GRU mode": Case(settings={"intersect": "gru"}),
    "Window 32": Case(settings={"window": 32}),
    "Window 256": Case(settings={"window": 256}),
    "Paper preset": Case(settings={"preset": "paper"}),
    **SIZES,
    "A hub with half of 2,000,000 edges": Case(2 * 10**6, 10**5, hub=10**6),
}
BRIEF = {"epochs": 1, "epoch_edges": 1000, "validation_edges": 200, "test_edges": 0}


class Server:
    def __init__(self, process: Any, port: int) -> None:
        self._status, self._connection = (
            Path(f"/proc/{process.pid}/status"),
            http.client.HTTPConnection("127.0.0.1", port),
        )

    def time(self, path: str, body: dict[str, Any], count: int = 1, repeats: int = 3) -> Timing:
        """The median, from sending the request to having parsed the reply. Memory is the server's peak so far."""
        content, taken = json.dumps(body), []
        for repeat in range(repeats):
            began = time.perf_counter()
            self._connection.request(
                "POST", path, content, {"Content-Type": "application/json", "Idempotency-Key": str(repeat)}
            )
            if "error" in (reply := json.loads(self._connection.getresponse().read())):
                raise RuntimeError(reply["error"])
            taken.append(time.perf_counter() - began)
        return Timing(
            statistics.median(taken),
            count,
            int(re.search(r"VmHWM:\s*(\d+)", self._status.read_text())[1]) / 1e3,
        )


def queries(model: Path, seed: int, draw: str, count: int) -> tuple[Path, int]:
    path = model.with_name(f"{draw}-{count}.csv")
    return path, ask("write", model=model, seed=seed, draw=draw, count=count, path=path)[0]


def body(model: Path, seed: int, draw: str, count: int) -> tuple[dict[str, Any], int]:
    path, count = queries(model, seed, draw, count)
    return json.loads(path.with_suffix(".json").read_text()), count


def measure(case: Case, folder: Path, seed: int, every_command: bool) -> Results:
    """Training is the same code behind either interface, so most cases time only one."""
    edges, model = folder / "edges.csv", folder / "model"
    ask("generate", path=edges, edges=case.edges, nodes=case.nodes, seed=seed, text=case.text, hub=case.hub)
    on = {"model": model, "seed": seed}
    python = {
        "read": probe("read", edges=edges),
        "train": probe("train", edges=edges, model=model, **BRIEF | case.settings),
        "load": probe("load", model=model),
        "score": (scoring := probe("call", **on, method="score", draw="pairs", count=case.pairs)),
        "evaluate": probe("evaluate", model=model, edges=(evaluated := max(int(scoring.rate / 500), 4))),
        "embed": probe("call", **on, method="embed", draw="pairs", count=scoring.count),
        "recommend": probe("call", **on, method="recommend", draw="sources"),
        "observe": probe("observe", **on, count=1000, calls=200),
        "explain": probe("explain", **on),
    }
    (pairs, count), (sources, many) = (
        queries(model, seed, "pairs", scoring.count),
        queries(model, seed, "sources", python["recommend"].count),
    )
    pair = {name: str(column[0]) for name, column in body(model, seed, "real", 1)[0].items()}
    place, out = ["--model", model], ["--out", folder / "out.csv", "--backend", "cpu"]
    commands = {
        "evaluate": command(
            "dtformer", "evaluate", *place, "--edges", evaluated, count=python["evaluate"].count
        ),
        "load": command("dtrt", "info", *place, "--backends"),
        "score": command("dtrt", "score", pairs, *place, *out, count=count),
        "recommend": command("dtrt", "recommend", "--sources", sources, *place, *out, count=many),
        "explain": command("dtrt", "explain", *pair.values(), *place),
    }
    if every_command:
        (config := folder / "brief.toml").write_text(
            "".join(f"{name} = {value}\n" for name, value in BRIEF.items())
        )
        commands["train"] = command(
            "dtformer", "train", edges, "--model", folder / "again", "--config", config
        )
    live = shutil.copytree(model, folder / "live")
    commands["observe"] = command(
        "dtrt", "observe", queries(model, seed, "edges", 10**5)[0], "--model", live, count=10**5
    )
    requests = {
        "score": body(model, seed, "pairs", min(count, _HTTP_ROWS)),
        "embed": body(model, seed, "pairs", min(count, _HTTP_ROWS // 10)),
        "recommend": body(model, seed, "sources", min(many, 1000)),
        "explain": (pair, 1),
        "observe": body(model, seed + 1, "edges", 10_000),
    }
    shutil.rmtree(live)
    with serving(shutil.copytree(model, live), "--backend", "cpu") as started:
        server = Server(*started)
        served = {feature: server.time(f"/{feature}", *request) for feature, request in requests.items()}
    tables = dict(zip(INTERFACES, (python, commands, served), strict=True))
    return {
        (interface, feature): timing
        for interface, table in tables.items()
        for feature, timing in table.items()
    }


def batches(model: Path, seed: int) -> dict[str, dict[str, str]]:
    rows = {}
    with serving(model, "--backend", "cpu") as started:
        for count in (10**power for power in range(7)):
            pairs, _ = queries(model, seed, "pairs", count)
            row = {
                "Python": probe("call", model=model, seed=seed, method="score", draw="pairs", count=count),
                "Command": command(
                    "dtrt", "score", pairs, "--model", model, "--out", pairs.with_name("out.csv"), count=count
                ),
            }
            if count <= _HTTP_ROWS:
                request = json.loads(pairs.with_suffix(".json").read_text())
                row["HTTP"] = Server(*started).time("/score", request, count, max(300 // count, 5))
            rows[f"{count:,}"] = {name: str(row.get(name, "")) for name in INTERFACES}
    return rows


def growth(results: dict[str, Results]) -> dict[str, dict[str, str]]:
    """For each feature, the most that ten times the edges multiplies its cost by, through any interface."""
    sizes = [results[name] for name in SIZES if name in results]
    rows: dict[str, dict[str, str]] = {"Time": {}, "Memory": {}}
    for feature in FEATURES if len(sizes) > 1 else ():
        steps = [(low[key], high[key]) for low, high in pairwise(sizes) for key in low if key[1] == feature]
        rows["Time"][feature] = f"{max(low.rate / high.rate for low, high in steps):.1f}"
        rows["Memory"][feature] = f"{max(high.megabytes / low.megabytes for low, high in steps):.1f}"
    return rows
