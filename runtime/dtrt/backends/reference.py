"""Replace the reference pairs of an older export, which show real nodes' edges, without PyTorch."""

from dtrt.storage.folder import Folder
from dtrt.storage.graphs import REFERENCE, OnnxGraphs, has_real_reference, reference_file, reference_inputs
from dtrt.storage.state import ModelState


def made_up_reference(folder: Folder, state: ModelState) -> dict[str, bytes]:
    """The file to write, if any. The CPU gives its outputs, having first reproduced PyTorch's on the old pairs."""
    if not has_real_reference(folder):
        return {}
    from dtrt.backends.ort import open_cpu_part

    graphs = OnnxGraphs.open(folder)
    inputs = reference_inputs(state.features, graphs.pair_bytes)
    return {REFERENCE: reference_file(inputs, open_cpu_part(graphs).run_for(inputs, list(graphs.outputs)))}
