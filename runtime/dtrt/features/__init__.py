"""Turn pairs into the network's inputs. Training and scoring both call this code."""

from dtrt.features.builder import FeatureBuilder
from dtrt.features.views import Views

__all__ = ["FeatureBuilder", "Views"]
