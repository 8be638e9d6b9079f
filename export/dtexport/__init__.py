"""Turn a trained model into ONNX graphs and TensorRT engines."""

import os
from pathlib import Path

from dtrt.backends.nvidia.gpu import device_number
from dtrt.errors import Hint, InputError, naming_own_keywords
from dtrt.extras import require
from dtrt.storage.folder import Folder

__all__ = ["export"]


@naming_own_keywords
def export(
    model: str | os.PathLike[str] = "model",
    *,
    trt: bool = False,
    fp16: bool = False,
    device: int | str | None = None,
) -> list[Path]:
    """Add graphs, and with `trt` engines for `device`, to a model folder. Gives the files.

    Training has made the full-precision graphs. `fp16` adds half-precision ones too.
    """
    number = device_number(device)
    if number is not None and not trt:
        raise InputError(
            "Only engines are built for a device.",
            Hint(" Add {}", "trt", True),
            Hint(", or leave out {}.", "device"),
        )
    folder = Folder.open(model)
    for module in ("torch", "onnx", "onnxscript"):
        require(module, "train")
    from dtexport.publishing import add_graphs

    return add_graphs(folder.path, ("fp32", "fp16") if fp16 else ("fp32",), engines=trt, device=number)
