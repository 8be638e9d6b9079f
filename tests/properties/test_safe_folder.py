"""8. The folder is versioned, free of pickles, written atomically, and never serves anything stale."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import dtexport
import dtformer
from dtrt import FolderError, Scorer
from dtrt.storage import folder as folders
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from tests.support.models import QUICK, fingerprint


def test_it_holds_only_plain_formats_and_no_local_paths(model):
    assert json.loads((model / "manifest.json").read_text())["format_version"] == 1
    for file in model.glob("[!.]*"):
        assert file.suffix in {".json", ".npy", ".safetensors", ".onnx"}
        assert not any(
            path.encode() in file.read_bytes() for path in (sys.prefix, str(model.parent), "network/head.py")
        )
        if file.suffix == ".npy":
            assert np.load(file, allow_pickle=False).dtype != object


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:-2] + b"7" + data[-1:], lambda _: b""]
)
def test_any_damaged_file_is_refused_by_name(own_model, damage):
    for file in own_model.glob("[!.]*"):
        whole = file.read_bytes()
        file.write_bytes(damage(whole))
        with pytest.raises(FolderError, match=re.escape(file.name)):
            describe(Folder.open(own_model))
        file.write_bytes(whole)


@pytest.mark.parametrize(
    "name", ["merged.onnx", "encoder_8.onnx", "weights.safetensors", "history_times.npy"]
)
def test_a_scorer_refuses_a_swapped_file(own_model, name):
    files = Folder.open(own_model).manifest.files
    shutil.copy(own_model / files["merged_fp16.onnx"], own_model / files[name])
    with pytest.raises(FolderError, match=re.escape(files[name])):
        Scorer.load(own_model)


@pytest.mark.parametrize(
    ("key", "message"), [("format_version", "has format 3.*Upgrade"), ("edges", "was changed")]
)
def test_a_newer_or_edited_manifest_is_refused(own_model, key, message):
    file = own_model / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: 3}))
    with pytest.raises(FolderError, match=message):
        Scorer.load(own_model)


def test_retraining_must_be_asked_for_and_retires_graphs_and_engines(own_model, log_file, gpu):
    Scorer.load(own_model, "tensorrt")
    (own_model / "notes.txt").write_text("mine")
    before, exporter = fingerprint(own_model), Folder.open(own_model)
    with pytest.raises(FolderError, match="overwrite=True"):
        dtformer.train(log_file, own_model, seed=1, **QUICK)
    assert fingerprint(own_model) == before

    dtformer.train(log_file, own_model, seed=1, overwrite=True, **QUICK)
    assert not [*own_model.glob("*.onnx"), *own_model.glob("*.engine")]
    assert (own_model / "notes.txt").read_text() == "mine"
    with pytest.raises(FolderError, match="dtformer export"):
        Scorer.load(own_model)
    with pytest.raises(FolderError, match="retrained"):
        exporter.add_exports({}, {"merged.onnx": b"of the old weights"})


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_folder_of_other_files_is_never_taken_over(tmp_path, log_file, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(FolderError, match="other files"):
        dtformer.train(log_file, tmp_path, overwrite=True, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == [name]


NEW_FILES = {"weights.safetensors": b"new weights", "ids.json": b"[]"}


@pytest.mark.parametrize("step", range(4))
def test_a_full_disk_at_any_write_leaves_the_old_model(own_model, monkeypatch, step):
    before, steps = fingerprint(own_model), iter(range(9))

    def fsync(descriptor):
        if next(steps) == step:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(FolderError, match="No space left"), folders.writing(own_model):
        folders.publish(own_model, replace(Folder.open(own_model).manifest, files={}), NEW_FILES)
    assert fingerprint(own_model) == before


@pytest.mark.parametrize("step", range(5))
def test_a_kill_at_any_write_leaves_the_old_model_or_the_new(own_model, step):
    script = (
        "import os, sys, pathlib; from dtrt.storage import folder; steps = iter(range(9));"
        f"os.fsync = lambda _: next(steps) == {step} and os._exit(9);"
        "path = pathlib.Path(sys.argv[1]); manifest = folder.Folder.open(path).manifest; manifest.files.clear();"
        f"folder.publish(path, manifest, {NEW_FILES})"
    )
    old = Folder.open(own_model).manifest
    assert subprocess.run([sys.executable, "-c", script, own_model]).returncode == 9
    folder = Folder.open(own_model)
    contents = {name: folder.read(name) for name in folder.manifest.files}
    assert folder.manifest == old if step < 4 else contents == NEW_FILES


def test_export_repairs_a_damaged_graph(own_model):
    expected = Scorer.load(own_model, "cpu").score(1, 2)
    Folder.open(own_model).checked("merged.onnx").write_bytes(b"")
    dtexport.export(own_model)
    assert Scorer.load(own_model, "cpu").score(1, 2) == expected
    assert Scorer.load(own_model, "cpu", fp16=True).score(1, 2) == pytest.approx(expected, abs=0.02)


def test_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(own_model, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        for name in ("listdir", "scandir"):
            patch.setattr(os, name, refuse)
        with pytest.raises(PermissionError):
            folders.check_destination(own_model, overwrite=False)
