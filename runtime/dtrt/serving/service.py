"""What each request does, apart from HTTP."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dtrt.arrays import Flags, Floats
from dtrt.errors import InputError
from dtrt.history import Queries
from dtrt.scorer import Scorer
from dtrt.scoring import percentiles
from dtrt.scoring.events import features_need_events, score_events
from dtrt.scoring.predictor import Predictor
from dtrt.scoring.recommending import Recommender
from dtrt.serving.limits import TooLargeError
from dtrt.serving.messages import Edges, Nothing, Pair, Pairs, Removal, ScoredPairs, Sources
from dtrt.storage.info import identity
from dtrt.storage.state import ModelState
from dtrt.tables.readers.additions import from_columns

Reply = dict[str, Any]
_SCORED_FOR_EACH_ROW = 100
_CANDIDATES_FOR_EACH_ROW = 10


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

    def score(self, request: ScoredPairs) -> Reply:
        predictor = self._scorer.predictor
        state = predictor.state
        if not request.events:
            queries = self._queries(predictor, request)
            return _scores(state, request, predictor.scores(queries), predictor.cold(queries))
        self._limit(rows(request.src, request.dst, request.time), "pairs")
        events = from_columns(
            state, request.src, request.dst, request.time, edge_features=request.edge_features
        )
        if request.percentile and not request.allow_gap:
            percentiles.check_events(state, events.edges.times)
        return _scores(state, request, *score_events(predictor, events))

    def score_together(self, requests: list[ScoredPairs]) -> list[Reply | Exception]:
        """All in one run of the network. A bad request fails alone."""
        predictor = self._scorer.predictor
        queries: list[Queries | Exception] = []
        for request in requests:
            try:
                queries.append(self._queries(predictor, request))
            except Exception as error:
                queries.append(error)
        good = [query for query in queries if isinstance(query, Queries)]
        scores: Floats = np.empty(0)
        cold: Flags = np.empty((0, 2), bool)
        if good:
            together = Queries.concatenate(good)
            scores, cold = predictor.scores(together), predictor.cold(together)
        replies: list[Reply | Exception] = []
        stop = 0
        for request, query in zip(requests, queries, strict=True):
            if isinstance(query, Exception):
                replies.append(query)
            else:
                start = stop
                stop = stop + len(query)
                replies.append(_scores(predictor.state, request, scores[start:stop], cold[start:stop]))
        return replies

    def _queries(self, predictor: Predictor, request: ScoredPairs) -> Queries:
        self._limit(rows(request.src, request.dst, request.time), "pairs")
        if request.edge_features is not None:
            raise features_need_events()
        queries = predictor.queries(request.src, request.dst, request.time)
        if request.percentile:
            percentiles.check_pairs(predictor.state, queries.cutoffs)
        return queries

    def embed(self, request: Pairs) -> Reply:
        self._limit(10 * rows(request.src, request.dst, request.time), "rows, at ten for each pair")
        src, dst = self._scorer.embed(request.src, request.dst, request.time)
        return {"src": src.tolist(), "dst": dst.tolist()}

    def recommend(self, request: Sources) -> Reply:
        predictor = self._scorer.predictor
        count = rows(request.src, request.time)
        self._limit(count, "sources")
        self._limit(rows(request.candidates), "candidates", _CANDIDATES_FOR_EACH_ROW)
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
                self._limit(rows(request.src, request.dst, request.time, request.edge_id), "edges")
                replies.append(asdict(scorer.observe(**dict(request), key=key)))
            except Exception as error:  # Whatever it is, the others must still be saved.
                replies.append(error)
        scorer.save()
        return replies

    def forget(self, request: Removal) -> Reply:
        self._limit(rows(request.nodes), "nodes")
        if request.nodes == [] and request.before is None and request.after is None:
            raise InputError('Give "nodes", "before" or "after".')
        return {"removed": self._scorer.forget(**dict(request))}

    def rollback(self, _: Nothing) -> Reply:
        self._scorer.rollback()
        return identity(self._scorer.folder)


def _scores(state: ModelState, request: ScoredPairs, scores: Floats, cold: Flags) -> Reply:
    reply = {"scores": scores.tolist(), "cold": cold.tolist()}
    return (
        reply | {"percentiles": state.calibration.percentile(scores).tolist()}
        if request.percentile
        else reply
    )
