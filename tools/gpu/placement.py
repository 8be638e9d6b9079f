"""Find the work that ONNX Runtime's CUDA provider leaves to the CPU."""

import tempfile
from pathlib import Path

import onnx

from dtrt.backends.cuda import PROVIDER, cuda_session, require_provider
from dtrt.backends.nvidia.gpu import Gpu
from dtrt.backends.ort import session_options


def left_on_cpu(graph: bytes) -> list[str]:
    """The nodes that compute on the CPU from an input's values, and the copies between the CPU and the GPU.

    Arithmetic on shapes does not count. The provider keeps it on the CPU on purpose, where the shapes are.
    """
    gpu, options = Gpu(None, "cuda"), session_options()
    require_provider(gpu)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    with tempfile.TemporaryDirectory() as scratch, gpu.current():
        options.optimized_model_filepath = str(Path(scratch, "placed.onnx"))
        session = cuda_session(graph, gpu, options)
        placed = onnx.load(options.optimized_model_filepath).graph
    on_cpu = {
        node.name
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != PROVIDER
        for node in part.get_nodes()
    }
    from_values, found = {value.name for value in placed.input}, []
    for node in placed.node:
        reads_values = node.op_type not in ("Shape", "Size") and not from_values.isdisjoint(node.input)
        if reads_values:
            from_values.update(node.output)
        if node.op_type.startswith("Memcpy") or (reads_values and node.name in on_cpu):
            found.append(f"{node.op_type} {node.name}")
    return found
