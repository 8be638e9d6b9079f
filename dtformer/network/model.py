"""The whole network, as a chain of stages that each become one ONNX graph."""

import numpy as np
from torch import Tensor, nn

from dtformer.network.encoder import Encoder
from dtformer.network.front import Front
from dtformer.network.head import Head
from dtformer.settings import Settings
from dtrt.features import FeatureBuilder
from dtrt.features.windows import column_count


class DTFormer(nn.Module):
    """Takes the named tensors that `features` builds, and adds each stage's outputs to them."""

    def __init__(self, settings: Settings, features: FeatureBuilder) -> None:
        super().__init__()
        example = features.build(features.queries(np.zeros((1, 2), np.int64)))
        widths = {name: array.shape[-1] for name, array in example.items()}
        self.front = Front(settings, widths)
        self.encoders = nn.ModuleDict(
            {
                f"encoder_{size}": Encoder(size, settings, list(self.front.widths.values()))
                for size in settings.network.patch_sizes
            }
        )
        width = self._width = settings.network.channel_width * len(settings.features.channels)
        self.head = Head(settings, widths, width, features.history.undirected)
        self.pair_bytes = _pair_bytes(
            settings, width, sum(widths.get(name, 0) for name in ("node", "edge", "occurrence"))
        )

    def stages(self) -> dict[str, nn.Module]:
        return {"front": self.front, **self.encoders, "head": self.head}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        stages = list(self.stages().values())
        if "present" not in inputs:  # With no windows, the head works from its other inputs alone.
            nothing = self.head.fusion.weight.new_zeros(len(inputs["pairs"]), 2, self._width)
            inputs = inputs | {f"pooled_{size}": nothing for size in self.head.sizes}
            stages = [self.head]
        for stage in stages:
            inputs = inputs | stage(inputs)
        return inputs


def _pair_bytes(settings: Settings, width: int, input_width: int) -> int:
    """Roughly the working memory of one pair with full windows. Batches are sized by it."""
    features, network = settings.features, settings.network
    per_slot = input_width + features.window + network.position_width + 2 * network.intersect_width
    if features.intersect == "gru":
        per_slot += column_count(features) * (4 + 4 * network.intersect_width)
    tokens = 2 * -(-features.window // min(network.patch_sizes))
    per_token = width * (4 + network.feed_forward) + 2 * network.heads * tokens
    return 4 * (2 * features.window * per_slot + tokens * per_token)
