"""What each of the less obvious training settings does."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import dtformer
from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtformer.training import loop
from dtformer.training.processes import Processes
from dtformer.training.step import Trainer
from dtrt.tables.readers.log import read_log
from tests.support.models import QUICK

pytestmark = pytest.mark.usefixtures("no_graphs")


@pytest.fixture(scope="module")
def data(log_file):
    return prepare(read_log(log_file), Settings.of(), snapshots=10)


def trainer(data, **changes):
    torch.manual_seed(0)
    return Trainer(data, Settings.of("default", changes), Processes(torch.device("cpu")))


def flat(weights):
    return torch.cat([weight.detach().flatten() for weight in weights])


@pytest.mark.parametrize("shift_grid", [False, True])
def test_shift_grid_spreads_cutoffs_over_the_snapshot_width_before_each_edge(data, monkeypatch, shift_grid):
    built, build = [], data.features.build
    one, positions = trainer(data, shift_grid=shift_grid, negatives=1), np.arange(1000, 1200)
    monkeypatch.setattr(
        data.features, "build", lambda queries, **more: built.append(queries) or build(queries, **more)
    )
    one.step(0, positions)
    cutoffs, times, grid = built[0].cutoffs[::2], data.index.times[positions], data.features.grid
    assert ((times - grid.width < cutoffs) & (cutoffs <= times)).all()
    assert (cutoffs == grid.start(times)).mean() == (0 if shift_grid else 1)


@pytest.mark.parametrize(("head_steps", "expected"), [(0, "EEEEEE"), (2, "E--E--")])
def test_head_steps_train_the_head_and_leave_the_encoders_alone(data, head_steps, expected):
    one, steps = trainer(data, head_steps=head_steps), ""
    parts = one._network.encoders, one._network.head
    for number in range(6):
        encoders, head = (flat(part.parameters()) for part in parts)
        one.step(number, np.arange(1000, 1020))
        assert not head.equal(flat(parts[1].parameters()))
        steps += "-" if encoders.equal(flat(parts[0].parameters())) else "E"
    assert steps == expected


@pytest.mark.parametrize(("recent_bias", "share"), [(0, 1 / 2), (1, 3 / 4), (2, 7 / 8)])
def test_recent_bias_is_the_power_by_which_later_edges_are_likelier(recent_bias, share):
    settings = Settings.of("default", {"recent_bias": recent_bias, "epoch_edges": 5000}).training
    drawn = loop._epoch_positions(range(10**6), settings, np.random.default_rng(0))
    assert len(set(drawn)) == 5000
    assert (drawn >= 10**6 / 2).mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("growing_pool", [False, True])
def test_growing_pool_keeps_destinations_from_long_after_an_edge_out_of_its_negatives(data, growing_pool):
    negatives = trainer(data, growing_pool=growing_pool, hard_negatives=0, negatives=5000)._negatives
    drawn = negatives.draw(np.array([160]), np.random.default_rng(0)).candidates[0, 1:]
    soon, ever = set(data.index.ends[:181, 1]), set(data.destinations(data.training))
    assert soon < ever
    assert set(drawn) == (soon if growing_pool else ever)


@pytest.mark.parametrize(("averaging", "number", "kept"), [(0, 1000, 0), (0.9, 1000, 0.9), (0.9, 0, 0.1)])
def test_averaging_keeps_that_share_of_the_old_average_but_less_at_first(data, averaging, number, kept):
    one = trainer(data, averaging=averaging)
    before = flat(one.averaged.parameters())
    one.step(number, np.arange(1000, 1020))
    after = flat(one._network.parameters())
    assert (after - before).abs().max() > 1e-3
    torch.testing.assert_close(flat(one.averaged.parameters()), kept * before + (1 - kept) * after)


@pytest.mark.parametrize(("minutes", "epochs"), [(0, 5), (3.5, 3), (0.1, 1)])
def test_minutes_starts_no_epoch_that_would_end_too_late(log_file, tmp_path, monkeypatch, minutes, epochs):
    clock, step = SimpleNamespace(seconds=0), Trainer.step

    def a_minute_long(*arguments):
        clock.seconds += 60
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", a_minute_long)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    one_step_each = QUICK | {"epochs": 5, "patience": 5, "epoch_edges": 64, "test_edges": 0}
    assert len(dtformer.train(log_file, tmp_path, minutes=minutes, **one_step_each).epochs) == epochs
