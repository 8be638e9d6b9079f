"""The edge log in canonical order, indexed by node and by pair.

An edge's *position* is its place in that order. A query's *cutoff* is the time before which it sees edges.
docs/internals.md works a small index by hand.
"""

from dtrt.history.keys import pack, unpack
from dtrt.history.node_features import NodeFeatures
from dtrt.history.records import Edges, Queries
from dtrt.history.runs import Runs
from dtrt.history.segment import Segment
from dtrt.history.stack import History
from dtrt.history.views import Views

__all__ = ["Edges", "History", "NodeFeatures", "Queries", "Runs", "Segment", "Views", "pack", "unpack"]
