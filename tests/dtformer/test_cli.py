import re

import pytest
from click.testing import CliRunner

from dtformer.cli import main
from dtrt.storage.folder import Folder
from tests.support.commands import assert_one_line_error, without
from tests.support.models import fingerprint

pytestmark = pytest.mark.usefixtures("traced_once")


def dtformer(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.usefixtures("no_graphs")
def test_train_says_what_it_understood_and_beats_the_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick.toml").write_text("test_edges = 200\nepochs = 9\nwindow = 12")
    dtformer("generate", "edges.csv", "--edges", 6000, "--nodes", 400)
    result = dtformer(
        "train",
        "edges.csv",
        "--snapshot",
        "2d",
        "--config",
        "quick.toml",
        "--epochs",
        2,
        "--split",
        "70/20/10",
    )
    assert "4,200 training, 1,200 validation and 600 test" in result.stderr
    assert "6,000 edges" in result.stderr
    assert "60 snapshots of 2d" in result.stderr
    assert "Epoch 2: 100%" in result.stderr
    mrr = {name: float(value) for name, value in re.findall(r"^(\w+) +(0\.\d+)", result.stdout, re.MULTILINE)}
    assert mrr["DTFormer"] > max(mrr["EdgeBank"], mrr["Recency"], mrr["Popularity"])
    settings = Folder.open("model").manifest.settings
    assert (settings["epochs"], settings["window"]) == (2, 12)


ROWS = "src,dst,time\n" + "".join(f"a{row % 3},b{row % 4},{1_700_000_000 + row}\n" for row in range(40))


@pytest.mark.parametrize(
    ("rows", "config", "options", "message"),
    [
        (None, "", [], "edges.csv"),
        ("", "", [], "edges.csv"),
        (ROWS + "a,b,never\n", "", [], "line 42"),
        ("src,dst,time\na,b,2024-01-01\nb,c,2024-01-02\n", "", [], "three different times"),
        (ROWS, "", ["--snapshots", 1], "one snapshot"),
        (ROWS, "", ["--snapshots", 0], "--snapshots"),
        (ROWS, "", ["--snapshot", "soon"], "soon"),
        (ROWS, "", ["--snapshot", "1s", "--snapshots", 9], "not both"),
        (ROWS, "", ["--epochs", 0], "epochs"),
        (ROWS, "", ["--split", "90/10"], "three shares"),
        (ROWS, "", ["--split", "most"], "70/15/15"),
        (ROWS, "", ["--seed", -1], "seed"),
        (ROWS, "", ["--device", "cuda:99"], "cuda:99"),
        (ROWS, "", ["--preset", "best"], "--preset"),
        (ROWS, "", ["--model", "edges.csv/model"], "not a folder"),
        (ROWS, "", ["--config", "absent.toml"], "absent.toml"),
        (ROWS, "window = ", [], "not a TOML file"),
        (ROWS, "windw = 8", [], "Did you mean window?"),
        (ROWS, "window = 'wide'", [], "whole number"),
        (ROWS, "patch_sizes = [4, 0]", [], "distinct sizes above 0"),
        (ROWS, "channels = []", [], "channels"),
        (ROWS, "channel_width = 1000000", [], "at most 512"),
        (ROWS, "[training]", [], "no [tables]"),
        (ROWS, "", ["--refit", "--split", "50/25/25"], "left out of a refit"),
        (ROWS, "heads = 7", [], "divisor"),
        (ROWS, "learning_rate = 1e30", [], "diverged"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_model_whole(
    own_model, monkeypatch, rows, config, options, message
):
    monkeypatch.chdir(folder := own_model.parent)
    if rows is not None:
        (folder / "edges.csv").write_text(rows)
    (folder / "config.toml").write_text(config)
    before = fingerprint(own_model)
    result = dtformer("train", "edges.csv", "--overwrite", "--config", "config.toml", *options)
    assert_one_line_error(result, message, alone=message != "diverged")
    assert fingerprint(own_model) == before


def test_generate_overwrites_nothing(tmp_path):
    (tmp_path / "edges.csv").write_text("mine")
    assert_one_line_error(dtformer("generate", tmp_path / "edges.csv"), "exists")
    assert (tmp_path / "edges.csv").read_text() == "mine"


@pytest.mark.parametrize("command", ["train", "export"])
def test_a_missing_extra_is_named(command, log_file, model):
    done = without(["torch"], "dtformer", command, *[log_file] * (command == "train"), "--model", model)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: torch is not installed\. Add the 'train' extra.*\n", done.stderr)
