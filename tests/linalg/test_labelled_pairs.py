import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcross.linalg.labelled_pairs import LabelledPairs


@pytest.mark.parametrize("form", ["full", "pooled", "diagonal"])
@pytest.mark.parametrize(("count", "classes"), [(40, 3), (900, 3), (900, 60)])
def test_one_pass_gives_the_pairs_and_the_classes(backend, rng, form, count, classes):
    labels = rng.permutation(count) % classes
    views = [rng.normal(size=(count, width)) + labels[:, None] + 1e6 for width in (4, 3)]
    paired, both = LabelledPairs.of(*views, labels, form), np.hstack(views)
    assert_allclose(paired.pairs().moments.covariances[0], np.cov(both.T), atol=1e-7)
    assert_allclose(paired.means().means, [both[labels == c].mean(axis=0) for c in range(classes)])
    for place, view in enumerate(views):
        own = np.array([np.cov(view[labels == c].T) for c in range(classes)])
        weights = np.bincount(labels) - 1
        expected = {
            "full": own,
            "pooled": np.average(own, 0, weights)[None],
            "diagonal": own.diagonal(0, 1, 2),
        }
        assert_allclose(
            paired.classes(place, form, 0).moments.covariances, expected[form], atol=1e-7
        )
