import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm

from fastcross import Gaussian, bhattacharyya_terms, divergence, jensen_shannon
from fastcross.separation.divergences import MEASURES
from tests.naive import separability as naive

INTEGRALS = [
    *((name, None) for name in (
        "bhattacharyya", "bhattacharyya-coefficient", "hellinger", "jeffries-matusita", "chernoff",
        "kullback-leibler", "symmetric-kullback-leibler", "transformed-divergence",
    )),
    ("chernoff", 0.2), ("renyi", 0.7), ("renyi", 1), ("renyi", 1.2),
]  # fmt: skip
EVERY = [(name, 0.7 if name == "renyi" else None) for name in MEASURES]


def two(rng, width, spread=1.0):
    return naive.random_gaussian(rng, width, spread), naive.random_gaussian(rng, width, spread)


def between(a, b, measure="bhattacharyya", alpha=None):
    return divergence(Gaussian(*a), Gaussian(*b), measure, alpha=alpha)


def mapped(gaussian, matrix, shift=0.0):
    return matrix @ gaussian[0] + shift, matrix @ gaussian[1] @ matrix.T


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("measure", "alpha"), INTEGRALS)
def test_closed_forms_agree_with_numerical_integration(rng, width, measure, alpha):
    a, b = two(rng, width)
    assert_allclose(between(a, b, measure, alpha), naive.integrated(a, b, measure, alpha), 1e-7)


@pytest.mark.parametrize(("measure", "alpha"), EVERY[:-1])
def test_many_features_agree_with_the_textbook(rng, measure, alpha):
    a, b = two(rng, 60, 0.1)
    assert_allclose(between(a, b, measure, alpha), naive.closed_form(a, b, measure, alpha), 1e-9)


def test_terms(rng):
    a, b = two(rng, 5)
    terms = bhattacharyya_terms(Gaussian(*a), Gaussian(*b))
    assert_allclose(terms, naive.chernoff_terms(a, b, 0.5))
    assert_allclose([terms.distance, -np.log(terms.coefficient)], between(a, b))


def test_renyi_diverges_when_the_second_is_too_narrow():
    assert between((0, 4), (0, 1), "renyi", 2) == np.inf
    assert np.isfinite(between((0, 1), (0, 4), "renyi", 2))


