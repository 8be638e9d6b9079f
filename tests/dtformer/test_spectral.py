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


def test_every_linked_node_gets_a_vector_and_a_graph_of_many_has_fewer_stages(monkeypatch):
    ends = np.arange(80_000).reshape(-1, 2)
    monkeypatch.setattr(spectral, "_BYTES_ANYWAY", 6 * 80_001 * 8)
    fitted = spectral.fit_vectors(history(ends), width=4)
    assert fitted.table.shape == (7, 80_001, 4)
    assert len(set(fitted.rows[-1, :80_000].tolist()) - {0}) == 80_000


def test_items_that_are_met_in_a_row_are_alike():
    """Every buyer buys every item, so only the order tells items 40-59 from items 60-79."""
    rng = np.random.default_rng(0)
    orders = [np.r_[40 + rng.permutation(20), 60 + rng.permutation(20)] for _ in range(40)]
    ends = np.stack([np.arange(40).repeat(40), np.concatenate(orders)], axis=1)

    def contrast(two_sided):
        fitted = spectral.fit_vectors(history(ends), width=4, two_sided=two_sided)
        items = fitted.table[-1, fitted.rows[-1, 40:80]] / 127
        return (items[:20] @ items[:20].T).mean() - (items[:20] @ items[20:].T).mean()

    assert contrast(two_sided=True) > 0.3 > 0.1 > contrast(two_sided=False)


@pytest.mark.parametrize("ends", [[[0, 0]] * 3, [[0, 1]] * 3])
def test_tiny_graphs_fit(ends):
    fitted = spectral.fit_vectors(history(np.array(ends)), width=32)
    assert fitted.table.any() == (ends[0] == [0, 1])
