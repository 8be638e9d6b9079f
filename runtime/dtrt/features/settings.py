"""What the network is shown. These settings travel with a model, so scoring builds what training built."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np

from dtrt.errors import InputError

Channel = Literal["node", "edge", "position", "occurrence", "intersect"]
MAX_WINDOW = 4096


@dataclass(frozen=True)
class Section:
    """A group of settings whose values are checked against their annotations."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            object.__setattr__(self, field.name, value := tuple(value) if isinstance(value, list) else value)
            self.require(field.name, _fits(value, field.type), _describe(field.type))

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"Setting {name} must be {expected}, not {getattr(self, name)!r}.")

    def require_positive(self, *names: str) -> None:
        for name in names:
            self.require(name, getattr(self, name) > 0, "above 0")

    def require_at_most(self, limit: int, *names: str) -> None:
        for name in names:
            self.require(name, np.max(getattr(self, name), initial=0) <= limit, f"at most {limit:,}")

    def require_rising(self, name: str) -> None:
        values = getattr(self, name)
        rising = all(low < high for low, high in pairwise((0, *values)))
        self.require(name, bool(values) and rising, "a rising list of numbers above 0")

    @classmethod
    def take(cls, values: Mapping[str, Any]) -> Self:
        """Build this section from those of the values that belong to it."""
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})


def _fits(value: object, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is tuple:
        return isinstance(value, tuple) and all(_fits(item, get_args(kind)[0]) for item in value)
    if kind is float and isinstance(value, float):
        return 0 <= value < float("inf")
    if kind in (int, float):
        return type(value) is int and 0 <= value < 2**63
    return isinstance(value, kind)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(get_args(kind))
    if get_origin(kind) is tuple:
        return f"a list, each item {_describe(get_args(kind)[0])}"
    return {int: "a whole number from 0", float: "a number from 0", bool: "true or false"}[kind]


@dataclass(frozen=True)
class FeatureSettings(Section):
    """See docs/settings.md. The defaults here are the paper's."""

    history: Literal["snapshot", "event"] = "snapshot"
    window: int = 32
    newest_first: bool = False
    channels: tuple[Channel, ...] = get_args(Channel)
    direction: bool = False
    position: Literal["age", "log_gap"] = "age"
    occurrence: Literal["activity", "pair", "both", "window"] = "activity"
    intersect: Literal["sum", "mlp", "gru"] = "sum"
    ages: tuple[int, ...] = tuple(range(1, 257))
    cumulative: bool = False
    summary_spans: tuple[float, ...] = ()
    affinity_width: int = 0
    step_partners: int = 0
    joint: bool = True

    @property
    def counts_edges_since(self) -> bool:
        """Whether a node's summary says how many of the graph's edges have come since its own.

        Any new edge then outdates every kept state, and under snapshot history it would add nothing to MRR.
        """
        return self.joint or self.history == "event"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("window", 2 <= self.window <= MAX_WINDOW, f"from 2 to {MAX_WINDOW}")
        self.require("channels", 0 < len(self.channels) == len(set(self.channels)), "one or more, each once")
        self.require_rising("ages")
        self.require_at_most(100_000, "ages")
        self.require_at_most(512, "affinity_width")
        self.require_at_most(32, "step_partners")
        if self.summary_spans:
            self.require_rising("summary_spans")
