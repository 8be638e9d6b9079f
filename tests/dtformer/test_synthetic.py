import numpy as np

from dtformer.data.synthetic import generate_log


def test_it_is_seeded():
    np.testing.assert_equal(generate_log(500, 50, seed=3), generate_log(500, 50, seed=3))
    assert not np.array_equal(generate_log(500, 50, seed=3)[0], generate_log(500, 50, seed=4)[0])


def test_it_has_repeats_communities_hubs_and_new_nodes():
    ends, times = generate_log(20_000, 1000)
    degrees = np.bincount(ends.ravel())
    assert (np.diff(times) >= 0).all()
    assert len(np.unique(ends, axis=0)) < 0.6 * len(ends)
    assert (ends[:, 0] // 40 == ends[:, 1] // 40).mean() > 0.6
    assert degrees.max() > 20 * np.median(degrees)
    assert len(np.setdiff1d(ends[-2000:], ends[:-2000])) > 10
