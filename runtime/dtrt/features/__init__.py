"""Turn pairs into the network's inputs. Training and scoring both call this code."""

from dtrt.features.builder import FeatureBuilder

__all__ = ["FeatureBuilder"]
