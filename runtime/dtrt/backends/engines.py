"""Find, build and keep TensorRT engines. This needs the ONNX graphs, and neither torch nor onnx."""

import json
import logging
import platform
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from dtrt.errors import BackendError, UnavailableError
from dtrt.exported import Exported, graph_file
from dtrt.extras import require
from dtrt.folder import digest, write_file, writing

_BATCH_BYTES = 2**30
_USUAL_PAIRS = 4096
_log = logging.getLogger(__name__)


def tensorrt_flavours() -> list[str]:
    """The installed ones, preferred first. They have the same classes and methods."""
    flavours = [name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)]
    if not flavours:
        raise UnavailableError(
            "TensorRT is not installed. Add the 'trt' extra (pip install '.[trt]' in a checkout), "
            "or 'trt-rtx', which builds without a GPU"
        )
    return flavours


def import_tensorrt() -> ModuleType:
    flavour = tensorrt_flavours()[0]
    return require(flavour, flavour.replace("tensorrt", "trt").replace("_", "-"))


class Engines:
    """An engine's file name says which graph it came from, what built it, and what it must contain."""

    def __init__(self, exported: Exported) -> None:
        self._exported = exported
        self.trt = import_tensorrt()
        self.max_pairs = max(exported.batch_pairs(_BATCH_BYTES), len(exported.reference()[0]["pairs"]))
        maker = f"{self.trt.__name__}-{self.trt.__version__}-{sys.platform}-{platform.machine()}"
        self._maker = re.sub(r"[^\w-]", "_", maker)

    def find(self) -> dict[str, bytes] | None:
        """Every graph's engine, if the folder has all of them whole, for these weights and this TensorRT."""
        found = {}
        for graph in self._exported.graphs:
            for file in self._files(graph):
                if digest(plan := file.read_bytes()) == file.name.split(".")[-2]:
                    found[graph] = plan
        return found if len(found) == len(self._exported.graphs) else None

    def build(self) -> dict[str, bytes]:
        _log.info("Building %s engines with %s.", self._exported.precision, self.trt.__name__)
        window = self._exported.folder.manifest["settings"]["window"]
        usual = min(_USUAL_PAIRS, self.max_pairs)
        profile = [
            {"pairs": pairs, "views": views, "slots": slots}
            for pairs, views, slots in (
                (1, 1, 1),
                (usual, usual, window),
                (self.max_pairs, 2 * self.max_pairs, window),
            )
        ]
        with tempfile.TemporaryDirectory() as scratch:
            jobs = [
                {
                    "onnx": str(self._exported.folder.checked(graph_file(graph, self._exported.precision))),
                    "engine": str(Path(scratch, graph)),
                    "shapes": {
                        name: [[sizes.get(str(axis), axis) for axis in shape] for sizes in profile]
                        for name, shape in inputs.items()
                    },
                }
                for graph, inputs in self._exported.graphs.items()
            ]
            _run_builder(self.trt.__name__, jobs)
            return {graph: Path(scratch, graph).read_bytes() for graph in self._exported.graphs}

    def keep(self, plans: dict[str, bytes]) -> list[Path]:
        kept = []
        with writing(self._exported.folder.path):
            for graph, plan in plans.items():
                kept.append(self._exported.folder.path / f"{self._prefix(graph)}.{digest(plan)}.engine")
                write_file(kept[-1], plan)
                for file in set(self._files(graph)) - {kept[-1]}:
                    file.unlink(missing_ok=True)
        return kept

    def _prefix(self, graph: str) -> str:
        name = self._exported.folder.manifest["files"][graph_file(graph, self._exported.precision)]
        return f"{name.removesuffix('.onnx')}.{self._maker}"

    def _files(self, graph: str) -> list[Path]:
        return list(self._exported.folder.path.glob(f"{self._prefix(graph)}.*.engine"))


def build_engines(exported: Exported) -> list[Path]:
    engines = Engines(exported)
    return engines.keep(engines.build())


def _run_builder(flavour: str, jobs: object) -> None:
    # A builder can crash its process, so it gets one of its own. -P keeps its folder off the import path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("trt_builder.py")), flavour]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().splitlines()[-1:] or [
            f"the builder stopped with status {done.returncode}"
        ]
        remedy = "Upgrade tensorrt-rtx"
        if flavour == "tensorrt":
            remedy = "It needs an NVIDIA GPU and driver: run `dtrt build` on the serving host"
        raise BackendError(f"{flavour} could not build the engines: {reason[0].rstrip('.')}. {remedy}.")
