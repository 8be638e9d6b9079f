"""Trace, check, and only then write."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dtexport.merging import merge
from dtexport.parity import check_graphs, parity_cases
from dtexport.tracing import input_shapes, trace
from dtformer.network import DTFormer
from dtformer.network.loading import load_network
from dtrt.backends.tensorrt.engines import build_engines
from dtrt.errors import BackendError, FolderError, Hint, Part
from dtrt.storage.folder import Folder, reading
from dtrt.storage.graphs import MERGED, REFERENCE, OnnxGraphs, graph_file, has_real_reference, reference_file
from dtrt.storage.manifest import Export, Precision
from dtrt.storage.state import ModelState
from dtrt.storage.writing import Draft, publish, writing

Graphs = tuple[dict[Precision, Export], dict[str, bytes]]
"""What a manifest says of some graphs, and their files."""
_log = logging.getLogger(__name__)


def traced(
    network: DTFormer, state: ModelState, weights_hash: str, precisions: Collection[Precision]
) -> Graphs:
    """Graphs that agree with PyTorch."""
    cases = parity_cases(network, state.features)
    files = {REFERENCE: reference_file(*cases[0])}
    exports: dict[Precision, Export] = {}
    for precision in precisions:
        _log.info("Tracing %s graphs.", precision)
        stages = trace(network, state.features, precision)
        graphs = {
            name: graph.SerializeToString() for name, graph in (stages | {MERGED: merge(stages)}).items()
        }
        try:
            worst = check_graphs(graphs, cases, state.calibration, precision)
        except BackendError as error:
            remedy: Part = " Try other versions of torch and onnxscript."
            if precision == "fp16":
                remedy = Hint(" Export without {}.", "fp16", True)
            raise BackendError(f"The {precision} export was not written: ", error, ".", remedy) from error
        _log.info("They agree with PyTorch within %.1g on %d batches of other shapes.", worst, len(cases))
        files |= {graph_file(name, precision): graph for name, graph in graphs.items()}
        shapes = {name: input_shapes(graph) for name, graph in stages.items()}
        exports[precision] = Export(weights_hash, network.pair_bytes, shapes)
    return exports, files


def add_graphs(
    path: Path, precisions: Sequence[Precision], *, engines: bool, device: int | None
) -> list[Path]:
    """Trace what is missing or damaged. The previous model gets it too, so that a rollback leaves none lacking."""
    graphs = reading(path, lambda latest: _lacking(latest, precisions))
    previous_graphs = reading(path, lambda latest: _lacking(latest.previous(), precisions))
    with writing(path):
        folder = Folder.open(path)
        previous = folder.previous() if previous_graphs[0] else None
        folder = publish(path, _with(folder, graphs), _with(previous, previous_graphs) if previous else None)

    written = [path / folder.manifest.files[name] for one in precisions for name in _graph_files(folder, one)]
    try:
        for precision in precisions if engines else ():
            written += build_engines(OnnxGraphs.open(folder, precision), device)
    except BackendError as error:
        raise BackendError("The ONNX graphs are written and ready to use, but ", error, ".") from error
    return written


def _lacking(folder: Folder | None, precisions: Sequence[Precision]) -> Graphs:
    if folder is None or not (lacking := [one for one in precisions if not _is_sound(folder, one)]):
        return {}, {}
    state = ModelState.load(folder)
    return traced(load_network(folder, state), state, folder.weights_hash, lacking)


def _is_sound(folder: Folder, precision: Precision) -> bool:
    """Whether it has these graphs, whole, and as this version would make them."""
    try:
        for name in _graph_files(folder, precision):
            folder.checked(name)
        return not has_real_reference(folder)
    except FolderError:
        return False


def _graph_files(folder: Folder, precision: Precision) -> list[str]:
    return [graph_file(graph, precision) for graph in (*OnnxGraphs.open(folder, precision).stages, MERGED)]


def _with(folder: Folder, graphs: Graphs) -> Draft:
    exports, files = graphs
    if any(export.weights != folder.weights_hash for export in exports.values()):
        raise FolderError(f"{folder.path} was retrained meanwhile. Run the command again.")
    return Draft(replace(folder.manifest, exports=folder.manifest.exports | exports), files)
