"""The bodies of requests and responses."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Value = str | int | float
T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]
"""Or each wrong item of a long list would get a report of its own."""
Column = Annotated[Value | Many[Value], Field(description="One value, or one for each row.")]
EdgeFeatures = dict[str, Any] | Many[Many[float | None]] | Annotated[str, Field(pattern="^none$")] | None


class _Request(BaseModel):
    # A misspelt field must not be taken for one that was left out.
    model_config = ConfigDict(extra="forbid", strict=True)


class Pairs(_Request):
    src: Column
    dst: Column
    time: Column | None = None


class ScoredPairs(Pairs):
    percentile: bool = False
    events: bool = False
    edge_features: EdgeFeatures = None
    allow_gap: bool = False


class Sources(_Request):
    src: Column
    k: int = Field(10, ge=1)
    time: Column | None = None
    candidates: Many[Value] | None = None
    exclude_seen: bool = False
    exact: bool = False


class Pair(_Request):
    src: Value
    dst: Value
    time: Value | None = None
    top: int = Field(5, ge=1, le=100)


class Edges(_Request):
    src: Column
    dst: Column
    time: Column
    edge_id: Column | None = None
    edge_features: EdgeFeatures = None
    node_features: dict[str, list[Any]] | Many[dict[str, list[Any]]] | None = None
    skip_known: bool = False
    again: bool = False
    allow_gap: bool = False


class Removal(_Request):
    nodes: Column = Field(default_factory=list)
    before: Value | None = None
    after: Value | None = None
    side: Literal["src", "dst"] | None = None


class Nothing(_Request):
    pass


REQUESTS = (Pairs, ScoredPairs, Sources, Pair, Edges, Removal, Nothing)
SETTINGS = {name for request in REQUESTS for name in request.model_fields}
"""The fields that an error may suggest."""


class Scores(BaseModel):
    scores: list[float]
    cold: list[Annotated[list[bool], Field(min_length=2, max_length=2)]]
    percentiles: list[float] | None = None


class Embeddings(BaseModel):
    src: list[list[float]]
    dst: list[list[float]]


class Recommendations(BaseModel):
    ids: list[list[str]]
    scores: list[list[float]]


class Status(BaseModel):
    status: str


class Identity(BaseModel):
    model: str
    trained_at: str
    age_seconds: int


class Readiness(Identity, Status):
    pass


class Removed(BaseModel):
    removed: int


class Failure(BaseModel):
    error: str
