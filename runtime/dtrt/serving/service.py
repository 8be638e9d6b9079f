"""What each request does, apart from HTTP."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dtrt.errors import InputError
from dtrt.history import Queries
from dtrt.scorer import Scorer
from dtrt.scoring.recommending import Recommender
from dtrt.serving.messages import Edges, Pair, Pairs, Sources

Reply = dict[str, Any]
_SCORED_FOR_EACH_ROW = 100


class TooLargeError(InputError):
    """A request asks for more than the server allows."""


def rows(*columns: object) -> int:
    return max(len(column) if isinstance(column, list) else 1 for column in columns)


class Service:
    def __init__(self, scorer: Scorer, max_rows: int) -> None:
        self._scorer, self._max_rows = scorer, max_rows

    def _limit(self, count: int, what: str, times: int = 1) -> None:
        if count > (limit := self._max_rows * times):
            raise TooLargeError(
                f"The request has {count:,} {what}, and the limit is {limit:,}. Split it, or raise --max-rows."
            )

    def score(self, requests: list[Pairs]) -> list[Reply | Exception]:
        """All in one run of the network. A bad request fails alone."""
        predictor = self._scorer.predictor
        queries: list[Queries | Exception] = []
        for request in requests:
            try:
                self._limit(rows(request.src, request.dst, request.time), "pairs")
                queries.append(predictor.queries(request.src, request.dst, request.time))
            except InputError as error:
                queries.append(error)
        good = [query for query in queries if isinstance(query, Queries)]
        scores, cold = [], []
        if good:
            together = Queries.concatenate(good)
            scores = predictor.scores(together).tolist()
            cold = predictor.cold(together).tolist()
        replies: list[Reply | Exception] = []
        stop = 0
        for query in queries:
            if isinstance(query, Exception):
                replies.append(query)
            else:
                start = stop
                stop = stop + len(query)
                replies.append({"scores": scores[start:stop], "cold": cold[start:stop]})
        return replies

    def embed(self, request: Pairs) -> Reply:
        self._limit(10 * rows(request.src, request.dst, request.time), "rows, at ten for each pair")
        src, dst = self._scorer.embed(request.src, request.dst, request.time)
        return {"src": src.tolist(), "dst": dst.tolist()}

    def recommend(self, request: Sources) -> Reply:
        predictor = self._scorer.predictor
        count = rows(request.src, request.time)
        recommender = Recommender(
            predictor, request.k, request.candidates, exclude_seen=request.exclude_seen, exact=request.exact
        )
        self._limit(count * recommender.k, "results")
        self._limit(count * recommender.pairs_per_source, "pairs to score", _SCORED_FOR_EACH_ROW)
        ids, scores = recommender.table(request.src, request.time)
        lengths = np.isfinite(scores).sum(axis=1).tolist()
        return {
            name: [row[:length] for row, length in zip(table.tolist(), lengths, strict=True)]
            for name, table in (("ids", ids), ("scores", scores))
        }

    def explain(self, request: Pair) -> Reply:
        return asdict(self._scorer.explain(request.src, request.dst, request.time, top=request.top))

    def observe(self, requests: list[tuple[Edges, str]]) -> list[Reply | Exception]:
        """All in one write, and no reply before it is durable."""
        scorer = self._scorer
        scorer.save()  # If an earlier write failed and this one does, nothing more piles up.
        replies: list[Reply | Exception] = []
        for request, key in requests:
            try:
                self._limit(rows(request.src, request.dst, request.time), "edges")
                replies.append(asdict(scorer.observe(**dict(request), key=key)))
            except Exception as error:  # Whatever it is, the others must still be saved.
                replies.append(error)
        scorer.save()
        return replies
