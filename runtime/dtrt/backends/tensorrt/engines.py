"""Find, build and keep TensorRT engines. This needs the ONNX graphs, and neither torch nor onnx."""

import json
import logging
import os
import platform
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dtrt.backends.nvidia.gpu import Gpu
from dtrt.backends.split import TABLE_BYTES
from dtrt.errors import BackendError, Hint, UnavailableError
from dtrt.extras import require
from dtrt.storage.folder import digest
from dtrt.storage.graphs import OnnxGraphs, graph_file, shape_at
from dtrt.storage.writing import Access, write_file, writing

RTX = "tensorrt_rtx"
_EXTRAS = {"tensorrt": "trt", RTX: "trt-rtx"}
# TensorRT-RTX leaves it out of the engines that serve all its other GPUs, and multiplies there only in half precision.
_TURING = (7, 5)
_USUAL_PAIRS = 4096
_log = logging.getLogger(__name__)


def tensorrt_flavour() -> tuple[str, str]:
    """The module and the extra of the TensorRT to use. Both flavours have the same classes and methods."""
    for flavour, extra in _EXTRAS.items():
        if find_spec(flavour):
            return flavour, extra
    raise UnavailableError(
        "TensorRT is not installed. Add the 'trt' extra (pip install '.[trt]' in a checkout), "
        "or 'trt-rtx', which builds without a GPU"
    )


class Engines:
    """An engine's file name says which graph it came from, what built it, for which GPU, and what it must contain.

    So unlike hosts can share a folder. Only TensorRT-RTX can do without a `gpu`.
    """

    def __init__(self, graphs: OnnxGraphs, gpu: Gpu | None) -> None:
        self._graphs, self._gpu = graphs, gpu
        self._flavour, self._extra = tensorrt_flavour()
        self.trt = require(self._flavour, self._extra)
        on_turing = gpu is not None and gpu.capability == _TURING
        self._for_turing = self._flavour == RTX and on_turing and graphs.precision == "fp16"
        target = "turing" if self._for_turing else "portable"
        if self._flavour != RTX and gpu:
            # TensorRT loads another card's engine if only the capability is the same, and may then hang.
            target = f"{gpu.name}-{_architecture(gpu)}-{gpu.multiprocessors}"
        maker = f"{self._flavour}-{self.trt.__version__}-{sys.platform}-{platform.machine()}-{target}"
        self._maker = re.sub(r"[^\w-]", "_", maker, flags=re.ASCII)

    def require_support(self, gpu: Gpu) -> None:
        """Refuse at once a driver or a GPU on which no engine from this TensorRT could load."""
        builds = [
            major for major in (12, 13) if any(metadata.distributions(name=f"{self._flavour}_cu{major}"))
        ]
        if builds:  # A TensorRT that came with the system does not say.
            gpu.require_cuda(min(builds), self._flavour, self._extra)
        if self._flavour == RTX:
            listed = [
                int(name[2:]) for name in self.trt.ComputeCapability.__members__ if name.startswith("SM")
            ]
            own = int(_architecture(gpu)[2:])
            if own not in listed and own < max(listed):
                raise UnavailableError(f"{RTX} does not run on the {gpu.name}. Add the 'trt' or 'cuda' extra")
            if gpu.capability == _TURING and not self._for_turing:
                raise UnavailableError(
                    f"{RTX} has no full precision on the {gpu.name}. Add the 'trt' or 'cuda' extra",
                    Hint(", or use {}", "fp16", True),
                )

    def find(self) -> dict[str, bytes] | None:
        """Every graph's engine, if the folder has all of them whole, for these weights, this TensorRT and this GPU."""
        found = {}
        for graph in self._graphs.stages:
            for file in self._files(graph):
                with suppress(FileNotFoundError):  # Another process may just have replaced it.
                    if digest(plan := file.read_bytes()) == file.name.split(".")[-2]:
                        found[graph] = plan
        return found if len(found) == len(self._graphs.stages) else None

    def build(self) -> dict[str, bytes]:
        graphs = self._graphs
        _log.info("Building %s engines with %s.", graphs.precision, self._flavour)
        with tempfile.TemporaryDirectory() as scratch:
            jobs = [
                {
                    "onnx": str(graphs.folder.checked(graph_file(graph, graphs.precision))),
                    "engine": str(Path(scratch, graph)),
                    "shapes": {
                        name: [shape_at(axes, sizes) for sizes in _profile(part)]
                        for name, axes in inputs.items()
                    },
                    "for_turing": self._for_turing,
                }
                for part in graphs.parts()
                for graph, inputs in part.stages.items()
            ]
            _run_builder(self._flavour, jobs, _environment(self._gpu))
            return {graph: Path(scratch, graph).read_bytes() for graph in graphs.stages}

    def keep(self, plans: dict[str, bytes]) -> list[Path]:
        kept = []
        with writing(self._graphs.folder.path):
            for graph, plan in plans.items():
                kept.append(self._graphs.folder.path / f"{self._prefix(graph)}.{digest(plan)}.engine")
                write_file(kept[-1], plan, Access.of(self._graphs.folder.path))
                for file in set(self._files(graph)) - {kept[-1]}:
                    file.unlink(missing_ok=True)
        return kept

    def _prefix(self, graph: str) -> str:
        name = self._graphs.folder.manifest.files[graph_file(graph, self._graphs.precision)]
        return f"{name.removesuffix('.onnx')}.{self._maker}"

    def _files(self, graph: str) -> list[Path]:
        return list(self._graphs.folder.path.glob(f"{self._prefix(graph)}.*.engine"))


