"""The whole network, as a chain of stages that each become one ONNX graph."""

import numpy as np
from torch import Tensor, nn

from dtformer.network.encoder import Encoder
from dtformer.network.front import Front
from dtformer.network.head import JointHead
from dtformer.network.ops import gather
from dtformer.network.split_head import Fusion, SplitHead
from dtformer.settings import Settings
from dtrt.features import FeatureBuilder
from dtrt.features.axes import SIDES, as_table, share_width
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
        undirected = features.history.undirected
        self.sizes = settings.network.patch_sizes
        self.fusion = None if settings.features.joint else Fusion(settings, widths, width)
        self.head = (
            SplitHead(settings, widths, undirected)
            if self.fusion
            else JointHead(settings, widths, width, undirected)
        )
        self.pair_bytes = _pair_bytes(
            settings, width, sum(widths.get(name, 0) for name in ("node", "edge", "occurrence"))
        )

    def stages(self) -> dict[str, nn.Module]:
        fusion = {"fusion": self.fusion} if self.fusion else {}
        return {"front": self.front, **self.encoders, **fusion, "head": self.head}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        inputs = dict(inputs)
        if "present" in inputs:
            for stage in (self.front, *self.encoders.values()):
                inputs |= stage(inputs)
        else:  # With no windows, the head works from its other inputs alone.
            pairs = inputs["pairs"]
            shape = (int(pairs.max()) + 1, 1) if self.fusion else pairs.shape
            nothing = next(self.parameters()).new_zeros(*shape, self._width)
            inputs |= {f"pooled_{size}": nothing for size in self.sizes}
        if self.fusion:
            inputs |= self.fusion(inputs)
            inputs["table"] = as_table(inputs["states"])
            inputs["embeddings"] = gather(inputs["node_embeddings"], inputs["pairs"])
        outputs: dict[str, Tensor] = self.head(inputs)
        return inputs | outputs


def _pair_bytes(settings: Settings, width: int, input_width: int) -> int:
    """Roughly the working memory of one pair with full windows. Batches are sized by it."""
    features, network = settings.features, settings.network
    per_slot = input_width + features.window + network.position_width + 2 * network.intersect_width
    if features.intersect == "gru":
        per_slot += column_count(features) * (4 + 4 * network.intersect_width)
    tokens = 2 * -(-features.window // min(network.patch_sizes))
    per_token = width * (4 + network.feed_forward) + 2 * network.heads * tokens
    state = 0 if features.joint else SIDES * (share_width(network.head_widths) + network.factors)
    return 4 * (2 * features.window * per_slot + tokens * per_token + 2 * state)
