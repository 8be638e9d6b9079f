"""A backend counts as working only once it reproduces PyTorch's results."""

import numpy as np

from dtrt.arrays import Tensors
from dtrt.backends.runner import Runner
from dtrt.errors import BackendError
from dtrt.features.axes import OUTPUTS, Output
from dtrt.storage.calibration import Calibration
from dtrt.storage.graphs import OnnxGraphs
from dtrt.storage.manifest import Precision

TOLERANCE: dict[Precision, float] = {"fp32": 1e-4, "fp16": 2e-2}


def verify(graphs: OnnxGraphs, runner: Runner, count: int | None = None, first: int = 0) -> None:
    """Run the folder's reference pairs, as `OnnxGraphs.reference` gives them."""
    inputs, expected = graphs.reference(count, first)
    require_agreement(runner, inputs, expected, graphs.folder.manifest.calibration, graphs.precision)


def require_agreement(
    runner: Runner, inputs: Tensors, expected: Tensors, score: Calibration, precision: Precision
) -> float:
    """The largest difference from PyTorch's scores and other outputs. Raises if it is past the tolerance."""

    def difference(output: Output) -> float:
        result, wanted = runner.run(inputs, output), expected[output]
        if output == "logits":
            return float(np.abs(score(result) - score(wanted)).max())
        return float(np.abs(result - wanted).max() / max(np.abs(wanted).max(), 1))

    differences = [difference(output) for output in OUTPUTS if output in expected]
    worst = float(np.max(differences))
    if not worst <= TOLERANCE[precision]:  # Written this way so that a NaN fails.
        raise BackendError(
            f"its results differ from PyTorch's by {worst:.2g}, and {TOLERANCE[precision]:g} is allowed"
        )
    return worst
