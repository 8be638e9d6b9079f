"""Time one thing through Python. Most give seconds and a count, and each imports only what a user's program would."""

import json
import sys
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from dtrt import Scorer
from timing import distinct_pairs, ranking_pairs, seconds

Result = tuple[float, int]
_WORTH_TIMING = 0.5  # Seconds.


def generate(path: str, edges: int, nodes: int, seed: int, text: bool = False, hub: int = 0) -> None:
    import pyarrow as pa
    import pyarrow.csv

    from dtformer.data.synthetic import generate_log

    ends, times = generate_log(edges, nodes, seed)
    rng = np.random.default_rng(seed)
    ends[rng.choice(edges, hub, replace=False), rng.integers(2, size=hub)] = 0
    src, dst = (
        [f"user-{node}@example.org" for node in column.tolist()] if text else column for column in ends.T
    )
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst, "time": times}), path)


def read(edges: str) -> Result:
    """All that training does before its first step: read, index, and fit the node vectors."""
    from dtformer.data.preparing import prepare
    from dtformer.settings import Settings
    from dtrt.tables.readers.log import read_log

    return seconds(lambda: prepare(read_log(edges), Settings.of())), 1


def train(edges: str, model: str, **options: Any) -> Result:
    import dtformer

    return seconds(partial(dtformer.train, edges, model, device="cpu", **options)), 1


def train_steps(edges: str, snapshots: int, steps: int) -> Result:
    """The paper preset's."""
    import torch

    from dtformer.data.preparing import prepare
    from dtformer.settings import Settings
    from dtformer.training.processes import Processes
    from dtformer.training.step import Trainer
    from dtrt.tables.readers.log import read_log

    settings, rng = Settings.of("paper", {"history": "event"}), np.random.default_rng(0)
    data, size = prepare(read_log(edges), settings, None, snapshots), settings.training.batch_edges
    trainer = Trainer(data, settings, Processes(torch.device("cpu")))
    taken = [
        seconds(trainer.step, step, rng.integers(len(data.training), size=size)) for step in range(steps + 1)
    ]
    return sum(taken[1:]), steps * size


def evaluate(model: str, edges: int) -> Result:
    from dtformer import evaluate

    began, result = time.perf_counter(), evaluate(model, backend="cpu", edges=edges)
    return time.perf_counter() - began, result.edges


def load(model: str) -> Result:
    import dtrt.backends.ort  # noqa: F401

    return seconds(Scorer.load, model, "cpu"), 1


