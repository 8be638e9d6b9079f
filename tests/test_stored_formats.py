"""A folder saved by a released version opens, whole, in this one."""

import hashlib
import json
import shutil
import struct
from dataclasses import replace
from functools import reduce
from operator import getitem, setitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import xxhash

import dtexport
import dtformer
from dtformer.network.eager import EagerRunner
from dtformer.network.loading import load_network
from dtrt import FolderError, Scorer
from dtrt.backends.agreement import verify
from dtrt.storage import folder as folders
from dtrt.storage import formats
from dtrt.storage.folder import Folder
from dtrt.storage.graphs import OnnxGraphs
from dtrt.storage.info import describe
from dtrt.storage.writing import Draft, publish
from tests.support.models import QUICK

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"


def test_format_1_gives_the_scores_that_it_gave_when_saved():
    saved = pd.read_csv(FORMAT_1.with_name("format_1_scores.csv"), dtype={"user": str, "item": str})
    scorer = Scorer.load(FORMAT_1, "cpu")
    np.testing.assert_allclose(scorer.score(saved.user, saved.item, saved.time), saved.score, atol=1e-5)
    np.testing.assert_allclose(scorer.score(saved.user, saved.item), saved.untimed, atol=1e-5)


def test_format_2_gives_the_scores_that_it_gave_when_saved_and_knows_what_it_has_seen(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    shutil.copytree(FORMAT_1.with_name("format_2"), folder, dirs_exist_ok=True)
    saved = pd.read_csv(FORMAT_1.with_name("format_2_scores.csv"), dtype={"user": str, "item": str})
    scorer = Scorer.load(folder, "cpu")
    assert [len(layer) for layer in scorer.state.layers] == [540, 20]
    np.testing.assert_allclose(scorer.score(saved.user, saved.item, saved.time), saved.score, atol=1e-5)
    np.testing.assert_allclose(scorer.score(saved.user, saved.item), saved.untimed, atol=1e-5)
    edges = saved.user, saved.item, saved.time
    assert scorer.observe(*edges, edge_features="none", edge_id=saved.index).skipped == 20
    assert (
        scorer.observe(*(column.repeat(27) for column in edges), edge_features="none", key="first").skipped
        == 540
    )


def test_format_1_can_still_be_described_evaluated_and_exported():
    folder = Folder.open(FORMAT_1)
    assert (describe(folder)["edges"], describe(folder)["bipartite"]) == (400, True)
    assert dtformer.evaluate(FORMAT_1, backend="cpu", negatives=10).edges == 40
    verify(OnnxGraphs.open(folder), EagerRunner(load_network(folder, Scorer.load(FORMAT_1, "cpu").state)))


def test_format_1_exports_again_retrains_with_steps_and_rolls_back_to_the_scores_that_it_gave(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    saved = pd.read_csv(FORMAT_1.with_name("format_1_scores.csv"), dtype={"user": str, "item": str})
    next(folder.glob("merged.*")).unlink()
    dtexport.export(folder)
    scorer = Scorer.load(folder, "cpu")
    np.testing.assert_allclose(scorer.score(saved.user, saved.item), saved.untimed, atol=1e-5)

    dtformer.retrain(folder, **QUICK | {"joint": False, "step_partners": 2})
    assert scorer.refresh()
    assert np.abs(scorer.score(saved.user, saved.item) - saved.untimed).max() > 0.01
    scorer.rollback()
    np.testing.assert_allclose(scorer.score(saved.user, saved.item), saved.untimed, atol=1e-5)


def changed_copy(tmp_path, change):
    """Format 1 as a later version might save it: changed, and with a checksum to match."""
    file = shutil.copytree(FORMAT_1, tmp_path / "model") / "manifest.json"
    manifest = json.loads(file.read_text())
    del manifest["checksum"]
    change(manifest)
    file.write_text(json.dumps(manifest | {"checksum": folders._checksum(manifest)}))
    return file.parent


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (["labels"], {}, "section 'labels'"),
        (["settings", "steps"], 4, "setting 'steps'"),
        (["settings", "position"], "hour", "choice 'position=hour'"),
        (["settings", "channels"], ["node", "type"], "choice 'channels=type'"),
        (["schema", "types"], ["buy"], "schema field 'types'"),
        (["schema", "clock", "zone"], "CET", "clock field 'zone'"),
        (["schema", "edge_encoders", 0, "kind"], "text", "kind of encoder 'text'"),
        (["schema", "node_encoders", 0, "power"], 2, "encoder field 'power'"),
        (["grid", "offset"], 1, "grid field 'offset'"),
        (["calibration", "knots"], [], "calibration field 'knots'"),
        (["exports", "fp32", "opset"], 23, "export field 'opset'"),
        (
            ["forgotten"],
            [{"ids": [[], []], "before": None, "after": "2026-01-01"}],
            "tombstone field 'after'",
        ),
        (["files", "history_types.npy"], "history_types.0123456789abcdef.npy", "file 'history_types'"),
    ],
)
def test_a_folder_that_names_anything_unknown_is_refused(tmp_path, path, value, named):
    folder = changed_copy(
        tmp_path, lambda manifest: setitem(reduce(getitem, path[:-1], manifest), path[-1], value)
    )
    with pytest.raises(FolderError, match=f"newer version.*the {named}. Upgrade"):
        Scorer.load(folder, "cpu")


