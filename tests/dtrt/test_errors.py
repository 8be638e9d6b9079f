"""One error, as each front door words it."""

import ast
import pickle
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from dtformer.cli import main as dtformer_main
from dtrt import FolderError, InputError, Scorer
from dtrt.cli import main
from dtrt.errors import Hint
from dtrt.serving.app import create_app
from tests.support.commands import assert_one_line_error

FAR_AHEAD = {"src": "--allow-gap (see --this)", "dst": "{}", "time": "2090-01-01"}
ROOT = Path(__file__).parents[2]


def test_each_door_spells_the_setting_its_own_way_and_leaves_the_users_text_alone(own_model):
    with pytest.raises(InputError) as raised:
        Scorer.load(own_model, "cpu").observe(**FAR_AHEAD)
    with TestClient(create_app(Scorer.load(own_model, "cpu")), "http://localhost") as http:
        served = http.post("/observe", json=FAR_AHEAD).json()["error"]
    rows = "src,dst,time\n" + ",".join(FAR_AHEAD.values())
    printed = CliRunner().invoke(main, ["observe", "-", "--model", own_model], input=rows).stderr

    messages = {
        "allow_gap=True": str(raised.value),
        '"allow_gap": true': served,
        "--allow-gap": printed.strip(),
    }
    for spelling, message in messages.items():
        assert message.endswith(f"Fix the time, or pass {spelling}.")
        assert "The edge from '--allow-gap (see --this)' to '{}' has" in message


def test_no_door_suggests_a_setting_that_it_lacks(tmp_path):
    with pytest.raises(FolderError, match=r"or give its folder\.$"):
        Scorer.load(tmp_path / "nothing")
    result = CliRunner().invoke(main, ["info", "--model", tmp_path / "nothing"])
    assert_one_line_error(result, "Run `dtformer train`, or give its folder with --model.")


def test_the_command_spells_a_switch_that_is_off(model):
    result = CliRunner().invoke(main, ["score", "-", "--model", model], input='src,dst\n"1,2\n3,4\n')
    assert_one_line_error(result, "or pass --no-quoting.")


def test_an_error_keeps_its_hints_inside_another_and_through_a_pickle():
    inner = InputError("It is bad", Hint(", so pass {}", "fix", 2), ".")
    outer = pickle.loads(pickle.dumps(InputError("One failed (", inner, ").")))
    assert str(outer) == "One failed (It is bad, so pass fix=2)."
    assert outer.without_hints == "One failed (It is bad)."


def test_every_hint_names_an_option_of_some_command():
    def options(command):
        below = command.commands.values() if isinstance(command, click.Group) else ()
        return {option.name for option in command.params}.union(*map(options, below))

    named = {
        node.args[1].value
        for package in ("runtime", "dtformer", "export")
        for file in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") == "Hint"
        and isinstance(node.args[1], ast.Constant)
    }
    assert len(named) > 20
    assert named <= options(main) | options(dtformer_main)
