"""What a model remembers about its training file. The fields are stored in its folder."""

from dataclasses import dataclass, field
from typing import Any

from dtrt.schema.clock import Clock
from dtrt.schema.encoders import Encoder


@dataclass(frozen=True)
class Schema:
    clock: Clock = field(default_factory=Clock)
    bipartite: bool = False
    undirected: bool = False
    columns: list[str] = field(default_factory=lambda: ["src", "dst", "time"])  # All "" with no header.
    positions: list[int] = field(default_factory=lambda: [0, 1, 2])  # Of the source, destination and time.
    edge_encoders: list[Encoder] = field(default_factory=list)
    node_encoders: list[Encoder] = field(default_factory=list)
    separator: str | None = None  # This and `decimal` are set only if the user had to give them.
    decimal: str | None = None

    @property
    def symmetric(self) -> bool:
        """Whether either end of an edge may be its destination."""
        return self.undirected and not self.bipartite

    @property
    def role_names(self) -> list[str]:
        """What the training file called its source, destination and time."""
        return [self.columns[at] for at in self.positions]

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

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        encoders = {
            name: [Encoder(**one) for one in saved[name]] for name in ("edge_encoders", "node_encoders")
        }
        return cls(**{**saved, **encoders, "clock": Clock(**saved["clock"])})
