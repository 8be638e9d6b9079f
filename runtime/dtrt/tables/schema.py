"""What a model remembers about its training file. This is a stored format: only add fields, with defaults."""

from dataclasses import asdict, dataclass, field
from typing import Any

from dtrt.clock import Clock


@dataclass(frozen=True)
class Encoder:
    """How one column becomes features.

    "numbers": dimension `dimensions[k]` of the cell becomes `asinh((x - centres[k]) / scales[k])`, and
    `flags_missing` adds a feature that is 1 where the cell has a gap.
    "category" and "tags": one feature for each of `labels`, then one for every other label.
    """

    column: str
    kind: str
    size: int = 1  # Numbers in a cell.
    dimensions: list[int] = field(default_factory=list)
    centres: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    flags_missing: bool = False
    labels: list[str] = field(default_factory=list)
    split_on: str = ""  # The character between tags.

    @property
    def width(self) -> int:
        if self.kind == "numbers":
            return len(self.dimensions) + self.flags_missing
        return len(self.labels) + 1 if self.labels else 0


@dataclass(frozen=True)
class Schema:
    clock: Clock = field(default_factory=Clock)
    bipartite: bool = False
    undirected: bool = False
    columns: list[str] = field(
        default_factory=lambda: ["src", "dst", "time"]
    )  # All "" if there was no header.
    positions: list[int] = field(default_factory=lambda: [0, 1, 2])  # Of the source, destination and time.
    edge_encoders: list[Encoder] = field(default_factory=list)
    node_encoders: list[Encoder] = field(default_factory=list)
    separator: str | None = None  # This and `decimal` are set only if the user had to give them.
    decimal: str | None = None

    @property
    def symmetric(self) -> bool:
        """Whether either end of an edge may be its destination."""
        return self.undirected and not self.bipartite

    def blank_node(self) -> list[float]:
        """The features of a node that has edges, and no row in the node tables."""
        return [
            float(encoder.flags_missing and at == encoder.width - 1)
            for encoder in self.node_encoders
            for at in range(encoder.width)
        ]

    def describe_features(self) -> list[str]:
        """Lines for the user: how many features each column gave, which is 0 for constants and names."""
        return [
            f"Encoded {what} features: "
            + ", ".join(f"{one.column} {one.width}" for one in encoders[:20])
            + (", ..." if len(encoders) > 20 else "")
            for what, encoders in (("edge", self.edge_encoders), ("node", self.node_encoders))
            if encoders
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        encoders = {
            name: [Encoder(**one) for one in stored[name]] for name in ("edge_encoders", "node_encoders")
        }
        return cls(**{**stored, **encoders, "clock": Clock(**stored["clock"])})
