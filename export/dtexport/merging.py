"""Join the stages into one graph, so that ONNX Runtime runs them in one call and on one device."""

import onnx

from dtrt.features.axes import OUTPUTS
from dtrt.storage.graphs import FUSION, HEAD


def merge(stages: dict[str, onnx.ModelProto]) -> onnx.ModelProto:
    merged = onnx.GraphProto(name="dtformer")
    known: set[str] = set()
    if FUSION in stages:  # The head then runs on its own, on states that are kept.
        stages = {name: model for name, model in stages.items() if name != HEAD}
    for name, model in stages.items():
        # Stages meet at their inputs and outputs, so only those keep their names.
        graph = onnx.compose.add_prefix_graph(model.graph, f"{name}/", rename_edges=True)
        shared = {f"{name}/{value.name}": value.name for value in (*model.graph.input, *model.graph.output)}
        for node in graph.node:
            node.input[:] = [shared.get(tensor, tensor) for tensor in node.input]
            node.output[:] = [shared.get(tensor, tensor) for tensor in node.output]
        merged.node.extend(graph.node)
        merged.initializer.extend(graph.initializer)
        merged.input.extend(value for value in model.graph.input if value.name not in known)
        merged.output.extend(value for value in model.graph.output if value.name in OUTPUTS)
        known.update(shared.values())
    return onnx.helper.make_model(merged, opset_imports=model.opset_import, ir_version=model.ir_version)
