"""Whatever is observed, forgotten, retrained and rolled back, in any order, the folder holds a plain list's edges."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)

import dtformer
from dtformer.network.loading import eager_scorer
from dtrt import FolderError
from dtrt.storage.backup import back_up
from dtrt.storage.folder import Folder
from tests.support.live import assert_same_scores, from_scratch, stored_edges
from tests.support.models import BRIEF, NARROW

NAMES = [f"<{letter}>" for letter in "abcdefghijkl"]
# A forget never reaches these, so there is always enough left to train on.
LASTING = [("<x>", "<y>", time) for time in range(20, 41)]
RNG = np.random.default_rng(0)
LOG = LASTING + [(*map(str, RNG.choice(NAMES[:8], 2)), int(time)) for time in RNG.integers(60, size=60)]
TINY = (
    BRIEF
    | NARROW
    | {"history": "event", "affinity_width": 2, "validation_edges": 5, "test_edges": 0, "negatives": 2}
)

names = st.sampled_from(NAMES)
batches = st.lists(st.tuples(names, names, st.integers(0, 80)), min_size=1, max_size=6)
either = st.integers(0, 1)


def table(edges):
    return pd.DataFrame(edges, columns=["src", "dst", "time"])


def columns(edges):
    return map(list, zip(*edges, strict=True))


class Life(RuleBasedStateMachine):
    """Two processes share a folder. The plain side is a list of edges, a set of those gone for good, and two names."""

    def __init__(self, trained, scratch):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=scratch))
        self.path = shutil.copytree(trained, self.root / "model")
        self.scorers = [self.load(), self.load()]
        self.edges, self.gone = list(LOG), set()
        self.named = {}
        self.live, self.previous = Folder.open(self.path).name, None
        self.seed = 0

    def load(self):
        return eager_scorer(self.path, "cpu", 1)

    def remove(self, is_gone, for_good=True):
        removed = [edge for edge in self.edges if is_gone(edge)]
        self.edges = [edge for edge in self.edges if not is_gone(edge)]
        if for_good:
            self.gone |= set(removed)
        return len(removed)

    def remove_node(self, name):
        self.named |= {edge: name for edge in self.edges if name in edge}
        return self.remove(lambda edge: name in edge)

    def surviving(self, batch):
        """Not a forgotten edge, nor one of a forgotten node that is no later than its forgotten edges here."""
        shown = [(self.named[edge], edge[2]) for edge in batch if edge in self.named]
        return [
            edge
            for edge in batch
            if edge in self.edges
            or not (edge in self.gone or any(name in edge and edge[2] <= time for name, time in shown))
        ]

    def trained(self):
        self.live, self.previous = Folder.open(self.path).name, self.live
        assert self.live != self.previous

    @rule(who=either, batch=batches)
    def observe(self, who, batch):
        new = self.surviving(batch)
        assert self.scorers[who].observe(*columns(batch), again=True, allow_gap=True, save=True).added == len(
            new
        )
        self.edges += new

    @rule(who=either, batch=batches, since=st.integers(0, 25))
    def observe_an_export_that_overlaps(self, who, batch, since):
        held = Counter(self.edges)
        fresh = [edge for edge in batch if edge not in held]
        export = [edge for edge in [*self.edges, *sorted(self.gone)] if edge[2] >= since] + fresh
        self.scorers[who].observe(*columns(export), allow_gap=True, save=True)
        self.edges += [edge for edge in self.surviving(export) if edge not in held]

    @rule(who=either, name=names)
    def forget_a_node(self, who, name):
        assert self.scorers[who].forget(name) == self.remove_node(name)

    @rule(who=either, time=st.integers(0, 20))
    def forget_before(self, who, time):
        assert self.scorers[who].forget(before=time) == self.remove(lambda edge: edge[2] < time)

    @rule(who=either, time=st.integers(40, 80))
    def forget_after(self, who, time):
        assert self.scorers[who].forget(after=time) == self.remove(
            lambda edge: edge[2] > time, for_good=False
        )

    @rule(who=either, name=names, batch=batches)
    def forget_while_the_other_has_unsaved_edges(self, who, name, batch):
        was_known = any(name in edge for edge in self.edges)
        self.scorers[who].observe(*columns(batch), again=True, allow_gap=True)
        self.scorers[1 - who].forget(name)
        new = self.surviving(batch)
        self.remove_node(name)
        self.scorers[who].save()
        self.edges += [edge for edge in new if not (was_known and name in edge)]

    @rule()
    def retrain(self):
        self.seed += 1
        dtformer.retrain(self.path, seed=self.seed, device="cpu")
        self.trained()

    @rule()
    def train_on_an_export_with_all_that_was_forgotten(self):
        self.seed += 1
        export = table([*self.edges, *sorted(self.gone)])
        dtformer.train(export, self.path, seed=self.seed, **TINY)
        self.trained()

    @rule(who=either)
    def rollback(self, who):
        if self.previous is None:
            with pytest.raises(FolderError, match="no previous model"):
                self.scorers[who].rollback()
        else:
            self.scorers[who].rollback()
            self.live, self.previous = self.previous, self.live

    @rule(who=either)
    def reload(self, who):
        self.scorers[who] = self.load()

    @rule()
    def restore_from_a_backup(self):
        self.path = back_up(self.path, Path(tempfile.mkdtemp(dir=self.root))).path
        self.scorers = [self.load(), self.load()]

    @invariant()
    def both_hold_the_list_and_score_as_a_history_built_at_once(self):
        for scorer in self.scorers:
            scorer.refresh()
            assert (stored_edges(scorer.state), scorer.model) == (Counter(self.edges), self.live)
        plain = from_scratch(self.scorers[0], *columns(self.edges))
        assert_same_scores(self.scorers[1], plain, NAMES, NAMES[::-1], np.arange(12) * 7)

    @invariant()
    def no_file_has_an_id_without_edges(self):
        content = b"".join(file.read_bytes() for file in self.path.iterdir())
        linked = {name for edge in self.edges for name in edge[:2]}
        assert {name for name in NAMES if f'"{name}"'.encode() in content} == linked & set(NAMES)


def test_any_steps_in_any_order(tmp_path, no_graphs):
    dtformer.train(table(LOG), tmp_path / "trained", **TINY)
    run_state_machine_as_test(
        lambda: Life(tmp_path / "trained", tmp_path),
        settings=settings(max_examples=25, stateful_step_count=20, phases=[Phase.generate]),
    )
