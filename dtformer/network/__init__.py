"""DTFormer: a front that encodes five channels, one encoder per patch size, and a fusion head."""

from dtformer.network.model import DTFormer

__all__ = ["DTFormer"]
