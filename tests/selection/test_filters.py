import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from fastcross import EntropySelector, FisherSelector, Moments, options
from fastcross.linalg.extent import Extent
from fastcross.selection.feature_scores import class_moments, entropy_deficits
from tests.naive import selection as naive


class Chunked:
    """Slices like an HDF5 data set, and remembers the most that was read at once."""

    def __init__(self, array, chunks):
        self.array, self.chunks, self.largest = array, chunks, 0
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key):
        block = self.array[key].copy()
        self.largest = max(self.largest, block.size)
        return block


@pytest.mark.parametrize("shape", [(7, 1), (33, 5), (16, 16), (101, 39), (9001, 70), (12, 9000)])
def test_scores_equal_the_formulas(every_kernel, rng, shape):
    X = rng.normal(rng.normal(0, 3, shape[1]), size=shape)
    y = rng.permutation(np.arange(len(X)) % 3)
    for dtype in np.float64, np.float32:
        rows = X.astype(dtype)
        ratios, entropies = (
            naive.fisher(rows, y),
            {s: naive.entropy(rows, s) for s in ("absolute", "minimum")},
        )
        for held in rows, np.asfortranarray(rows):
            assert_allclose(FisherSelector(1).fit(held, y).scores_, ratios, 1e-9, 1e-14)
            for shift, expected in entropies.items():
                assert_allclose(EntropySelector(1, shift=shift).fit(held).scores_, expected, 1e-12)


def test_entropy_of_values_over_many_magnitudes(every_kernel, rng):
    X = 10.0 ** rng.uniform(-30, 3, (50, 20)) * 10.0 ** np.linspace(-200, 200, 20)
    assert_allclose(EntropySelector(1).fit(X).scores_, naive.entropy(X), atol=1e-13)


def test_iris_as_in_the_paper(backend):
    X, y = load_iris(return_X_y=True)
    assert_array_equal(EntropySelector(2).fit(X).get_support(indices=True), [0, 1])
    assert_array_equal(FisherSelector(2).fit(X, y).ranking_, [3, 4, 1, 2])


def test_origin_and_units(backend, rng):
    y = np.arange(300) % 2
    X = (rng.gamma(rng.uniform(1, 5, 9), size=(300, 9)) + y[:, None] + 1e9) - 1e9
    for selector in FisherSelector(3), EntropySelector(3, shift="minimum"):
        expected = selector.fit(X, y).scores_
        assert_allclose(selector.fit(X + 1e9, y).scores_, expected, 1e-5)
        assert_allclose(
            selector.fit(X * 10.0 ** np.arange(-40, 50, 10), y).scores_, expected, 1e-10
        )


def test_entropies_that_round_alike_are_still_ranked(backend, rng):
    spreads = rng.permutation(2.0 ** np.arange(8))
    selector = EntropySelector(1).fit(1e12 + spreads * rng.normal(size=(500, 8)))
    assert_array_equal(selector.ranking_.argsort(), spreads.argsort())


def test_equal_scores_go_to_the_lower_column(backend, rng):
    column = rng.random(500)
    X = np.column_stack([rng.permutation(column) for _ in range(30)])
    for held in X, np.asfortranarray(X):
        assert_array_equal(EntropySelector(1).fit(held).ranking_, np.arange(1, 31))


def test_a_feature_that_is_the_label_scores_infinity(backend, rng):
    y = np.arange(40) % 3
    selector = FisherSelector(1).fit(np.column_stack([rng.random(40), 0.1 * y]), y)
    assert selector.scores_[1] == np.inf
    assert_array_equal(selector.support_, [False, True])


@pytest.mark.parametrize(("y", "cause"), [([0] * 4, "one class"), (range(4), "of its own")])
def test_labels_without_scatter_are_refused(rng, y, cause):
    with pytest.raises(ValueError, match=cause):
        FisherSelector(1).fit(rng.random((4, 2)), list(y))


@pytest.mark.parametrize(("scale", "word"), [(1e200, "large"), (1e-200, "small")])
def test_values_that_cannot_be_squared_are_refused(backend, rng, scale, word):
    with pytest.raises(ValueError, match=f"too {word} to square"):
        FisherSelector(1).fit(scale * rng.random((20, 3)), np.arange(20) % 2)


def test_statistics_of_blocks_add(backend, rng):
    X, y = rng.normal(size=(200, 11)), np.sort(np.arange(200) % 4)
    blocks = slice(1), slice(1, 70), slice(70, None)
    extent = Extent.of(X[blocks[0]]) + Extent.of(X[blocks[1]]) + Extent.of(X[blocks[2]])
    deficits = sum(entropy_deficits(X[block], extent, "absolute") for block in blocks)
    assert_allclose(np.log(200) - deficits, naive.entropy(X))
    a, b, c = (class_moments(X[block], y[block]) for block in blocks)
    assert_allclose((a + b + c).scatter, Moments.of(X, y, form="diagonal").scatter)


@pytest.mark.parametrize("selector", [EntropySelector(3), FisherSelector(3)], ids=repr)
def test_large_input_is_streamed(backend, rng, tmp_path, selector):
    X = rng.integers(0, 200, (12_000, 500), np.uint8)
    y = np.sort(np.arange(len(X)) % 7)  # so that parts lack classes
    with options(threads=1):
        expected = selector.fit(X, y).scores_
    with options(threads=3):
        assert_array_equal(selector.fit(X, y).scores_, expected)
    np.save(tmp_path / "X.npy", np.asfortranarray(X, np.float32))
    chunked = Chunked(X, (700, 64))
    for held in X, X.astype(np.float64), np.load(tmp_path / "X.npy", mmap_mode="r"), chunked:
        tracemalloc.start()
        with options(threads=1):
            scores = selector.fit(held, y).scores_
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 2
        assert_allclose(scores, expected, 1e-9)
    assert chunked.largest < X.size / 10
    assert_array_equal(selector.transform(chunked), X[:, selector.support_])