class Workload:
    """Fresh queries in a model's own ids."""

    def __init__(self, model: str, seed: int) -> None:
        self.scorer, self.rng = Scorer.load(model, "cpu"), np.random.default_rng(seed)
        state = self.scorer.state
        self.ids = np.array(state.nodes.ids, np.int64 if state.nodes.ids[0].isdecimal() else object)
        self.last = state.history.last_time // state.schema.clock.resolution
        self._timed = state.features.settings.history == "event"

    def pairs(self, count: int) -> tuple[np.ndarray, ...]:
        """Distinct and uniformly random. Under event history, each has its own time in the last week."""
        src, dst = distinct_pairs(self.ids, count, self.rng)
        return (
            (src, dst, self.last - self.rng.integers(7 * 86400, size=len(src))) if self._timed else (src, dst)
        )

    def ranking(self, count: int) -> tuple[np.ndarray, ...]:
        return ranking_pairs(self.ids, count, self.rng)

    def active_ranking(self, count: int) -> tuple[np.ndarray, ...]:
        return ranking_pairs(self.ids, count, self.rng, self._activity)

    def active_pairs(self, count: int) -> tuple[np.ndarray, ...]:
        """Distinct, with each end drawn by its number of edges."""
        drawn = self.rng.choice(len(self.ids), (2, 2 * count), p=self._activity)
        cells = self.rng.permutation(np.unique(drawn[0] * len(self.ids) + drawn[1]))[:count]
        return self.ids[cells // len(self.ids)], self.ids[cells % len(self.ids)]

    @cached_property
    def _activity(self) -> np.ndarray:
        edges = np.diff(self.scorer.state.history.segments[0].by_node.starts)
        return edges / edges.sum()

    def real(self, count: int) -> np.ndarray:
        """The (count, 2) ends of stored edges, so that busy nodes come up as often as they do in life."""
        history = self.scorer.state.history
        return self.ids[history.at(self.rng.integers(len(history.segments[0]), size=count)).ends]

    def sources(self, count: int) -> tuple[np.ndarray]:
        ids = self.ids[~self.scorer.state.nodes.is_item()]
        return (self.rng.choice(ids, min(count, len(ids)), replace=False),)

    def edges(self, count: int) -> tuple[np.ndarray, ...]:
        """In no order, and up to an hour late."""
        self.last += 60
        return *self.rng.choice(self.ids, (2, count)), self.last - self.rng.integers(3600, size=count)

    def time(
        self, work: Callable[..., object], draw: Callable[[int], tuple[Any, ...]], count: int | None
    ) -> Result:
        """The median over fresh draws, after one that warms up. With no count, one that takes a moment."""
        if count is None:
            work(*draw(count := 4))
            while count < 2**17 and min(seconds(work, *draw(count)) for _ in range(2)) < _WORTH_TIMING / 3:
                count *= 4
        first = seconds(work, *(query := draw(count)))
        repeats = int(np.clip(_WORTH_TIMING / first, 3, 1000))
        return float(np.median([seconds(work, *draw(count)) for _ in range(repeats)])), len(query[0])


def call(model: str, seed: int, method: str, draw: str, count: int | None = None) -> Result:
    load = Workload(model, seed)
    return load.time(getattr(load.scorer, method), getattr(load, draw), count)


def first_call(model: str, seed: int, draw: str, count: int) -> Result:
    """On a Scorer that has kept nothing yet."""
    load = Workload(model, seed)
    return seconds(load.scorer.score, *(query := getattr(load, draw)(count))), len(query[0])


def rank_when_warm(model: str, seed: int, count: int) -> Result:
    """Once every node has been a candidate."""
    load = Workload(model, seed)
    load.scorer.score(load.ids[0], load.ids)
    return load.time(load.scorer.score, load.ranking, count)


def recommend_one(model: str, seed: int, new_time: bool) -> Result:
    """For the sources of random edges, one a call. Each call may ask about a minute later than the last."""
    load = Workload(model, seed)

    def recommend(src: Any) -> None:
        load.last += 60
        load.scorer.recommend(src, time=load.last if new_time else None)

    return load.time(recommend, lambda count: (load.real(count)[:, 0],), 1)


def observe(model: str, seed: int, count: int, calls: int) -> Result:
    """The mean, so that the merging of layers counts."""
    load = Workload(model, seed)
    return sum(seconds(load.scorer.observe, *load.edges(count)) for _ in range(calls)) / calls, count


def score_after_observing(model: str, seed: int, count: int) -> Result:
    load = Workload(model, seed)
    for size in (100_000, 4000, 200):
        load.scorer.observe(*load.edges(size))
    return load.time(load.scorer.score, load.pairs, count)


def explain(model: str, seed: int) -> Result:
    """The mean of four real pairs and one of the busiest node."""
    load = Workload(model, seed)
    pairs = load.real(5)
    pairs[0, 0] = load.ids[np.diff(load.scorer.state.history.segments[0].by_node.starts).argmax()]
    return float(np.mean([seconds(load.scorer.explain, *pair) for pair in pairs])), 1


def feed(model: str, seed: int) -> Result:
    """Ranking, with a head that takes no time and a GPU's batches. The states are kept, as they are on a GPU."""

    class Idle:
        batch_size = 2**15 - 1

        def look_up(self, _: object, inputs: dict[str, np.ndarray]) -> np.ndarray:
            return np.zeros(len(inputs["rows"]), np.float32)

    load = Workload(model, seed)
    load.scorer.predictor.backend.runner.head = Idle()
    return load.time(load.scorer.score, load.ranking, 10**6)


def recall(model: str, seed: int, sources: int) -> list[float]:
    """The share of the exact top 10 that is kept, with and without seen destinations.

    Half the sources are uniformly random, and half those of random edges.
    """
    load = Workload(model, seed)
    src, shares = np.r_[load.sources(sources // 2)[0], load.real(sources // 2)[:, 0]], []
    for unseen in (False, True):
        short, exact = (
            load.scorer.recommend(src, exclude_seen=unseen, exact=exact)[0] for exact in (False, True)
        )
        shares.append(
            float(np.mean([len(set(one) & set(other)) / 10 for one, other in zip(short, exact, strict=True)]))
        )
    return shares


def write(model: str, seed: int, draw: str, count: int, path: str) -> int:
    """Queries for the command line and for HTTP."""
    import pyarrow as pa
    import pyarrow.csv

    columns = getattr(Workload(model, seed), draw)(count)
    columns = dict(zip(("src", "dst", "time"), columns.T if draw == "real" else columns, strict=False))
    pyarrow.csv.write_csv(pa.table(columns), path)
    if count <= 10**5:
        Path(path).with_suffix(".json").write_text(
            json.dumps({name: one.tolist() for name, one in columns.items()})
        )
    return len(columns["src"])


def matmul() -> float:
    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    return 2 * 2048**3 / min(seconds(np.matmul, matrix, matrix) for _ in range(8)) / 1e9


def tgm(model: str, seed: int) -> Result:
    import torch

    # TGM imports PyTorch Geometric, which calls this, and PyTorch 2.16 lacks it. DyGFormer uses neither.
    vars(torch.jit).setdefault("script", lambda code: code)
    from speed.tgm_peer import Peer

    load = Workload(model, seed)
    state = load.scorer.state
    (edges,) = state.history.segments
    peer = Peer(edges.ends, edges.times // state.schema.clock.resolution)
    return load.time(peer.score, partial(distinct_pairs, np.arange(len(load.ids)), rng=load.rng), 3000)


def lightgbm(model: str, seed: int) -> Result:
    load = Workload(model, seed)
    return load.time(*_trees(load, seed), 200_000)


def beside_trees(models: list[str], draws: list[str], seed: int) -> list[list[float]]:
    """For each model and draw, its rate over LightGBM's on the first model's log.

    A shared machine's speed drifts by the second, so the two take turns, and this is the median of the turns' ratios.
    """
    loads = [Workload(model, seed) for model in models]
    predict, draw_features = _trees(loads[0], seed)
    (features,) = draw_features(200_000)

    def ratio(load: Workload, draw: str) -> float:
        query = getattr(load, draw)(len(features))
        return len(query[0]) / seconds(load.scorer.score, *query) * seconds(predict, features) / len(features)

    return [[float(np.median([ratio(load, draw) for _ in range(15)])) for draw in draws] for load in loads]


def _trees(load: Workload, seed: int) -> tuple[Callable[..., object], Callable[[int], tuple[np.ndarray]]]:
    """LightGBM's trees alone, and a draw of features that are already built, which flatters it."""
    from dtformer.data.dataset import Dataset
    from dtformer.data.negatives import Negatives
    from lightgbm_baseline import Baseline

    data = Dataset.restore(load.scorer.state, load.scorer.folder.manifest.split)
    peer, negatives = Baseline(data, seed), Negatives(data, data.test, 999)

    def draw(count: int) -> tuple[np.ndarray]:
        return (peer.features(negatives.draw(load.rng.choice(data.test, count // 1000), load.rng)),)

    return peer.booster.predict, draw


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
