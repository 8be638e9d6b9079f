import numpy as np
import pandas as pd
import pytest
import torch

import dtformer
from dtformer.data.negatives import Negatives
from dtformer.data.preparing import prepare
from dtformer.network.eager import to_torch
from dtformer.settings import Settings
from dtformer.training import loop
from dtformer.training.checkpoints import Checkpoints
from dtformer.training.processes import Processes
from dtrt.history import Queries
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log
from tests.support import models

pytestmark = pytest.mark.usefixtures("no_graphs")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_seed_reproduces_the_run_and_leaves_the_callers_alone(log_file, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")

    def run(name, seed):
        options = models.QUICK | {"seed": seed, "dropout": 0.1, "device": device, "epoch_edges": 500}
        return dtformer.train(log_file, tmp_path / name, **options), models.timeless(tmp_path / name)

    state = torch.get_rng_state()
    first = run("first", 5)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1)
    assert run("again", 5) == first
    assert run("other", 6)[0] != first[0]


def test_early_stopping_keeps_the_best_weights(log_file, tmp_path, monkeypatch):
    settings = Settings.of("default", {"epochs": 9, "patience": 2, "epoch_edges": 64, "validation_edges": 10})
    margins, seen = iter([1, 3, 2, 2.5, 9]), []

    def scripted(network, features, lists):
        seen.append({name: weight.clone() for name, weight in network.state_dict().items()})
        margin = np.full(lists.candidates.shape, -next(margins), np.float32)
        margin[:, 0] *= -1
        return lists.log_boost + margin

    monkeypatch.setattr(loop, "candidate_logits", scripted)
    data, processes = prepare(read_log(log_file), settings), Processes(torch.device("cpu"))
    network, curve = loop.fit(
        data, settings, processes, Checkpoints(tmp_path, data, settings, processes, False, False), False
    )
    assert len(curve) == 4
    same = [
        all(torch.equal(state[name], weight) for name, weight in network.state_dict().items())
        for state in seen
    ]
    assert same == [False, True, False, False]


@pytest.mark.parametrize(
    ("times", "sizes"),
    [
        (range(100), (80, 10, 10)),
        ([0] + [1] * 82 + [2] * 5 + [3] * 12, (83, 5, 12)),
        ([0] * 5 + [1] + [2] * 94, (5, 1, 94)),
    ],
)
def test_the_split_is_by_time_and_never_parts_equal_times(times, sizes):
    log = read_log(
        pd.DataFrame({"src": 1, "dst": 2, "time": list(times)[::-1]}), ReadOptions(time_unit="steps")
    )
    data = prepare(log, Settings.of("default", {"history": "event"}))
    assert tuple(map(len, (data.training, data.validation, data.test))) == sizes


@pytest.mark.parametrize("reading", [{}, {"undirected": True}, {"bipartite": True}])
def test_the_boost_undoes_the_bias_of_hard_negatives(log_file, reading):
    data = prepare(read_log(log_file, ReadOptions(**reading)), Settings.of())
    pool = data.destinations(data.training)
    lists = Negatives(data, data.training, 100_000, hard=0.6).draw(
        np.array([0, 700, 2300]), np.random.default_rng(0)
    )
    for drawn, log_boost in zip(lists.candidates[:, 1:], lists.log_boost[:, 1:], strict=True):
        weighed = np.bincount(drawn, np.exp(-log_boost))[pool] * len(pool) / len(drawn)
        np.testing.assert_allclose(weighed, 1, atol=0.3)
    assert lists.log_boost[2].max() > 2
    if "bipartite" in reading:
        assert data.nodes.is_item()[lists.candidates].all()


def test_gru_training_takes_a_cheaper_route_to_the_same_gradient():
    settings = Settings.of("default", {"intersect": "gru"})
    features = models.builder([(row % 5, row % 7, row, 0) for row in range(60)], settings)
    network = models.random_network(settings, features).requires_grad_()
    inputs = to_torch(features.build(Queries(np.array([[0, 1], [2, 6], [0, 6]]), np.array([30, 60, 60]))))
    weight = network.front.intersect.gru.weight_hh_l0
    cheap, plain = (
        torch.autograd.grad(network.train(mode)(inputs)["logits"].sum(), weight)[0] for mode in (True, False)
    )
    assert plain.abs().max() > 1e-5
    torch.testing.assert_close(cheap, plain, atol=1e-7, rtol=1e-3)
