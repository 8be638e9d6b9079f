import numpy as np
import pytest

from dtformer.data import spectral
from dtrt.history import Edges, History


def history(ends):
    edges = Edges(ends, np.arange(len(ends)), np.zeros((len(ends), 0), np.float32))
    return History.build(edges, np.zeros((ends.max() + 2, 0), np.float32))


def two_markets():
    """Buyers 0-39 and items 40-79. Even buyers buy only even items, and odd ones odd."""
    buyer, item = np.random.default_rng(0).integers(40, size=(2, 2000))
    return np.stack([buyer, 40 + item - item % 2 + buyer % 2], axis=1)


def test_products_find_communities_across_the_two_sides():
    fitted = spectral.fit_vectors(history(two_markets()), width=4)
    vectors = fitted.table[-1, fitted.rows[-1]] / 127
    same = np.equal.outer(np.arange(40) % 2, np.arange(40) % 2)
    np.testing.assert_allclose(vectors[:40] @ vectors[:40].T, same, atol=0.2)
    np.testing.assert_allclose(vectors[:40] * fitted.signs[-1] @ vectors[40:80].T, same, atol=0.2)
    assert not vectors[80:].any()


def test_only_the_busiest_nodes_get_a_row(monkeypatch):
    monkeypatch.setattr(spectral, "_BUSIEST_NODES", 10)
    fitted = spectral.fit_vectors(history(np.r_[two_markets(), [[3, 44]] * 50]), width=4)
    assert fitted.table.shape == (21, 11, 4)
    assert np.count_nonzero(fitted.rows[-1]) == 10
    assert fitted.rows[-1, [3, 44]].all()


@pytest.mark.parametrize("ends", [[[0, 0]] * 3, [[0, 1]] * 3])
def test_tiny_graphs_fit(ends):
    fitted = spectral.fit_vectors(history(np.array(ends)), width=32)
    assert fitted.table.any() == (ends[0] == [0, 1])
