"""The fusion head for encoders that see one node. All that depends on one node comes first, so that it can be kept.

Each half of a node's *state* holds its *share* of the head's first layer, and then its *factors*, which the head
multiplies by the other end's. The factors are mixtures of the node's affinity vectors, and then some learned ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dtformer.network.ops import gather, mlp
from dtformer.settings import Settings
from dtrt.features.axes import SIDES, share_width

_AFFINITY_VECTORS, _MIXTURES = 4, 2


class Fusion(nn.Module):
    """Gives `node_embeddings` (views, width) and `states` (views, sides, share + factors)."""

    def __init__(self, settings: Settings, widths: dict[str, int], encoder_width: int) -> None:
        super().__init__()
        network = settings.network
        self.sizes = network.patch_sizes
        fused = len(self.sizes) * encoder_width + widths.get("node_summary", 0)
        self.embedding = mlp(fused, 2 * network.embedding_width, network.embedding_width)
        self.share = nn.Linear(network.embedding_width, SIDES * share_width(network.head_widths))
        self.factors = nn.Linear(network.embedding_width, SIDES * network.factors)
        self.mixtures = None
        if "affinity" in widths:
            # Node vectors turn from stage to stage, so they can be weighed and added, but not transformed.
            self.mixtures = nn.Linear(network.embedding_width, SIDES * _MIXTURES * _AFFINITY_VECTORS)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        parts = [inputs[f"pooled_{size}"].flatten(1) for size in self.sizes]
        if "node_summary" in inputs:
            parts.append(inputs["node_summary"])
        embeddings = self.embedding(torch.cat(parts, dim=1))

        halves = [self.share(embeddings), self.factors(embeddings)]
        if self.mixtures:
            weights = self.mixtures(embeddings).unflatten(1, (-1, _AFFINITY_VECTORS))
            halves.insert(1, (weights @ inputs["affinity"]).flatten(1))
        states = torch.cat([half.unflatten(1, (SIDES, -1)) for half in halves], dim=2)
        return {"states": states, "node_embeddings": embeddings}


class SplitHead(nn.Module):
    """Gives `logits` (pairs,), from the `rows` of a `table` of halves of states.

    In training it also gives `retrieval`, in which the products of the factors are simply added. Learning to rank by
    that too lets `recommend` find its candidates with one matrix product.
    """

    sums: Tensor

    def __init__(self, settings: Settings, widths: dict[str, int], undirected: bool) -> None:
        super().__init__()
        network = settings.network
        self.share_width, self.undirected = share_width(network.head_widths), undirected
        # A mixture's products mean something only as their sum.
        mixtures = [torch.ones(widths["affinity"], 1)] * _MIXTURES if "affinity" in widths else []
        sums = torch.block_diag(*mixtures, torch.eye(network.factors))  # type: ignore[no-untyped-call]
        self.register_buffer("sums", sums, persistent=False)
        of_pair = 2 * widths.get("pair_summary", 0) + widths.get("steps", 0)
        self.first = nn.Linear(sums.shape[1] + of_pair, self.share_width, bias=False)
        self.rest = mlp(*network.head_widths, 1)
        self.known = nn.Parameter(torch.zeros(of_pair))
        """Lets the pair's own inputs account for what they can, so that the factors learn the rest."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = self._one_way(inputs, 0)
        if self.undirected:
            outputs["logits"] = (outputs["logits"] + self._one_way(inputs, 1)["logits"]) / 2
        return outputs

    def _one_way(self, inputs: dict[str, Tensor], way: int) -> dict[str, Tensor]:
        rows = (inputs["rows"][:, SIDES * way + side] for side in range(SIDES))
        src, dst = (gather(inputs["table"], own).to(self.sums.dtype) for own in rows)
        sizes = [self.share_width, len(self.sums)]
        (src_share, src_factors), (dst_share, dst_factors) = (
            torch.split(end, sizes, 1) for end in (src, dst)
        )
        parts = [(src_factors * dst_factors) @ self.sums]
        if "pair_summary" in inputs:
            summary = inputs["pair_summary"]
            parts += [summary[:, 1], summary[:, 0]] if way else [summary.flatten(1)]
        if "steps" in inputs:
            parts.append(inputs["steps"][:, way] if self.undirected else inputs["steps"].flatten(1))
        joined = torch.cat(parts, dim=1)

        hidden = torch.addmm(src_share + dst_share, joined, self.first.weight.T)
        outputs = {"logits": (self.rest(F.relu(hidden)) if len(self.rest) else hidden).squeeze(1)}
        if self.training:
            outputs["retrieval"] = joined @ F.pad(self.known, (self.sums.shape[1], 0), value=1.0)
        return outputs
