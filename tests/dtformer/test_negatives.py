"""Hard negatives are weighed so that, on average, they stand for uniform ones."""

import numpy as np
import pytest

from dtformer.data.negatives import Negatives
from dtformer.data.preparing import prepare
from dtformer.settings import Settings
from dtformer.training import loop
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("step_partners", [0, 4])
def test_every_destination_weighs_the_same(log_file, undirected, step_partners):
    settings = Settings.of("default", {"history": "event", "step_partners": step_partners})
    data = prepare(read_log(log_file, ReadOptions(undirected=undirected)), settings)
    pool, draws = data.destinations(data.training), 200_000
    lists = Negatives(data, data.training, draws, hard=0.6).draw(np.array([2000]), np.random.default_rng(0))
    drawn, weights = lists.candidates[0, 1:], np.exp(-lists.log_boost[0, 1:])
    assert np.bincount(drawn)[pool].max() > 5 * draws / len(pool)
    np.testing.assert_allclose(np.bincount(drawn, weights)[pool], draws / len(pool), rtol=0.2)


@pytest.mark.parametrize(
    ("edges", "epoch"), [(5000, 5000), (50_000, 12_800), (200_000, 25_600), (5_000_000, 128_000)]
)
def test_an_epoch_grows_with_the_log(edges, epoch):
    positions = loop._epoch_positions(range(edges), Settings.of().training, np.random.default_rng(0))
    assert len(set(positions.tolist())) == epoch
