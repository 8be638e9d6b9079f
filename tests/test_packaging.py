"""An installed copy runs the main job from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_wheel_holds_three_packages_and_runs_the_main_job(tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-build-isolation", "--no-compile", "--target", site, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "dtformer",
        "dtexport",
        "dtrt",
    }

    def run(*command):
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True
        )

    assert run(sys.executable, "-c", "import dtrt; print(dtrt.__file__)").startswith(str(site))
    run(site / "bin/dtformer", "generate", "edges.csv", "--edges", "400", "--nodes", "50")
    run(site / "bin/dtformer", "train", "edges.csv", "--epochs", "1")
    assert run(site / "bin/dtformer", "export", "--trt").count(".engine") == 4
    assert run(site / "bin/dtrt", "score", "edges.csv").count("\n") == 401
