"""Fuse the patch sizes into one embedding for each end, and score the link (the paper's section 4.4)."""

import torch
from torch import Tensor, nn

from dtformer.network.ops import gather, mlp
from dtformer.settings import Settings

_AFFINITY_PRODUCTS = 4 * 4
_AFFINITY_SCALE = 3  # Brings them to the size of the other inputs.


class JointHead(nn.Module):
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
        joined += _AFFINITY_PRODUCTS * ("affinity" in widths) + widths.get("steps", 0)
        self.link = mlp(joined, *network.head_widths, 1)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        parts = [inputs[f"pooled_{size}"] for size in self.sizes]
        if "node_summary" in inputs:
            parts.append(gather(inputs["node_summary"], inputs["pairs"]))
        embeddings = self.fusion(torch.cat(parts, dim=2))
        steps = inputs["steps"].unbind(1) if "steps" in inputs else (None, None)
        logits = self._link(embeddings, inputs.get("pair_summary"), _products(inputs, first=0), steps[0])
        if self.undirected:
            summary = _swapped(inputs["pair_summary"]) if "pair_summary" in inputs else None
            other_way = self._link(_swapped(embeddings), summary, _products(inputs, first=1), steps[1])
            logits = (logits + other_way) / 2
        return {"logits": logits, "embeddings": embeddings}

    def _link(self, embeddings: Tensor, *others: Tensor | None) -> Tensor:
        parts = [part.flatten(1) for part in (embeddings, *others) if part is not None]
        if self.product:
            parts.append(embeddings[:, 0] * embeddings[:, 1])
        logits: Tensor = self.link(torch.cat(parts, dim=1))
        return logits.squeeze(1)


def _products(inputs: dict[str, Tensor], first: int) -> Tensor | None:
    """(pairs, 4, 4): each affinity vector of one end times each of the other's."""
    if "affinity" not in inputs:
        return None
    one, other = (gather(inputs["affinity"], inputs["pairs"][:, end]) for end in (first, 1 - first))
    return one @ other.transpose(1, 2) * _AFFINITY_SCALE


def _swapped(ends: Tensor) -> Tensor:
    return torch.stack([ends[:, 1], ends[:, 0]], dim=1)
