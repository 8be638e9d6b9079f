"""What the server tells Prometheus."""

import prometheus_client as prometheus

from dtrt.scorer import Scorer
from dtrt.storage.info import identity

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SIZES = (1, 2, 4, 8, 16, 64, 256)


class Metrics:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.paths: set[str] = set()
        """Those that get a label. One for every path that anyone tries would grow without end."""
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._model = prometheus.Info("dtrt_model", "The live model.", registry=registry)
        self._age = prometheus.Gauge("dtrt_model_age_seconds", "Since it was trained.", registry=registry)
        self._edges = prometheus.Gauge("dtrt_edges", "Edges in the history.", registry=registry)
        self._requests = prometheus.Counter(
            "dtrt_requests", "Requests served.", ["path", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "dtrt_request_seconds", "Time to serve a request.", ["path"], buckets=_SECONDS, registry=registry
        )
        self._sizes = prometheus.Histogram(
            "dtrt_batch_requests", "Requests served together.", ["path"], buckets=_SIZES, registry=registry
        )

    def served(self, path: str, status: int, seconds: float) -> None:
        path = path if path in self.paths else "other"
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def batched(self, path: str, requests: int) -> None:
        self._sizes.labels(path).observe(requests)

    def text(self) -> bytes:
        facts = identity(self._scorer.folder)
        self._age.set(facts.pop("age_seconds"))
        self._model.info(facts)
        self._edges.set(len(self._scorer.state.history))
        return prometheus.generate_latest(self._registry)
