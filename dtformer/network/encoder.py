"""One patch size's transformer, over one node's patches or both nodes' (the paper's sections 4.2 and 4.3)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dtformer.network.ops import Dropout, Linear, gather, patches
from dtformer.settings import Settings

_MASKED = -1e4  # Within float16's range, and still exactly 0 after a softmax.


class ChannelProjection(nn.Module):
    """Equations 2 and 3: a separate linear map for each channel's patch, side by side, as one product."""

    scale: Tensor

    def __init__(self, size: int, widths: list[int], channel_width: int) -> None:
        super().__init__()
        blocks = [torch.ones(width, channel_width) / max(size * width, 1) ** 0.5 for width in widths]
        # The presence column belongs to no channel.
        scale = F.pad(torch.block_diag(*blocks), (0, 0, 1, 0)).repeat(size, 1)  # type: ignore[no-untyped-call]
        self.register_buffer("scale", (scale > 0).float(), persistent=False)
        self.weight = nn.Parameter(torch.empty_like(scale).uniform_(-1, 1) * scale)
        self.bias = nn.Parameter(torch.empty(scale.shape[1]).uniform_(-0.1, 0.1))

    def forward(self, patched: Tensor) -> Tensor:
        """A row for each patch of each view."""
        return torch.addmm(self.bias, patched.flatten(0, 1), self.weight * self.scale)


class Block(nn.Module):
    """A pre-norm transformer layer. Its tokens are rows, sequence after sequence, which spares many a reshape."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        # A softmax cancels a bias on the keys, and the output's bias covers one on the values.
        self.query, self.out = Linear(width, width), Linear(width, width)
        self.key, self.value = Linear(width, width, bias=False), Linear(width, width, bias=False)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, mask: Tensor | None, pool: Tensor | None = None) -> Tensor:
        """`mask` is (sequences, 1, 1, tokens), or None if each sequence is one token.

        With (sequences, ends, tokens) weights in `pool`, it gives each end's mean token instead of every token.
        """
        tokens = tokens + self.dropout(self._attend(self.attention_norm(tokens), mask))
        hidden = self.dropout(F.gelu(self.up(self.feed_norm(tokens))))
        # A mean commutes with the last linear map, which then runs on two rows instead of on every token.
        result: Tensor = (
            tokens + self.dropout(self.down(hidden))
            if pool is None
            else _pooled(pool, tokens) + self.down(_pooled(pool, hidden))
        )
        return result

    def _attend(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None:  # A lone token can attend only to itself.
            own: Tensor = self.out(self.value(tokens))
            return own
        width = tokens.shape[1]
        query, key, value = (
            layer(tokens).view(-1, mask.shape[3], self.heads, width // self.heads).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        weights = (query @ key.transpose(2, 3) * query.shape[3] ** -0.5 + mask).softmax(dim=3)
        attended: Tensor = self.out((self.dropout(weights) @ value).transpose(1, 2).reshape(-1, width))
        return attended


def _pooled(pool: Tensor, rows: Tensor) -> Tensor:
    return pool @ rows.view(-1, pool.shape[2], rows.shape[1])


class Encoder(nn.Module):
    """Gives `pooled_<size>`, (pairs, 2, width) or (views, 1, width): the mean over the patches that hold a node."""

    sides: Tensor

    def __init__(self, size: int, settings: Settings, widths: list[int]) -> None:
        super().__init__()
        network = settings.network
        self.size, self.joint = size, settings.features.joint
        self.has_one_token = not self.joint and size >= settings.features.window
        self.width = network.channel_width * len(settings.features.channels)
        self.channels = ChannelProjection(size, widths, network.channel_width) if widths else None
        self.intersect = None
        if self.joint and "intersect" in settings.features.channels:
            self.intersect = Linear(size * network.intersect_width, network.channel_width)
        self.blocks = nn.ModuleList(
            Block(self.width, network.heads, self.width * network.feed_forward, network.dropout)
            for _ in range(network.layers)
        )
        self.register_buffer("sides", torch.eye(2).unsqueeze(2), persistent=False)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        patched = patches(inputs["slots"], self.size)
        return {
            f"pooled_{self.size}": self._of_pairs(patched, inputs) if self.joint else self._of_views(patched)
        }

    def _of_views(self, patched: Tensor) -> Tensor:
        assert self.channels
        tokens: Tensor = self.channels(patched[:, :1] if self.has_one_token else patched)
        mask, weights = _mask_and_weights(patched)
        for block in self.blocks:
            tokens = block(tokens, None if self.has_one_token else mask[:, None, None])
        return tokens.unsqueeze(1) if self.has_one_token else _pooled(weights.unsqueeze(1), tokens)

    def _of_pairs(self, patched: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        pairs, parts = inputs["pairs"], []
        if self.channels:
            parts.append(gather(self.channels(patched).unflatten(0, patched.shape[:2]), pairs))
        if self.intersect:
            parts.append(self.intersect(patches(inputs["intersect"], self.size)))
        tokens = torch.cat(parts, dim=3).flatten(0, 2)
        mask, weights = (gather(each, pairs) for each in _mask_and_weights(patched))
        pool = (weights.unsqueeze(1) * self.sides).flatten(2)
        for block in self.blocks:
            tokens = block(tokens, mask.flatten(1)[:, None, None], pool if block is self.blocks[-1] else None)
        return tokens


def _mask_and_weights(patched: Tensor) -> tuple[Tensor, Tensor]:
    """For (views, patches): what keeps padding out of attention, and each one's weight in the mean."""
    # A patch is real if its first slot is. Slot 0 is the node itself, so the divisor is never zero.
    present = patched[:, :, 0]
    return (1 - present) * _MASKED, present / present.sum(dim=1, keepdim=True)
