"""The edge log in canonical order, indexed by node and by pair.

An edge's *position* is its place in that order, so a cut is one number: how many edges are visible.
Edge p has two *entries*: 2p at its source and 2p + 1 at its destination.
"""

from dtrt.history.keys import Runs, pack, unpack
from dtrt.history.node_features import NodeFeatures
from dtrt.history.segment import Segment
from dtrt.history.views import Views
from dtrt.history.whole import History

__all__ = ["History", "NodeFeatures", "Runs", "Segment", "Views", "pack", "unpack"]
