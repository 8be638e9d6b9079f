"""A backend counts as working only once it reproduces PyTorch's results."""

import numpy as np

from dtrt.arrays import Floats, Tensors
from dtrt.backends.runner import Runner
from dtrt.errors import BackendError
from dtrt.storage.calibration import Calibration
from dtrt.storage.graphs import OnnxGraphs
from dtrt.storage.manifest import Precision

TOLERANCE: dict[Precision, float] = {"fp32": 1e-4, "fp16": 2e-2}


def verify(graphs: OnnxGraphs, runner: Runner, pairs: int | None = None, first: int = 0) -> None:
    """Run the folder's reference pairs, as `OnnxGraphs.reference` gives them."""
    inputs, expected = graphs.reference(pairs, first)
    require_agreement(runner, inputs, expected, graphs.folder.manifest.calibration, graphs.precision)


def require_agreement(
    runner: Runner, inputs: Tensors, expected: Tensors, score: Calibration, precision: Precision
) -> float:
    """The largest difference from PyTorch's scores and embeddings. Raises if it is past the tolerance."""
    embeddings: Floats = expected["embeddings"]
    differences = (
        np.abs(score(runner.run(inputs, "logits")) - score(expected["logits"])).max(),
        np.abs(runner.run(inputs, "embeddings") - embeddings).max() / max(np.abs(embeddings).max(), 1),
    )
    worst = float(np.max(differences))
    if not worst <= TOLERANCE[precision]:  # Written this way so that a NaN fails.
        raise BackendError(
            f"its results differ from PyTorch's by {worst:.2g}, and {TOLERANCE[precision]:g} is allowed"
        )
    return worst
