"""`dtrt build`."""

from pathlib import Path

import click

from dtrt.backends.nvidia.gpu import device_number
from dtrt.cli.group import device_option, model_option
from dtrt.cli.options import fp16_option
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs


@click.command()
@model_option
@fp16_option
@device_option
def build(model: Path, fp16: bool, device: str | None) -> None:
    """Build TensorRT engines for this host from the folder's ONNX graphs."""
    from dtrt.backends.tensorrt.engines import build_engines

    graphs = OnnxGraphs.open(Folder.open(model), "fp16" if fp16 else "fp32")
    for file in build_engines(graphs, device_number(device)):
        click.echo(file)
