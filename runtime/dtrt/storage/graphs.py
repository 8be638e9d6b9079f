"""One precision's ONNX graphs, and the reference results that any backend must reproduce."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import safetensors.numpy

from dtrt.arrays import Tensors
from dtrt.errors import FolderError
from dtrt.features import FeatureBuilder
from dtrt.features.axes import (
    INPUTS,
    NODE_OUTPUTS,
    OUTPUTS,
    PAIR_OUTPUTS,
    SIDES,
    Output,
    as_table,
    pad,
    table_rows,
)
from dtrt.features.made_up import made_up_inputs
from dtrt.storage.folder import Folder
from dtrt.storage.manifest import Precision, Shapes

REFERENCE = "reference.safetensors"
MERGED, FUSION, HEAD = "merged", "fusion", "head"

_OUTPUTS: dict[str, tuple[Output, ...]] = {"whole": PAIR_OUTPUTS, "nodes": NODE_OUTPUTS, "head": ("logits",)}
_COUNTED = {"whole": "pairs", "nodes": "present", "head": "rows"}
_HEAD_ROWS = 6  # The head's working memory for one pair, in rows of its table.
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
    part: Literal["whole", "nodes", "head"] = "whole"
    """A network whose encoders see one node runs in two parts. A batch of `nodes` counts views, and not pairs."""

    @classmethod
    def open(cls, folder: Folder, precision: Precision = "fp32") -> Self:
        export = folder.manifest.exports.get(precision)
        if export is None or export.weights != folder.weights_hash:
            command = f"dtformer export --model {folder.path}" + (" --fp16" if precision == "fp16" else "")
            raise FolderError(f"{folder.path} has no {precision} graphs for its weights. Run `{command}`.")
        return cls(folder, precision, export.graphs, export.pair_bytes)

    def parts(self) -> list["OnnxGraphs"]:
        """What is run on its own: the whole network, or else the stages for one node, and then the head."""
        if FUSION not in self.stages:
            return [self]
        *for_nodes, head = self.stages.items()
        return [
            replace(self, stages=dict(for_nodes), pair_bytes=self.pair_bytes // 2, part="nodes"),
            replace(self, stages=dict([head]), pair_bytes=_HEAD_ROWS * self.row_bytes, part="head"),
        ]

    def read(self) -> bytes:
        """One of `parts`, as a single graph."""
        return self.folder.read(graph_file(HEAD if self.part == "head" else MERGED, self.precision))

    @property
    def row_bytes(self) -> int:
        """Of one row of the head's table."""
        return 4 * int(self.stages[HEAD]["table"][1])

    @property
    def outputs(self) -> tuple[Output, ...]:
        return _OUTPUTS[self.part]

    @property
    def counted(self) -> str:
        """An input whose length is the size of the batch."""
        return _COUNTED[self.part]

    def batch_size(self, budget_bytes: int) -> int:
        return min(max(budget_bytes // self.pair_bytes, 1), _MAX_BATCH_PAIRS)

    @property
    def gpu_batch(self) -> int:
        return min(self.batch_size(_GPU_BATCH_BYTES), _MAX_GPU_PAIRS)

    def sizes(self, count: int) -> dict[int | str, int]:
        """The most that each dynamic axis can be in a batch of this size."""
        views = count if self.part == "nodes" else 2 * count
        window = self.folder.manifest.settings["window"]
        return {"pairs": count, "views": views, "slots": window, "rows": SIDES * views}

    def input_shapes(self, count: int) -> dict[str, tuple[int, ...]]:
        """The largest shapes that the inputs can have in a batch of this size."""
        return {
            name: shape_at(axes, self.sizes(count))
            for inputs in self.stages.values()
            for name, axes in inputs.items()
            if name in INPUTS
        }

    def reference(self, count: int | None = None, first: int = 0) -> tuple[Tensors, Tensors]:
        """Reference pairs as the inputs, which no new history can outdate, and PyTorch's outputs.

        With a `count`, they are repeated from the `first` to make the largest batch of that size.
        """
        kept, every = self._stored_reference
        outputs: Tensors = {name: every[name] for name in self.outputs}
        if count is None:
            return dict(kept), outputs
        rows = (first + np.arange(count)) % len(kept[self.counted])
        views = rows if self.part == "nodes" else kept["pairs"][rows].ravel()
        inputs = {}
        for name, shape in self.input_shapes(count).items():
            if name == "table":
                inputs[name] = kept[name].reshape(-1, SIDES * shape[1])[views].reshape(shape)
                continue
            inputs[name] = np.empty(shape, kept[name].dtype)
            pad(inputs[name], name, kept[name].take(rows if INPUTS[name].is_per_pair else views, axis=0))
        if self.part != "nodes":  # Each end has a view of its own.
            inputs["pairs"] = np.arange(2 * count, dtype=np.int32).reshape(count, 2)
            inputs["rows"] = table_rows(inputs["pairs"], self.folder.manifest.schema.undirected)
        return inputs, {name: array[rows] for name, array in outputs.items()}

    @cached_property
    def _stored_reference(self) -> tuple[Tensors, Tensors]:
        inputs = safetensors.numpy.load(self.folder.read(REFERENCE))
        outputs: Tensors = {output: inputs.pop(output) for output in OUTPUTS if output in inputs}
        if "states" in outputs:
            inputs["table"] = as_table(outputs["states"])
        return inputs, outputs


def shape_at(axes: list[int | str], sizes: dict[int | str, int]) -> tuple[int, ...]:
    return tuple(axis if isinstance(axis, int) else sizes[axis] for axis in axes)
