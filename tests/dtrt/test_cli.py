import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from dtrt import Scorer
from tests.support.commands import assert_one_line_error, dtrt, without
from tests.support.models import fingerprint


def test_score_keeps_rows_and_columns_and_flags_cold_ends(own_model, monkeypatch):
    monkeypatch.chdir(own_model.parent)
    rows = "note,src,dst\nx,1,2\ny,new,2\nz,1,new\nw,a,b\nx,1,2\n"
    result = dtrt("score", "-", "--backend", "cpu", input=rows)
    header, *scored = csv.reader(io.StringIO(result.stdout))
    notes, src, dst, scores, cold = zip(*scored, strict=True)
    assert header == ["note", "src", "dst", "score", "cold"]
    assert (notes, cold) == (tuple("xyzwx"), ("", "src", "dst", "both", ""))
    assert list(map(float, scores)) == Scorer.load(own_model, "cpu").score(src, dst).tolist()
    assert "Scored on cpu" in result.stderr


def test_score_runs_without_torch_or_onnx(model, log, log_file, tmp_path):
    out = tmp_path / "scores.csv"
    assert (
        without(["torch", "onnx"], "dtrt", "score", log_file, "--model", model, "--out", out).returncode == 0
    )
    scores = np.loadtxt(out, delimiter=",", skiprows=1, usecols=3)
    np.testing.assert_allclose(scores, Scorer.load(model, "cpu").score(*log[0].T, log[1]), atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_file(model, tmp_path):
    def peak(rows):
        (tmp_path / "pairs.csv").write_text("src,dst,note\n" + f"1,2,{'x' * 100}\n" * rows)
        script = (
            "import re, sys; from dtrt.cli import main; main(sys.argv[1:], standalone_mode=False);"
            r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
        )
        arguments = ["score", tmp_path / "pairs.csv", "--model", model, "--out", tmp_path / f"{rows}.csv"]
        return int(subprocess.check_output([sys.executable, "-c", script, *arguments]))

    assert peak(3_000_000) - peak(1_000_000) < 60_000  # In KB. The larger file holds 200 MB more.


def test_info(model, log):
    facts = json.loads(dtrt("info", "--model", model, "--json").stdout)
    expected = {"edges": 3000, "nodes": len(np.unique(log[0])), "snapshots": 40, "format_version": 3}
    assert expected.items() <= facts.items()
    assert "snapshots       40\n" in dtrt("info", "--model", model, "--backends").stdout


def test_a_serving_host_builds_real_engines_without_torch(own_model):
    pytest.importorskip("tensorrt_rtx")
    done = without(["torch", "onnx"], "dtrt", "build", "--model", own_model, "--fp16")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.split()) == sorted(map(str, own_model.glob("*_fp16.*.engine"))) != []


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (None, [], "pairs.csv"),
        ("src,dst,time\n1,2,1770000000\n1,2,soon\n", [], "line 3"),
        ("src,dst\n1,2\n", ["--model", "nowhere"], "no model in nowhere"),
        ("src,dst\n1,2\n", ["--out", "model/manifest.json"], "part of the model"),
        ("src,dst\n1,2\n", ["--backend", "abacus"], "--backend"),
        ("src,dst\n1,2\n", ["--out", "nowhere/scores.csv"], "nowhere"),
    ],
)
def test_bad_input_is_one_line_and_harms_nothing(own_model, monkeypatch, rows, options, message):
    monkeypatch.chdir(folder := own_model.parent)
    if rows:
        (folder / "pairs.csv").write_text(rows)
    (folder / "scores.csv").write_text("earlier")
    before = fingerprint(own_model)
    assert_one_line_error(dtrt("score", "pairs.csv", "--out", "scores.csv", *options), message, alone=True)
    assert (folder / "scores.csv").read_text() == "earlier"
    assert fingerprint(own_model) == before


def test_percentiles_and_skipped_rows_keep_their_places(model):
    rows = "src,dst\n1,2\n,2\n3,4\n"
    result = dtrt("score", "-", "--model", model, "--percentile", "--skip-bad-rows", input=rows)
    header, first, skipped, last = csv.reader(io.StringIO(result.stdout))
    assert (header[2:], skipped) == (["score", "cold", "percentile"], ["", "2", "", "", ""])
    expected = Scorer.load(model, "cpu").percentile([float(first[2]), float(last[2])])
    assert [float(first[4]), float(last[4])] == pytest.approx(expected, abs=1e-3)
    assert "line 3" in result.stderr
