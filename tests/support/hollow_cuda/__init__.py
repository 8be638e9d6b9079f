"""A CUDA that computes nothing, on which the real CUDA provider and the real driver bindings load and run.

It shows where the provider puts each node, and what it allocates, copies and launches. Every result is zero, so it is
no evidence about scores or speed. It needs Linux, a C compiler and onnxruntime-gpu.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

SOURCE = Path(__file__).with_name("cuda.c")
DRIVER_CALLS = (
    "cuInit cuCtxPushCurrent cuCtxPopCurrent cuStreamDestroy cuStreamSynchronize cuMemFree "
    "cuGraphLaunch cuGraphDestroy cuGraphExecDestroy"
)
LOADED_BY_NAME = ("libcuda.so.1", "libcurand.so.10", "libcudnn.so.9")


def build(folder):
    """Put the libraries in a folder, and give the environment in which a new process takes them for NVIDIA's.

    None if that cannot be done here.
    """
    package = Path(find_spec("onnxruntime").origin).parent
    provider = package / "capi" / "libonnxruntime_providers_cuda.so"
    if not (provider.exists() and shutil.which("cc") and shutil.which("nm")):
        return None

    undefined = subprocess.check_output(["nm", "--dynamic", "--undefined-only", provider], text=True)
    linked = dict(re.findall(r"U (_*cu\w+)(?:@(\S+))?", undefined))
    looked_up = re.findall(rb"(?<=\0)cudnn[A-Z]\w+(?=\0)", provider.read_bytes())
    written = SOURCE.read_text()
    names = {*linked, *map(bytes.decode, looked_up), *DRIVER_CALLS.split()}
    names -= set(re.findall(r"^\w+ \**(\w+)\(", written, re.MULTILINE))
    generated = "".join(f'int {name}() {{ return called("{name}"); }}\n' for name in sorted(names))
    versions = set(linked.values()) - {""}
    (folder / "cuda.c").write_text(written + generated)
    (folder / "versions").write_text("".join(f"{version} {{}};\n" for version in versions))
    command = ["cc", "-shared", "-fPIC", "-w", "-Wl,--version-script=versions", "-o", "hollow.so", "cuda.c"]
    subprocess.run(command, cwd=folder, check=True)
    for library in {*versions, *LOADED_BY_NAME}:
        (folder / library).symlink_to("hollow.so")
    # ONNX Runtime prefers NVIDIA's packages that lie beside it, as PyTorch's do. Here none does.
    (folder / package.name).symlink_to(package)
    path = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": path}


def left_on_cpu(environment, *graphs):
    script = (
        "import pathlib, sys; from tools.gpu.placement import left_on_cpu\n"
        "for file in sys.argv[1:]:\n"
        "    for node in left_on_cpu(pathlib.Path(file).read_bytes()): print(node)"
    )
    command = [sys.executable, "-c", script, *graphs]
    return subprocess.check_output(command, env=environment, cwd=SOURCE.parents[3], text=True).splitlines()
