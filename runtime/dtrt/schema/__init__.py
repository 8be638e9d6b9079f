"""What a model remembers of its data: the clock, the ids, the columns and the feature encoders. Nothing here parses."""

from dtrt.schema.clock import Clock
from dtrt.schema.encoders import Encoder
from dtrt.schema.nodes import Nodes
from dtrt.schema.schema import Schema

__all__ = ["Clock", "Encoder", "Nodes", "Schema"]
