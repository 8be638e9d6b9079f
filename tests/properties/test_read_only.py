"""3. Scoring never changes history."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dtrt import Scorer
from tests.support import models


@given(models.logs, models.any_settings(), st.lists(models.queries, min_size=1, max_size=30))
def test_scoring_leaves_the_index_as_it_was(log, chosen, pairs):
    features = models.builder(log, chosen)
    models.logits(models.random_network(chosen, features), features, pairs)
    np.testing.assert_equal(
        features.history.segments[0].arrays(), models.builder(log, chosen).history.segments[0].arrays()
    )


def test_scoring_leaves_the_scorer_and_its_folder_as_they_were(own_model, log):
    before, scorer = models.fingerprint(own_model), Scorer.load(own_model, "cpu")
    pairs = ["1", "stranger"], ["2", "1"]
    first, nodes = scorer.score(*pairs), len(scorer.state.nodes)
    scorer.score(*log[0].T, log[1] + 10**6)
    scorer.embed(["stranger"] * 50, np.arange(50))
    assert scorer.score(*pairs).tolist() == first.tolist()
    assert scorer.cold(*pairs).tolist() == [[False, False], [True, False]]
    assert len(scorer.state.nodes) == nodes
    assert models.fingerprint(own_model) == before
