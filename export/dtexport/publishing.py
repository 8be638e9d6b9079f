"""Trace, check, and only then write."""

import logging
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from dtexport.merging import merge
from dtexport.parity import check_graphs, parity_cases
from dtexport.tracing import input_shapes, trace
from dtformer.network.loading import load_network
from dtrt.backends.tensorrt.engines import build_engines
from dtrt.errors import BackendError, Hint, Part
from dtrt.storage.folder import Folder, reading
from dtrt.storage.graphs import MERGED, REFERENCE, OnnxGraphs, graph_file
from dtrt.storage.manifest import Export, Precision
from dtrt.storage.state import ModelState

_log = logging.getLogger(__name__)


def publish(
    folder: Folder, precisions: Sequence[Precision], *, engines: bool, device: int | None
) -> list[Path]:
    folder, state = reading(folder.path, lambda latest: (latest, ModelState.load(latest)))
    network = load_network(folder, state)
    cases = parity_cases(network, state.features)
    inputs, expected = cases[0]
    files = {REFERENCE: safetensors.numpy.save(inputs | expected)}
    exports: dict[Precision, Export] = {}
    for precision in precisions:
        _log.info("Tracing %s graphs.", precision)
        stages = trace(network, state.features, precision)
        graphs = {
            name: graph.SerializeToString() for name, graph in (stages | {MERGED: merge(stages)}).items()
        }
        try:
            worst = check_graphs(graphs, cases, folder.manifest.calibration, precision)
        except BackendError as error:
            remedy: Part = " Try other versions of torch and onnxscript."
            if precision == "fp16":
                remedy = Hint(" Export without {}.", "fp16", True)
            raise BackendError(f"The {precision} export was not written: ", error, ".", remedy) from error
        _log.info("They agree with PyTorch within %.1g on %d batches of other shapes.", worst, len(cases))
        files |= {graph_file(name, precision): graph for name, graph in graphs.items()}
        shapes = {name: input_shapes(graph) for name, graph in stages.items()}
        exports[precision] = Export(folder.weights_hash, network.pair_bytes, shapes)
    folder = folder.add_exports(exports, files)

    written = [folder.path / folder.manifest.files[name] for name in files if name.endswith(".onnx")]
    try:
        for precision in precisions if engines else ():
            written += build_engines(OnnxGraphs.open(folder, precision), device)
    except BackendError as error:
        raise BackendError("The ONNX graphs are written and ready to use, but ", error, ".") from error
    return written
