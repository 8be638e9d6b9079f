"""The bodies of requests and responses."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Value = str | int | float
Column = Annotated[Value | list[Value], Field(description="One value, or one for each row.")]


class _Request(BaseModel):
    # A misspelt field must not be taken for one that was left out.
    model_config = ConfigDict(extra="forbid", strict=True)


class Pairs(_Request):
    src: Column
    dst: Column
    time: Column | None = None


class Sources(_Request):
    src: Column
    k: int = Field(10, ge=1)
    time: Column | None = None
    candidates: list[Value] | None = None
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
    edge_features: (
        dict[str, Any] | list[list[float | None]] | Annotated[str, Field(pattern="^none$")] | None
    ) = None
    node_features: dict[str, list[Any]] | list[dict[str, list[Any]]] | None = None
    skip_known: bool = False
    allow_gap: bool = False


SETTINGS = {name for request in (Pairs, Sources, Pair, Edges) for name in request.model_fields}
"""The fields that an error may suggest."""


class Scores(BaseModel):
    scores: list[float]
    cold: list[tuple[bool, bool]]


class Embeddings(BaseModel):
    src: list[list[float]]
    dst: list[list[float]]


class Recommendations(BaseModel):
    ids: list[list[str]]
    scores: list[list[float]]


class Status(BaseModel):
    status: str


class Failure(BaseModel):
    error: str
