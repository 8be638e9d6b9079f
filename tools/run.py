"""Set up .venv with nothing but Python, and then run the demo or every check.

python3 tools/run.py demo
python3 tools/run.py test [pytest arguments]
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
# ONNX Runtime and Ray have no build for a later Python yet.
PYTHON = (ROOT / ".python-version").read_text().strip()
TORCH = "torch==2.16.0"  # For development and CI. The package itself takes a range.


def run(program: str, *arguments: str, folder: Path = ROOT) -> None:
    """One of .venv's programs, or any other by its whole path."""
    print("$", program, *arguments, flush=True)
    status = subprocess.run([PROGRAMS / program, *arguments], cwd=folder).returncode
    if status:
        sys.exit(status)


def holds(code: str) -> bool:
    """Whether .venv has a Python that runs this code without an error."""
    try:
        return not subprocess.run([PROGRAMS / "python", "-c", code], capture_output=True).returncode
    except OSError:
        return False


def create_environment() -> None:
    if not holds(f"import sys; assert sys.version.startswith('{PYTHON}.')"):
        python = sys.executable if sys.version.startswith(f"{PYTHON}.") else shutil.which(f"python{PYTHON}")
        if not python:
            sys.exit(f"This needs Python {PYTHON}. Run it with that, or put python{PYTHON} on the PATH.")
        if PROGRAMS.exists():
            print(f"Replacing .venv, whose Python is not {PYTHON} or does not run.", flush=True)
        run(str(Path(python).absolute()), "-m", "venv", "--clear", str(PROGRAMS.parent))
    elif not holds("import pip"):
        run("python", "-m", "ensurepip")


def install(extras: str) -> None:
    create_environment()
    first = not holds("from importlib.util import find_spec; assert find_spec('torch')")
    if first:
        print("Installing into .venv. On Linux, PyTorch brings several GB of CUDA libraries.", flush=True)
    quiet = [] if first and sys.stdout.isatty() else ["--quiet", "--quiet"]
    run("python", "-m", "pip", "install", *quiet, "--no-compile", TORCH, "--editable", f".[{extras}]")


def demo() -> None:
    install("train")
    folder = ROOT / "demo"
    folder.mkdir(exist_ok=True)
    if not (folder / "edges.csv").exists():
        run("dtformer", "generate", "edges.csv", folder=folder)
    if not (folder / "pairs.csv").exists():
        latest = (folder / "edges.csv").read_text().splitlines()[-1].split(",")
        pairs = [latest[:2], latest[1::-1], [latest[0], "500"], [latest[0], "newcomer"]]
        (folder / "pairs.csv").write_text("src,dst\n" + "".join(f"{src},{dst}\n" for src, dst in pairs))
    run("dtformer", "train", "edges.csv", "--epochs", "3", "--overwrite", folder=folder)
    run("dtrt", "score", "pairs.csv", folder=folder)


def test(*arguments: str) -> None:
    install("train,webgpu,serve,ray,dev")
    # The tests start hundreds of processes, and each would compile every library that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("lint-imports")
    # mypy takes minutes on one core, so it runs beside the tests.
    with ThreadPoolExecutor(1) as pool:
        types = pool.submit(run, "mypy")
        run("pytest", "--numprocesses=2", "--dist=loadfile", *arguments)
        types.result()


if __name__ == "__main__":
    if sys.argv[1:] == ["demo"]:
        demo()
    elif sys.argv[1:2] == ["test"]:
        test(*sys.argv[2:])
    else:
        sys.exit(__doc__)
