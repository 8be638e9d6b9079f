"""Fuse the patch sizes into one embedding for each end, and score the link (the paper's section 4.4)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from dtformer.network.ops import gather
from dtformer.settings import Settings


class Head(nn.Module):
    """Gives `logits` (pairs,) and `embeddings` (pairs, 2, width)."""

    def __init__(
        self, settings: Settings, widths: dict[str, int], encoder_width: int, undirected: bool
    ) -> None:
        super().__init__()
        network = settings.network
        self.sizes, self.product, self.undirected = network.patch_sizes, network.head_product, undirected
        fused = len(self.sizes) * encoder_width + widths.get("node_summary", 0)
        self.fusion = nn.Linear(fused, network.embedding_width)
        joined = (2 + self.product) * network.embedding_width + 2 * widths.get("pair_summary", 0)
        layers: list[nn.Module] = []
        for wide, narrow in pairwise((joined, *network.head_widths, 1)):
            layers += [nn.Linear(wide, narrow), nn.ReLU()]
        self.link = nn.Sequential(*layers[:-1])

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        parts = [inputs[f"pooled_{size}"] for size in self.sizes]
        if "node_summary" in inputs:
            parts.append(gather(inputs["node_summary"], inputs["pairs"]))
        embeddings = self.fusion(torch.cat(parts, dim=2))
        ends = [embeddings, inputs["pair_summary"]] if "pair_summary" in inputs else [embeddings]
        logits = self._link(ends)
        if self.undirected:
            logits = (
                logits + self._link([torch.stack([part[:, 1], part[:, 0]], dim=1) for part in ends])
            ) / 2
        return {"logits": logits, "embeddings": embeddings}

    def _link(self, ends: list[Tensor]) -> Tensor:
        parts = [part.flatten(1) for part in ends]
        if self.product:
            parts.append(ends[0][:, 0] * ends[0][:, 1])
        logits: Tensor = self.link(torch.cat(parts, dim=1))
        return logits.squeeze(1)
