"""Set up .venv with nothing but Python, and then run the demo or every check.

python3 tools/run.py demo
python3 tools/run.py test [pytest arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TORCH = "torch==2.13.0"  # The version that development and CI use. The package itself takes a range.


def run(program: str, *arguments: str, folder: Path = ROOT) -> None:
    print("$", program, *arguments, flush=True)
    if status := subprocess.run([PROGRAMS / program, *arguments], cwd=folder).returncode:
        sys.exit(status)


def install(extras: str) -> None:
    if not any(PROGRAMS.glob("pip*")):
        venv.create(PROGRAMS.parent, with_pip=True)
    run(
        "python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--quiet",
        "--no-compile",
        TORCH,
        "--editable",
        f".[{extras}]",
    )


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
    run("dtformer", "export", folder=folder)
    run("dtrt", "score", "pairs.csv", folder=folder)


def test(*arguments: str) -> None:
    install("train,webgpu,serve,ray,dev")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports")
    run("pytest", *arguments)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["demo"]:
            demo()
        case ["test", *arguments]:
            test(*arguments)
        case _:
            sys.exit(__doc__)
