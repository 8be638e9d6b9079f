"""Train DTFormer, a link predictor for changing graphs."""

from typing import TYPE_CHECKING, Any

from dtrt.extras import require

if TYPE_CHECKING:
    from dtformer.training import train

__all__ = ["train"]


def __getattr__(name: str) -> Any:
    # On first use, so that `dtformer --help` is quick and works without the extra.
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for module in ("torch", "tqdm"):
        require(module, "train")
    from dtformer.training import train

    return train
