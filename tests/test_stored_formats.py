"""A folder saved by a released version opens, whole, in this one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import dtformer
from dtformer.eager import EagerRunner
from dtformer.training import load_network
from dtrt import Scorer
from dtrt.exported import Exported
from dtrt.folder import Folder
from dtrt.info import describe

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
    assert [len(layer) for layer in scorer.stored.layers] == [540, 20]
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
    Exported.open(folder).verify(EagerRunner(load_network(folder, Scorer.load(FORMAT_1, "cpu").stored)))
