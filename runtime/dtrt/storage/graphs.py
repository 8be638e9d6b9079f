"""One precision's ONNX graphs, and the reference results that any backend must reproduce."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.numpy

from dtrt.arrays import Tensors
from dtrt.errors import FolderError
from dtrt.features import FeatureBuilder
from dtrt.features.axes import INPUTS, OUTPUTS, largest_axes, pad
from dtrt.features.made_up import made_up_inputs
from dtrt.storage.folder import Folder
from dtrt.storage.manifest import Precision, Shapes

REFERENCE = "reference.safetensors"
MERGED = "merged"
_MADE_UP = {"pairs": "made up"}
_REFERENCE_PAIRS = 24
_MAX_BATCH_PAIRS = 2**16
_GPU_BATCH_BYTES = 256 * 2**20
_MAX_GPU_PAIRS = 2**15 - 1  # A pair has two ends, and a CUDA grid stops at 65,535 blocks in y and in z.


def reference_inputs(features: FeatureBuilder, pair_bytes: int) -> Tensors:
    return made_up_inputs(features, min(max(_GPU_BATCH_BYTES // pair_bytes, 3), _REFERENCE_PAIRS))


def reference_file(inputs: Tensors, outputs: Tensors) -> bytes:
    """From `reference_inputs`, and what the network gives for them."""
    return safetensors.numpy.save(inputs | outputs, _MADE_UP)


def has_real_reference(folder: Folder) -> bool:
    """Whether the reference pairs were taken from the user's edges, as older versions did."""
    if REFERENCE not in folder.manifest.files:
        return False
    with safetensors.safe_open(folder.checked(REFERENCE), "numpy") as file:
        return bool(file.metadata() != _MADE_UP)


def graph_file(graph: str, precision: Precision) -> str:
    return f"{graph}.onnx" if precision == "fp32" else f"{graph}_{precision}.onnx"


@dataclass(frozen=True)
class OnnxGraphs:
    folder: Folder
    precision: Precision
    stages: dict[str, Shapes]
    """In running order, each graph's input shapes."""
    pair_bytes: int

    @classmethod
    def open(cls, folder: Folder, precision: Precision = "fp32") -> Self:
        export = folder.manifest.exports.get(precision)
        if export is None or export.weights != folder.weights_hash:
            command = f"dtformer export --model {folder.path}" + (" --fp16" if precision == "fp16" else "")
            raise FolderError(f"{folder.path} has no {precision} graphs for its weights. Run `{command}`.")
        return cls(folder, precision, export.graphs, export.pair_bytes)

    def read(self, graph: str) -> bytes:
        return self.folder.read(graph_file(graph, self.precision))

    def batch_pairs(self, budget_bytes: int) -> int:
        return min(max(budget_bytes // self.pair_bytes, 1), _MAX_BATCH_PAIRS)

    @property
    def gpu_pairs(self) -> int:
        return min(self.batch_pairs(_GPU_BATCH_BYTES), _MAX_GPU_PAIRS)

    def sizes(self, pairs: int) -> dict[int | str, int]:
        return largest_axes(pairs, self.folder.manifest.settings["window"])

    def input_shapes(self, pairs: int) -> dict[str, tuple[int, ...]]:
        """The largest shapes that the network's inputs can have in a batch of so many pairs."""
        return {
            name: shape_at(axes, self.sizes(pairs))
            for inputs in self.stages.values()
            for name, axes in inputs.items()
            if name in INPUTS
        }

    def reference(self, pairs: int | None = None, first: int = 0) -> tuple[Tensors, Tensors]:
        """Reference pairs as the network's inputs, which no new history can outdate, and PyTorch's outputs.

        With `pairs`, they are repeated from the `first` to make the largest batch of that many.
        """
        kept, outputs = self._stored_reference
        if pairs is None:
            return dict(kept), dict(outputs)
        rows = (first + np.arange(pairs)) % len(kept["pairs"])
        views = kept["pairs"][rows].ravel()
        inputs = {}
        for name, shape in self.input_shapes(pairs).items():
            inputs[name] = np.empty(shape, kept[name].dtype)
            pad(inputs[name], name, kept[name].take(rows if INPUTS[name].is_per_pair else views, axis=0))
        inputs["pairs"][:] = np.arange(2 * pairs).reshape(pairs, 2)  # Each end has a view of its own.
        return inputs, {name: array[rows] for name, array in outputs.items()}

    @cached_property
    def _stored_reference(self) -> tuple[Tensors, Tensors]:
        inputs = safetensors.numpy.load(self.folder.read(REFERENCE))
        return inputs, {output: inputs.pop(output) for output in OUTPUTS}


def shape_at(axes: list[int | str], sizes: dict[int | str, int]) -> tuple[int, ...]:
    return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in axes)
