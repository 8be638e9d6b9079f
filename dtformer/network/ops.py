"""Tensor operations, spelled so that they export to plain ONNX with every axis left free, or train faster."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDE = 128


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index], with the same gradient on every run. With several threads, plain indexing's varies."""
    return rows.index_select(0, index.flatten()).view(*index.shape, *rows.shape[1:])


def patches(slots: Tensor, size: int) -> Tensor:
    """(..., slots, width) to (..., patches, size * width), with zeros after the last slot."""
    *lead, length, width = slots.shape
    count = (length + size - 1) // size
    return F.pad(slots, (0, 0, 0, count * size - length)).reshape(*lead, count, size * width)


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
        if not (self.training and input.is_cpu and self.in_features >= _WIDE):
            return super().forward(input)
        rows = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        result = F.conv2d(rows, self.weight[:, :, None, None], self.bias)
        return result.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)
