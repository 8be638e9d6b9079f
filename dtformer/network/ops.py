"""Tensor operations, spelled so that they export to plain ONNX with every axis left free, or train faster."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDE = 128


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index], with the same gradient on every run. With several threads, plain indexing's varies."""
    return rows.index_select(0, index.flatten()).view(*index.shape, *rows.shape[1:])


def ends_of(views: Tensor, pairs: Tensor | None) -> Tensor:
    """What an encoder sees at once: both ends of each pair, or with no pairs, each view as a single end."""
    return views.unsqueeze(1) if pairs is None else gather(views, pairs)


def patches(slots: Tensor, size: int) -> Tensor:
    """(..., slots, width) to (..., patches, size * width), with zeros after the last slot."""
    *lead, length, width = slots.shape
    count = (length + size - 1) // size
    return F.pad(slots, (0, 0, 0, count * size - length)).reshape(*lead, count, size * width)


def mlp(*widths: int) -> nn.Sequential:
    """Linear maps from each width to the next, with a ReLU between them."""
    layers: list[nn.Module] = []
    for wide, narrow in pairwise(widths):
        layers += [nn.Linear(wide, narrow), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class Dropout(nn.Dropout):
    """On the CPU, PyTorch's own spends a random number on each value. This gets four from one."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: input.numel()].view_as(input) >= int(self.p * 2**16) - 2**15
        return input * kept.view(torch.uint8).to(input.dtype).div_(1 - self.p)


class Linear(nn.Linear):
    """In training on the CPU, a wide layer runs as a 1 x 1 convolution.

    That takes oneDNN's kernels in place of MKL's, which leave half of an AMD core idle.
    """

    def forward(self, input: Tensor) -> Tensor:
        is_wide = self.in_features >= _WIDE
        if not is_wide and input.dim() > 2:
            # On rows alone, ONNX Runtime adds the bias within the product, and not in a slow pass of its own.
            narrow = super().forward(input.reshape(-1, self.in_features))
            return narrow.view(*input.shape[:-1], self.out_features)
        if not (is_wide and self.training and input.is_cpu):
            return super().forward(input)
        rows = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        result = F.conv2d(rows, self.weight[:, :, None, None], self.bias)
        return result.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)