@pytest.mark.parametrize(("measure", "alpha"), EVERY)
def test_a_gaussian_is_at_no_distance_from_itself(rng, measure, alpha):
    a = naive.random_gaussian(rng, 7)
    assert between(a, a, measure, alpha) == pytest.approx(MEASURES[measure].same, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_jensen_shannon_is_within_its_error_of_the_integral(seed):
    a, b = two(np.random.default_rng(seed), 1 + seed % 2)
    value, error = jensen_shannon(Gaussian(*a), Gaussian(*b), seed=seed)
    assert abs(value - naive.integrated(a, b, "jensen-shannon")) < 5 * error < 3e-3


def test_jensen_shannon_is_seeded_and_its_error_is_honest(rng):
    a, b = (Gaussian(*each) for each in two(rng, 20, 0.1))
    values, errors = np.array([jensen_shannon(a, b, samples=512, seed=s) for s in range(40)]).T
    assert 0.7 < values.std() / errors.mean() < 1.5
    assert divergence(a, b, "jensen-shannon", samples=512, seed=3) == values[3]
    assert_allclose(jensen_shannon(b, a, samples=512).value, values[0])


def test_thesis_section_3_5():
    coefficients = [
        between(*pair, "bhattacharyya-coefficient")
        for pair in [((4.51, 0.14), (6.65, 0.93)), ((5.95, 1.18), (7.47, 0.17))]
    ]
    assert np.round(coefficients, 2).tolist() == [0.28, 0.53]


@pytest.mark.parametrize(("measure", "alpha"), EVERY)
def test_an_invertible_linear_map_changes_nothing(rng, measure, alpha):
    for width in (1, 3, 8):
        a, b = two(rng, width, 0.3)
        matrix = 10.0 ** rng.integers(-9, 9, (width, 1)) * rng.normal(size=(width, width))
        moved = (mapped(each, matrix, matrix.sum(axis=1)) for each in (a, b))
        assert_allclose(between(*moved, measure, alpha), between(a, b, measure, alpha), 1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_invertible_map_changes_nothing(seed):
    a, b = two(np.random.default_rng(seed), 1)
    p, q = (norm(mean[0], np.sqrt(variance[0, 0])).pdf for mean, variance in (a, b))

    def overlap(z):  # of the densities of z = sinh(x)
        return np.sqrt(p(np.arcsinh(z)) * q(np.arcsinh(z))) / np.sqrt(1 + z * z)

    assert_allclose(-np.log(quad(overlap, -np.inf, np.inf)[0]), between(a, b), 1e-6)


def test_added_noise_never_raises_either_term(rng):
    for width in rng.integers(1, 8, 100):
        a, b = two(rng, width)
        root = rng.normal(size=(width, rng.integers(1, width + 1))) * 10 ** rng.uniform(-2, 2)
        noisy = (Gaussian(mean + 1, covariance + root @ root.T) for mean, covariance in (a, b))
        clean = bhattacharyya_terms(Gaussian(*a), Gaussian(*b))
        assert (np.array(bhattacharyya_terms(*noisy)) <= np.array(clean) + 1e-12).all()


@pytest.mark.parametrize("scale", [1e-3, 1e3, 1e-200, 1e200])
def test_tiny_and_huge_covariances(scale):
    a = Gaussian(np.zeros(200), scale * np.eye(200))
    b = Gaussian(np.full(200, np.sqrt(scale)), 3 * scale * np.eye(200))
    assert_allclose(bhattacharyya_terms(a, b), [200 / 16, 100 * np.log(2 / np.sqrt(3))])


def test_widths_far_apart_are_not_singular():
    a, b = Gaussian([0, 0], np.diag([1e-30, 1])), Gaussian([0, 0], np.diag([1, 1e-30]))
    assert_allclose([divergence(a, b), divergence(a, b, "chernoff")], np.log(0.5e15))
    assert_allclose(jensen_shannon(a, b).value, np.log(2))


@pytest.mark.parametrize(("measure", "alpha"), EVERY)
def test_singular_gaussians_are_compared_on_a_shared_support(rng, measure, alpha):
    a, b = two(rng, 3, 0.5)
    embed = rng.normal(size=(7, 3)) * [[1], [1e6], [0], [1], [1e-6], [1], [1]]
    wide = (mapped(each, embed, 0.1) for each in (a, b))
    assert_allclose(between(*wide, measure, alpha), between(a, b, measure, alpha), 1e-7)


def test_float32_and_constant_columns_keep_their_shared_support(rng):
    a, b = two(rng, 3)
    embed = rng.normal(size=(6, 3))
    narrow = ([part.astype(np.float32) for part in mapped(each, embed)] for each in (a, b))
    assert_allclose(between(*narrow), between(a, b), 1e-4)
    tables = [np.c_[rng.normal(size=(count, 2)), np.full(count, 0.1)] for count in (70, 300)]
    with_constant = ((rows.mean(axis=0), np.cov(rows.T)) for rows in tables)
    assert_allclose(between(*with_constant), divergence(*(Gaussian.of(t[:, :2]) for t in tables)))


@pytest.mark.parametrize(
    ("other", "terms"),
    [
        (([0, 1], [[1, 1], [1, 1]]), (np.inf, 0)),  # a parallel line
        (([0, 0], [[1, -1], [-1, 1]]), (0, np.inf)),  # a crossing line
        (([0, 0], 1e-30 * np.array([[1, -1], [-1, 1]])), (0, np.inf)),
        (([0, 0], np.eye(2)), (0, np.inf)),
        (([0, 0], np.zeros((2, 2))), (0, np.inf)),
    ],
)
def test_different_supports_are_infinitely_far_apart(other, terms):
    line, other = Gaussian([0, 0], [[1, 1], [1, 1]]), Gaussian(*other)
    for a, b in [(line, other), (other, line)]:
        assert_allclose(bhattacharyya_terms(a, b), terms, atol=1e-12)
        assert divergence(a, b) == divergence(a, b, "kullback-leibler") == np.inf
        assert (divergence(a, b, "hellinger"), divergence(a, b, "mahalanobis")) == (1, terms[0])
        assert jensen_shannon(a, b) == (np.log(2), 0)


def test_points():
    assert (between((1, 0), (1, 0)), between((1, 0), (2, 0))) == (0, np.inf)


def test_a_gaussian_copies_its_input_and_pickles(rng):
    mean, covariance = naive.random_gaussian(rng, 3)
    gaussian = Gaussian(mean, covariance)
    mean += 1
    assert divergence(gaussian, Gaussian(mean, covariance)) > 0
    assert divergence(gaussian, pickle.loads(pickle.dumps(gaussian))) < 1e-15
    assert repr(Gaussian(4.5, 2)) == "Gaussian(4.5, 2)"


def test_frames_are_checked_by_column_name(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), columns=["u", "v"])
    assert divergence(Gaussian(frame.mean(), frame.cov()), Gaussian.of(frame)) < 1e-14
    with pytest.raises(ValueError, match="another order"):
        divergence(Gaussian.of(frame), Gaussian.of(frame[["v", "u"]]))
    with pytest.raises(ValueError, match="another order"):
        Gaussian(frame.mean()[["v", "u"]], frame.cov())


UNIT = Gaussian(0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian([0, np.nan], np.eye(2)), "mean contains NaN"),
        (lambda: Gaussian(np.eye(2), np.eye(2)), "mean must be a number or a vector"),
        (lambda: Gaussian([0, 0], np.eye(3)), "covariance has shape"),
        (lambda: Gaussian([0, 0], [[1, 0], [0.5, 1]]), "not symmetric"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: Gaussian.of([[1, 2]]), "at least 2"),
        (lambda: divergence(UNIT, (0, 1)), "b must be a Gaussian"),
        (lambda: divergence(UNIT, Gaussian([0, 0], np.eye(2))), "a has 1 features"),
        (lambda: divergence(UNIT, UNIT, "kl"), "measure must be one of"),
        (lambda: divergence(UNIT, UNIT, "renyi"), "alpha must be its order"),
        (lambda: divergence(UNIT, UNIT, "chernoff", alpha=1), "alpha must be in"),
        (lambda: divergence(UNIT, UNIT, alpha=0.5), "alpha belongs to"),
        (lambda: jensen_shannon(UNIT, UNIT, samples=0), "samples must be"),
        (lambda: jensen_shannon(UNIT, UNIT, seed=None), "seed must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
