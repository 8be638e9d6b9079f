"""Trace each stage of the network to an ONNX graph whose pair, view and slot axes are dynamic."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from dtformer.network import DTFormer
from dtformer.network.eager import to_torch
from dtrt.features import FeatureBuilder
from dtrt.features.axes import INPUTS, OUTPUTS, as_table
from dtrt.storage.graphs import HEAD
from dtrt.storage.manifest import Precision, Shapes

_OPSET = 18  # Later ones bring a fused Attention that TensorRT does not build at every size.
# The dynamic axes of what passes between stages. The first has a row for each pair, or for each view
# where the encoders see one node.
_BETWEEN = {"slots": {0: "views", 1: "slots"}, "intersect": {2: "slots"}}


class _Stage(nn.Module):
    """A stage with positional inputs. The host always sends and receives float32."""

    def __init__(self, stage: nn.Module, names: list[str], dtype: torch.dtype) -> None:
        super().__init__()
        self.stage, self.names, self.dtype = stage, names, dtype

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        outputs = self.stage(_cast(dict(zip(self.names, tensors, strict=True)), self.dtype))
        return tuple(tensor.float() if name in OUTPUTS else tensor for name, tensor in outputs.items())


def _cast(tensors: dict[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    """The table is far larger than a batch, so the head casts only the rows that it reads."""
    return {
        name: tensor.to(dtype) if tensor.is_floating_point() and name != "table" else tensor
        for name, tensor in tensors.items()
    }


def trace(network: DTFormer, features: FeatureBuilder, precision: Precision) -> dict[str, onnx.ModelProto]:
    dtype = torch.float16 if precision == "fp16" else torch.float32
    network = copy.deepcopy(network).to(dtype)
    # An axis traced at size 1 can freeze there, so there are several pairs and several patches of every size.
    ends = features.history.node_count + np.arange(10).reshape(5, 2)
    tensors = to_torch(features.build(features.queries(ends), padding=2 * max(network.sizes) + 6))
    graphs = {}
    for name, stage in network.stages().items():
        if name == HEAD and "states" in tensors:
            tensors = {key: tensors[key] for key in tensors if key in INPUTS} | {
                "table": as_table(tensors["states"].float())
            }
        first = "views" if network.fusion and name != HEAD else "pairs"
        outputs = stage(_cast(tensors, dtype))
        with _quietly():
            program = torch.onnx.export(
                _Stage(stage, list(tensors), dtype).eval(),
                tuple(tensors.values()),
                input_names=list(tensors),
                output_names=list(outputs),
                dynamic_shapes=(
                    tuple(dict.fromkeys(_axes(key, first), torch.export.Dim.DYNAMIC) for key in tensors),
                ),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        graphs[name] = _tidy(program.model_proto, first)
        tensors |= outputs
    return graphs


def input_shapes(model: onnx.ModelProto) -> Shapes:
    return {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in model.graph.input
    }


def _axes(tensor: str, first: str) -> dict[int, str]:
    if tensor in INPUTS:
        return dict(enumerate(INPUTS[tensor].axes))
    return {0: first} | _BETWEEN.get(tensor, {})


def _tidy(model: onnx.ModelProto, first: str) -> onnx.ModelProto:
    """Drop unused inputs and the tracer's notes, which hold local paths, and give the dynamic axes their names."""
    graph = model.graph
    used = {tensor for node in graph.node for tensor in node.input}
    for value in [value for value in graph.input if value.name not in used]:
        graph.input.remove(value)
    del graph.value_info[:]
    for item in (model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del item.metadata_props[:]  # type: ignore[attr-defined,unused-ignore]
    for value in (*graph.input, *graph.output):
        for index, axis in _axes(value.name, first).items():
            value.type.tensor_type.shape.dim[index].dim_param = axis
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The tracer's advice is for its own developers. Its result is checked afterwards."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
