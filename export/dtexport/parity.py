"""Compare the graphs with PyTorch, on real pairs and at shapes that were not traced."""

import numpy as np

from dtformer.network import DTFormer
from dtformer.network.eager import EagerRunner
from dtrt.arrays import Floats, Tensors
from dtrt.backends.agreement import require_agreement
from dtrt.backends.ort import cpu_session
from dtrt.features import FeatureBuilder
from dtrt.features.axes import OUTPUTS, PAIR_OUTPUTS, Output, as_table
from dtrt.storage.calibration import Calibration
from dtrt.storage.graphs import FUSION, HEAD, MERGED, reference_inputs
from dtrt.storage.manifest import Precision

Case = tuple[Tensors, Tensors]
_CASE_BYTES = 256 * 2**20


class _Chain:
    """Graphs run one after another as the engines will be."""

    batch_size = 1

    def __init__(self, graphs: list[bytes]) -> None:
        self._sessions = [cpu_session(graph) for graph in graphs]

    def run(self, inputs: Tensors, output: Output) -> Floats:
        for session in self._sessions:
            inputs = inputs | session.run_for(inputs, session.outputs)
            if "states" in session.outputs:
                inputs["table"] = as_table(inputs["states"])
                inputs["embeddings"] = inputs["node_embeddings"][inputs["pairs"]]
        return inputs[output]


def parity_cases(network: DTFormer, features: FeatureBuilder) -> list[Case]:
    """Inputs with PyTorch's outputs. The first is made up, and becomes the folder's reference."""
    history = features.history
    rng = np.random.default_rng(0)
    edges = len(history)
    stranger = history.node_count
    most = max(_CASE_BYTES // network.pair_bytes, 3)

    def real_pairs(count: int, among_first: int) -> Tensors:
        real = history.at(rng.integers(among_first, size=min(count, most)))
        ends = real.ends.astype(np.int64)
        # Real edges score near 1, where a sigmoid hides errors, so every other one gets another destination.
        ends[1::2, 1] = history.at(rng.integers(edges, size=len(ends) // 2)).ends[:, 1]
        ends[2::7, 0] = stranger
        return features.build(features.queries(ends, real.times))

    batches = [
        reference_inputs(features, network.pair_bytes),
        real_pairs(1, edges),
        real_pairs(257, edges),
        real_pairs(9, edges // 10 + 1),  # Early, so windows are short.
        features.build(features.queries(history.at(np.array([edges // 2, edges - 1])).ends.astype(np.int64))),
        features.build(features.queries(np.full((1, 2), stranger))),  # Every axis at 1.
    ]
    runner = EagerRunner(network)
    outputs = OUTPUTS if network.fusion else PAIR_OUTPUTS
    return [(inputs, {output: runner.run(inputs, output) for output in outputs}) for inputs in batches]


def check_graphs(
    graphs: dict[str, bytes], cases: list[Case], calibration: Calibration, precision: Precision
) -> float:
    """The largest difference, over the chain and the merged graph. Raises if it is past the tolerance."""
    runners = (
        _Chain([graph for name, graph in graphs.items() if name != MERGED]),
        _Chain([graphs[MERGED], graphs[HEAD]] if FUSION in graphs else [graphs[MERGED]]),
    )
    return max(
        require_agreement(runner, *case, calibration, precision) for runner in runners for case in cases
    )
