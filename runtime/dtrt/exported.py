"""One precision's ONNX graphs, and the reference results that any backend must reproduce."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
import safetensors.numpy

from dtrt.arrays import Floats, Tensors
from dtrt.batches import Output, Runner
from dtrt.calibration import Calibration
from dtrt.errors import BackendError, FolderError
from dtrt.folder import Folder

Precision = Literal["fp32", "fp16"]
TOLERANCE: dict[Precision, float] = {"fp32": 1e-4, "fp16": 2e-2}
MERGED = "merged"
_MAX_BATCH_PAIRS = 2**16


def graph_file(graph: str, precision: Precision) -> str:
    return f"{graph}.onnx" if precision == "fp32" else f"{graph}_{precision}.onnx"


@dataclass(frozen=True)
class Exported:
    folder: Folder
    precision: Precision
    graphs: dict[str, dict[str, list[int | str]]]
    """In running order, each graph's input shapes. The axes "pairs", "views" and "slots" are dynamic."""
    pair_bytes: int

    @classmethod
    def open(cls, folder: Folder, precision: Precision = "fp32") -> Self:
        entry = folder.manifest.get("exports", {}).get(precision)
        if entry is None or entry["weights"] != folder.hash("weights.safetensors"):
            command = f"dtformer export --model {folder.path}" + (" --fp16" if precision == "fp16" else "")
            raise FolderError(f"{folder.path} has no {precision} graphs for its weights. Run `{command}`.")
        return cls(folder, precision, entry["graphs"], entry["pair_bytes"])

    def read(self, graph: str) -> bytes:
        return self.folder.read(graph_file(graph, self.precision))

    def batch_pairs(self, budget_bytes: int) -> int:
        return min(max(budget_bytes // self.pair_bytes, 1), _MAX_BATCH_PAIRS)

    def reference(self) -> tuple[Tensors, Tensors]:
        """Reference pairs as the network's inputs, which no new history can outdate, and PyTorch's outputs."""
        inputs = safetensors.numpy.load(self.folder.read("reference.safetensors"))
        return inputs, {output: inputs.pop(output) for output in get_args(Output)}

    def verify(self, runner: Runner) -> None:
        require_agreement(runner, *self.reference(), self.folder.manifest["calibration"], self.precision)


def require_agreement(
    runner: Runner, inputs: Tensors, expected: Tensors, calibration: dict[str, Any], precision: Precision
) -> float:
    """The largest difference from PyTorch's scores and embeddings. Raises if it is past the tolerance."""
    score = Calibration(**calibration)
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