def build_engines(graphs: OnnxGraphs, device: int | None = None) -> list[Path]:
    flavour, extra = tensorrt_flavour()
    gpu = None
    try:
        gpu = Gpu(device, extra)
    except UnavailableError as error:
        if flavour != RTX or device is not None:
            raise UnavailableError(
                f"{flavour} cannot build the engines here: {error.without_remedy}. "
                "Run `dtrt build` on the serving host."
            ) from error
    engines = Engines(graphs, gpu)
    if gpu and flavour != RTX:
        engines.require_support(gpu)
    return engines.keep(engines.build())


def _profile(graphs: OnnxGraphs) -> list[dict[int | str, int]]:
    """The least, the usual and the most of each dynamic axis."""
    largest = graphs.sizes(graphs.gpu_batch)
    usual = largest | dict.fromkeys(("pairs", "views"), min(_USUAL_PAIRS, graphs.gpu_batch))
    if graphs.part == "head":
        largest["rows"] = max(largest["rows"], TABLE_BYTES // graphs.row_bytes)
    return [dict.fromkeys(largest, 1), usual, largest]


def _architecture(gpu: Gpu) -> str:
    return "sm{}{}".format(*gpu.capability)


def _environment(gpu: Gpu | None) -> dict[str, str]:
    """One in which the builder sees only this GPU."""
    if gpu is None:
        return dict(os.environ)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    own = visible[gpu.number] if any(visible) and gpu.number < len(visible) else str(gpu.number)
    return os.environ | {"CUDA_VISIBLE_DEVICES": own.strip()}


def _run_builder(flavour: str, jobs: list[dict[str, Any]], environment: dict[str, str]) -> None:
    # A builder can crash its process, so it gets one of its own. -P keeps its folder off the import path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("builder.py")), flavour]
    done = subprocess.run(
        command, input=json.dumps(jobs), env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        reason = done.stderr.strip().splitlines()[-1:] or [
            f"the builder stopped with status {done.returncode}"
        ]
        remedy = (
            f"Check the GPU's free memory, or upgrade {flavour}" if flavour != RTX else "Upgrade tensorrt-rtx"
        )
        raise BackendError(f"{flavour} could not build the engines: {reason[0].rstrip('.')}. {remedy}.")
