"""An installed copy runs the main job from outside the checkout."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools import run as script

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
    assert run(site / "bin/dtformer", "export", "--trt").count(".engine") == 5
    assert run(site / "bin/dtrt", "score", "edges.csv").count("\n") == 401


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for an old Python is a shell script")
def test_setting_up_replaces_an_unusable_environment_and_keeps_a_good_one(tmp_path, monkeypatch):
    monkeypatch.setattr(script, "PROGRAMS", programs := tmp_path / ".venv" / "bin")
    programs.mkdir(parents=True)
    (programs / "pip").touch()
    (programs / "python").write_text("#!/bin/sh\nexit 1\n")
    (programs / "python").chmod(0o755)
    script.create_environment()
    assert (programs / "python").is_symlink()
    (programs / "installed").touch()
    shutil.rmtree(next(tmp_path.glob(".venv/lib/*/site-packages/pip")))
    shutil.rmtree(next(tmp_path.glob(".venv/lib/*/site-packages/pip-*")))
    script.create_environment()
    assert (programs / "installed").exists()
    assert script.holds("import pip")


@pytest.mark.skipif(os.name == "nt", reason="links need privileges there")
def test_another_python_sets_up_with_the_right_one_or_names_it(tmp_path, monkeypatch):
    ast.parse(Path(script.__file__).read_text(), feature_version=(3, 7))
    monkeypatch.setattr(script, "PROGRAMS", tmp_path / ".venv" / "bin")
    monkeypatch.setattr(sys, "version", "3.99.0")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=f"put python{script.PYTHON} on the PATH"):
        script.create_environment()
    (tmp_path / f"python{script.PYTHON}").symlink_to(Path(sys.executable).resolve())
    script.create_environment()
    assert script.holds("import pip")
