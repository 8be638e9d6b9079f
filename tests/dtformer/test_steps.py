"""The quicker routes that training takes lead where the plain ones do."""

import numpy as np
import pytest
import torch

from dtformer.data.preparing import prepare
from dtformer.network.ops import Dropout, Linear
from dtformer.settings import Settings
from dtformer.training import step
from dtformer.training.processes import Processes
from dtrt.tables.readers.log import read_log


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    torch.manual_seed(0)
    layer, ones = Dropout(0.1), torch.ones(100_001, 4)
    dropped = layer(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert dropped.mean(dim=0).tolist() == pytest.approx([1] * 4, abs=0.005)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4), atol=0.015, rtol=0)
    assert layer.eval()(ones).equal(ones)


def test_a_wide_layer_has_the_values_and_gradients_of_a_plain_one():
    layer, rows = Linear(130, 7), torch.randn(3, 5, 130, requires_grad=True)
    results = [layer.train(mode)(rows) for mode in (True, False)]
    assert "Addmm" not in str(results[0].grad_fn.next_functions)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(one.square().sum(), [rows, *layer.parameters()]) for one in results)
    )


def test_a_batch_in_parts_has_the_gradient_of_the_whole(log_file, monkeypatch):
    settings, results = Settings.of(), []
    data = prepare(read_log(log_file), settings)
    for budget in (2**30, 2**18):
        monkeypatch.setattr(step, "_CPU_PART_BYTES", budget)
        torch.manual_seed(0)
        one, calls = step.Trainer(data, settings, Processes(torch.device("cpu"))), []
        one._network.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        loss = one.step(0, np.arange(0, 2400, 38))
        results.append((len(calls), loss, [weight.grad for weight in one._weights]))
    (whole, *expected), (parts, *found) = results
    assert (whole, parts > 5) == (1, True)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
