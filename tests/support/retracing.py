"""Tracing takes ten times as long as the training of a test. So each shape of network can be traced just once.

Unoptimised graphs keep the weights under their own names, where another network's can take their place. Export's
comparison with PyTorch still checks the result.
"""

import copy
from functools import partial
from unittest import mock

import onnx
import torch

from dtexport import tracing

_GRAPHS = {}


def trace(network, features, precision):
    shapes = tuple(weight.shape for weight in network.state_dict().values())
    key = repr(network), shapes, features.settings, features.history.undirected, precision
    if key not in _GRAPHS:
        with mock.patch.object(torch.onnx, "export", partial(torch.onnx.export, optimize=False)):
            _GRAPHS[key] = tracing.trace(network, features, precision)
    graphs = copy.deepcopy(_GRAPHS[key])
    for name, stage in network.stages().items():
        weights = stage.state_dict()
        for tensor in graphs[name].graph.initializer:
            if (weight := weights.get(tensor.name.removeprefix("stage."))) is not None:
                values = weight.numpy().astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
                tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return graphs
