"""After a forget, no file confirms an id from the id alone. That goes for the folders of older versions too."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import dtformer
from dtrt import FolderError, Scorer
from dtrt.features.axes import OUTPUTS
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import REFERENCE
from dtrt.storage.manifest import OldForget
from dtrt.storage.receipts import mixed, text_hashes
from dtrt.storage.writing import Draft, publish
from tests.support.live import stored_edges
from tests.support.models import BRIEF

pytestmark = pytest.mark.usefixtures("traced_once")
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format_1"


def traces(folder, text, partners):
    """The files with the id, its hash, or a hash of it with any one partner."""
    own, others = np.repeat(text_hashes([text]), len(partners)), text_hashes(partners)
    pairs = np.concatenate([mixed(own, others), mixed(others, own)])
    hashes = np.concatenate([own[:1], pairs, mixed(pairs, np.zeros_like(pairs))])
    needles = [text.encode(), str(own[0]).encode(), *(one.tobytes() for one in hashes)]
    contents = {file.name.split(".")[0] + file.name[-20:]: file.read_bytes() for file in folder.iterdir()}
    return sorted(name for name, content in contents.items() if any(one in content for one in needles))


def test_not_in_the_manifest_the_receipts_the_previous_model_or_a_checkpoint(log, tmp_path):
    table = pd.DataFrame({"src": log[0][:, 0].astype(str), "dst": log[0][:, 1], "time": log[1]})
    table.loc[::50, "src"] = "mallory"
    dtformer.train(table, tmp_path, **BRIEF)
    scorer, partners = Scorer.load(tmp_path, "cpu"), list(map(str, range(200)))
    export = table[-200:]
    scorer.observe(export.src, export.dst, export.time, edge_id=export.index)
    scorer.observe("mallory", [1, 2], 1777600000, edge_id=["a", "b"], save=True)
    dtformer.retrain(tmp_path, seed=1, device="cpu")
    (tmp_path / "checkpoint-0123456789abcdef.state").write_bytes(b"weights that learned from mallory")
    assert {name[:3] for name in traces(tmp_path, "mallory", partners)} == {"ids", "obs", "che"}

    assert scorer.forget("mallory") == 62
    assert traces(tmp_path, "mallory", partners) == []
    assert scorer.observe(export.src, export.dst, export.time, edge_id=export.index, save=True).added == 0
    scorer.rollback()
    assert not scorer.state.nodes.knows("mallory")
    assert traces(tmp_path, "mallory", partners) == []


def test_the_previous_model_keeps_nothing_that_the_new_log_left_out(own_model, log_file):
    Scorer.load(own_model, "cpu").observe("mallory", 1, 1777600000, save=True)
    dtformer.train(log_file, own_model, observed="drop", **BRIEF)
    assert Folder.open(own_model).previous()
    assert traces(own_model, "mallory", ["1"]) == []


def reference_inputs(folder):
    tensors = safetensors.numpy.load(folder.read(REFERENCE))
    return {name: array for name, array in tensors.items() if name not in OUTPUTS}


def test_the_reference_pairs_owe_nothing_to_the_log(log, tmp_path):
    for name, shift in (("one", 0), ("other", 7)):
        table = pd.DataFrame({"src": np.roll(log[0][:, 0], shift), "dst": log[0][:, 1], "time": log[1]})
        dtformer.train(table, tmp_path / name, **BRIEF)
    np.testing.assert_equal(*(reference_inputs(Folder.open(tmp_path / name)) for name in ("one", "other")))


def test_an_older_exports_reference_pairs_go_at_the_first_forget(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    scorer = Scorer.load(folder, "cpu")
    amounts = scorer.state.history.segments[0].edges.features.ravel()
    amounts = amounts[amounts % 1 != 0]

    def shown():
        return sum(np.isin(amounts, array).sum() for array in reference_inputs(Folder.open(folder)).values())

    assert shown() > 100
    scorer.forget(scorer.state.nodes.ids[0], side="src")
    assert shown() == 0
    assert len(list(folder.glob("reference*"))) == 1
    assert Scorer.load(folder, "cpu").score(1, 2) == scorer.score(1, 2)


@pytest.fixture
def old_folder(log, tmp_path):
    """As an older version left it after it had forgotten an id, and then been trained on the same log again."""
    table = pd.DataFrame({"src": log[0][:, 0].astype(str), "dst": log[0][:, 1], "time": log[1]})
    table.loc[::50, "src"] = "mallory"
    dtformer.train(table, path := tmp_path / "model", **BRIEF)
    forget = OldForget([text_hashes(["mallory"]).tolist(), []], None)
    assert publish(path, Draft(replace(Folder.open(path).manifest, forgotten=[forget]))).manifest.forgotten
    return path, table


@pytest.mark.parametrize("command", ["train", "retrain"])
def test_an_older_folders_hashes_of_ids_are_honoured_once_and_then_go(old_folder, command):
    path, table = old_folder
    Scorer.load(path, "cpu").forget("someone else")
    dtformer.retrain(path, device="cpu") if command == "retrain" else dtformer.train(table, path, **BRIEF)
    for _ in range(2):
        assert stored_edges(Scorer.load(path, "cpu").state).total() == 2940
        assert traces(path, "mallory", ["1"]) == []
        assert "forgotten" not in json.loads((path / "manifest.json").read_text())
        dtformer.train(table, path, **BRIEF)


def test_until_then_they_keep_the_id_out_of_an_overlapping_export(own_model, log):
    forget = OldForget([text_hashes(["mallory"]).tolist(), []], None)
    publish(own_model, Draft(replace(Folder.open(own_model).manifest, forgotten=[forget])))
    scorer = Scorer.load(own_model, "cpu")
    assert scorer.observe("mallory", 2, log[1][-9]).added == 0
    assert scorer.observe("mallory", 2, [log[1][-9], 1777600000]).added == 1


@pytest.mark.parametrize("name", ["tombstones.*", "manifest.json"])
def test_training_stops_if_what_was_forgotten_cannot_be_read(own_model, log_file, name):
    Scorer.load(own_model, "cpu").forget(5)
    next(own_model.glob(name)).write_bytes(b"")
    with pytest.raises(FolderError, match="could not be kept out"):
        dtformer.train(log_file, own_model, **BRIEF)
