"""Tensor operations, spelled so that they export to plain ONNX with every axis left free."""

from torch import Tensor
from torch.nn import functional as F


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index], as one Gather node, with a gradient that is quick and the same on every run."""
    return rows.index_select(0, index.flatten()).view(*index.shape, *rows.shape[1:])


def patches(slots: Tensor, size: int) -> Tensor:
    """(..., slots, width) to (..., patches, size * width), with zeros after the last slot."""
    *lead, length, width = slots.shape
    count = (length + size - 1) // size
    return F.pad(slots, (0, 0, 0, count * size - length)).reshape(*lead, count, size * width)
