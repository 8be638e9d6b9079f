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
from dtexport import publishing
from dtrt import FolderError, Scorer
from dtrt.storage.folder import Folder
from dtrt.storage.info import describe
from dtrt.storage.writing import Draft, check_destination, publish, writing
from tests.support.models import QUICK, fingerprint

pytestmark = pytest.mark.usefixtures("traced_once")


def test_it_holds_only_plain_formats_and_no_local_paths(model):
    assert json.loads((model / "manifest.json").read_text())["format_version"] == 3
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
    ("key", "message"), [("format_version", "has format 4.*Upgrade"), ("edges", "was changed")]
)
def test_a_newer_or_edited_manifest_is_refused(own_model, key, message):
    file = own_model / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: 4}))
    with pytest.raises(FolderError, match=message):
        Scorer.load(own_model)


def test_retraining_must_be_asked_for_and_retires_graphs_and_engines_in_turn(own_model, log_file, gpu):
    Scorer.load(own_model, "tensorrt")
    (own_model / "notes.txt").write_text("mine")
    before = fingerprint(own_model)
    first = {file.name for file in own_model.iterdir() if file.suffix in (".onnx", ".engine")}
    with pytest.raises(FolderError, match="overwrite=True"):
        dtformer.train(log_file, own_model, seed=1, **QUICK)
    assert fingerprint(own_model) == before

    dtformer.train(log_file, own_model, seed=1, overwrite=True, **QUICK)
    assert first <= fingerprint(own_model).keys()
    assert not first & set(Folder.open(own_model).manifest.files.values())
    dtformer.train(log_file, own_model, seed=2, overwrite=True, **QUICK)
    assert not first & fingerprint(own_model).keys()
    assert (own_model / "notes.txt").read_text() == "mine"


def test_graphs_of_weights_that_were_replaced_meanwhile_are_not_added(own_model, log_file, monkeypatch):
    Folder.open(own_model).checked("head.onnx").unlink()
    traced = publishing.traced

    def slowly(*arguments):
        dtformer.train(log_file, own_model, seed=1, overwrite=True, **QUICK)
        return traced(*arguments)

    monkeypatch.setattr(publishing, "traced", slowly)
    with pytest.raises(FolderError, match="retrained meanwhile"):
        dtexport.export(own_model)
    assert 0 < Scorer.load(own_model, "cpu").score(1, 2)[0] < 1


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
    with pytest.raises(FolderError, match="No space left"), writing(own_model):
        publish(own_model, Draft(replace(Folder.open(own_model).manifest, files={}), NEW_FILES))
    assert fingerprint(own_model) == before


@pytest.mark.parametrize("step", range(5))
def test_a_kill_at_any_write_leaves_the_old_model_or_the_new(own_model, step):
    script = (
        "import os, sys, pathlib; from dtrt.storage import folder, writing; steps = iter(range(9));"
        f"os.fsync = lambda _: next(steps) == {step} and os._exit(9);"
        "path = pathlib.Path(sys.argv[1]); manifest = folder.Folder.open(path).manifest; manifest.files.clear();"
        f"writing.publish(path, writing.Draft(manifest, {NEW_FILES}))"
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
    assert Scorer.load(own_model, "cpu").score(1, 2) == pytest.approx(expected, abs=1e-6)
    assert Scorer.load(own_model, "cpu", fp16=True).score(1, 2) == pytest.approx(expected, abs=0.02)


def test_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(own_model, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        for name in ("listdir", "scandir"):
            patch.setattr(os, name, refuse)
        with pytest.raises(PermissionError):
            check_destination(own_model, overwrite=False)