def test_a_new_setting_cannot_be_saved_until_a_format_brings_it(tmp_path, monkeypatch):
    path = shutil.copytree(FORMAT_1, tmp_path / "model")
    manifest = Folder.open(path).manifest
    newer = replace(manifest, settings=manifest.settings | {"steps": 4})
    with pytest.raises(formats.UnknownNameError):
        publish(path, Draft(newer))
    assert Folder.open(path).manifest == manifest

    monkeypatch.setitem(formats._FORMAT_OF, ("setting", "steps"), 4)
    assert publish(path, Draft(manifest)).manifest.format_version == 1
    assert publish(path, Draft(newer)).manifest.format_version == 4
    with pytest.raises(FolderError, match="has format 4, and this dtrt reads up to 3"):
        Folder.open(path)


def test_the_released_formats_never_grow():
    """They have what the fixtures name, and these few more. Anything new needs a new format."""
    manifests = [
        json.loads((FORMAT_1.with_name(f"format_{n}") / "manifest.json").read_text()) for n in (1, 2)
    ]
    named = {(kind, name) for one in manifests for kind, names in formats._names(one) for name in names}
    listed = {key for key, number in formats._FORMAT_OF.items() if number <= 2}
    assert " ".join(sorted(name for _, name in listed - named)) == (
        "before forgotten fp16 history=snapshot ids intersect=gru intersect=mlp mixed_precision occurrence=both "
        "occurrence=pair position=age tags trained"
    )


def test_a_manifest_is_written_as_it_was_read():
    saved = json.loads((FORMAT_1 / "manifest.json").read_text())
    del saved["checksum"]
    assert Folder.open(FORMAT_1).manifest.to_json() == saved


def test_a_tombstone_is_the_hash_that_format_3_stores(tmp_path):
    scorer = Scorer.load(shutil.copytree(FORMAT_1, tmp_path / "model"), "cpu")
    scorer.observe("ann", "kettle", "2026-05-01 00:00:00.25", edge_features="none")
    scorer.forget("kettle")
    edge = struct.pack("<QQqq", *map(xxhash.xxh3_64_intdigest, (b"ann", b"kettle")), 1777593600, 250_000_000)
    stored = safetensors.numpy.load(scorer.folder.read("tombstones.safetensors"))
    assert stored["edges"].tobytes() == hashlib.blake2b(edge, digest_size=8).digest()
    assert (stored["named"].tolist(), scorer.folder.manifest.format_version) == ([[False, True]], 3)
