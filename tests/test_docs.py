"""The manual's examples run, and say what the product does."""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from dtrt import Scorer
from dtrt.history import Edges, Segment, unpack
from dtrt.tables import ReadOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def outline(line):
    """A line without its figures, which differ between machines."""
    return " ".join(re.sub(r"[+-]?\d[\d.]*(e[+-]\d+)?", "0", line).split())


def run_examples(page):
    """Run each block in turn. A command must print lines like those that follow it, where "..." is any others."""
    names, path = {}, os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    blocks = re.findall(r"```(python|console)\n(.*?)```", text(page), re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            continue
        for command, *shown in (part.splitlines() for part in re.split(r"(?m)^\$ ", block)[1:]):
            done = subprocess.run(
                command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            printed = set(map(outline, (done.stdout + done.stderr).splitlines()))
            assert set(map(outline, shown)) - {"...", ""} <= printed


@pytest.mark.skipif(os.name == "nt", reason="the commands are for a POSIX shell")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_newcomer_can_follow_it_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", ["docs/services.md", "docs/python.md"])
def test_its_examples_run_on_a_model(page, own_model, monkeypatch):
    monkeypatch.chdir(own_model.parent)
    run_examples(page)


def test_the_python_reference_has_every_method_and_parameter():
    page = text("docs/python.md")
    sections = re.findall(r"(?ms)^### `([\w.]+)\((.*?)\)`$(.*?)(?=^#|\Z)", page)
    for name, shown, body in sections:
        signature = inspect.signature(resolve_name(f"dtrt.{name}" if name.startswith("Scorer") else name))
        parameters = [
            one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"
        ]
        assert f"({shown})" == str(inspect.Signature(parameters)).replace("'", '"')
        for one in parameters:
            assert f"`{one.name}`" in body or one.name in ("src", "dst", "time")
    methods = {
        f"Scorer.{name}" for name in vars(Scorer) if name[0] != "_" and callable(getattr(Scorer, name))
    }
    assert methods <= {name for name, _, _ in sections}
    reading = page.partition("\n## Reading options")[2].partition("\n## ")[0]
    assert [field.name for field in fields(ReadOptions) if f"`{field.name}`" not in reading] == []


def test_the_index_that_is_worked_by_hand_is_the_real_one():
    rows = {}
    for line in text("docs/internals.md").partition("## Six edges")[2].splitlines():
        if line.startswith("| "):
            name, *cells = line.strip("| ").split(" | ")
            rows[name] = [int(cell) if cell.isdigit() else cell for cell in cells]
    ids = np.array(list("abcd"))
    ends = ids.searchsorted([rows["Source"], rows["Destination"]]).T
    index = Segment.build(Edges(ends, np.array(rows["Time"]), np.zeros((6, 0), np.float32)), len(ids))
    nodes, entries = unpack(index.by_node.keys)
    assert (ids[nodes].tolist(), entries.tolist()) == (rows["Node"], rows["Entry"])
    assert index.tallies[:, 1:].tolist() == [rows["Sent"], rows["Received"], rows["First contacts"]]
    groups, entries = unpack(index.by_pair.keys)
    pairs = [ids[src] + ids[dst] for src, dst in zip(*unpack(index.pairs[groups]), strict=True)]
    assert (pairs, entries.tolist()) == (rows["Pair"], rows["Source entry"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text(page)):
        headings = re.findall(r"(?m)^#+ (.*)", text(page.parent / file if file else page))
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
        ]
