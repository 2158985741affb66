import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from fastcross import CCA, LMMSE, estimate_moments
from tests.naive.separability import World


@pytest.mark.parametrize("bridge", [LMMSE(ridge=0), LMMSE(), CCA(2), LMMSE(pca=3)])
@pytest.mark.parametrize("widths", [(4, 5), (70, 80)])
def test_they_are_the_moments_of_the_rows(backend, bridge, widths):
    measured, y, reference = World(0, *widths, [0.5, 0.3, 0.2]).draw(60)
    found = estimate_moments(measured, y, reference=reference, bridge=bridge)
    estimates = clone(bridge).fit(measured, reference).predict(measured)
    for moments, rows in [
        (found.measured, measured),
        (found.reference, reference),
        (found.estimate, estimates),
        (found.error, estimates - reference),
    ]:
        for label in found.classes:
            assert_allclose(moments.means[label], rows[y == label].mean(axis=0), atol=1e-9)
            assert_allclose(moments.covariances[label], np.cov(rows[y == label].T), atol=1e-9)
        assert_allclose(moments.total().covariances[0], np.cov(rows.T), atol=1e-9)
    assert not hasattr(bridge, "ridge_")


def test_the_thesis_tables_for_two_equal_classes(rng):
    y = np.arange(80) % 2
    reference = rng.normal(size=(80, 2)) + y[:, None]
    measured = reference @ rng.normal(size=(2, 3)) + rng.normal(size=(80, 3))
    found = estimate_moments(measured, y, reference=reference, bridge=LMMSE(ridge=0))
    joint = np.cov(measured.T, reference.T)
    gain = np.linalg.solve(joint[:3, :3], joint[:3, 3:]).T
    half_x, half_y = (np.diff(m.means, axis=0)[0] / 2 for m in (found.reference, found.measured))
    assert_allclose(found.error.means, np.outer([1, -1], half_x - gain @ half_y))
    assert_allclose(found.estimate.total().covariances[0], gain @ joint[:3, 3:])
    assert_allclose(found.error.total().covariances[0], joint[3:, 3:] - gain @ joint[:3, 3:])


def test_a_frozen_bridge_is_kept():
    world = World(0, 3, 4, [0.5, 0.5])
    bridge, (measured, y, reference) = LMMSE().fit(*world.draw(30)[::2]), world.draw(40)
    found = estimate_moments(measured, y, reference=reference, bridge=FrozenEstimator(bridge))
    assert_allclose(found.estimate.means[1], bridge.predict(measured[y == 1]).mean(axis=0))
    assert repr(found) == "EstimateMoments(rows=40, classes=2, measured=4, reference=3)"


def test_bad_input():
    measured, y, reference = World(0, 3, 4, [0.5, 0.5]).draw(20)
    with pytest.raises(ValueError, match="same number of rows"):
        estimate_moments(measured, y, reference=reference[1:])
    with pytest.raises(ValueError, match="bridge must be"):
        estimate_moments(measured, y, reference=reference, bridge="cca")
    with pytest.raises(ValueError, match="would take"):
        estimate_moments(np.zeros((20, 10**6), np.uint8), y, reference=reference)
    reference[3, 2] = np.inf
    with pytest.raises(ValueError, match="reference contains infinity at row 3, column 2"):
        estimate_moments(measured, y, reference=reference)
