"""Train and evaluate DTFormer, a link predictor for changing graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dtrt.extras import require

if TYPE_CHECKING:
    from dtformer.api import retrain, train
    from dtformer.evaluation import evaluate, evaluate_held_out

__all__ = ["evaluate", "evaluate_held_out", "retrain", "train"]
_TRAINING = ("dtformer.api", ["torch", "tqdm", "onnx", "onnxscript"])
_HOMES = {
    "evaluate": ("dtformer.evaluation", ["tqdm"]),
    "evaluate_held_out": ("dtformer.evaluation", ["tqdm"]),
    "retrain": _TRAINING,
    "train": _TRAINING,
}


def __getattr__(name: str) -> Any:
    # On first use, so that `dtformer --help` is quick and works without the extra.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home, needs = _HOMES[name]
    for module in needs:
        require(module, "train")
    return getattr(import_module(home), name)
