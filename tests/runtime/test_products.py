import numpy as np
import pytest
from scipy import sparse

import fastcross as fc
from fastcross.runtime.products import gram, product


def on_one_and_three_threads(call, *factors):
    with fc.options(threads=1):
        alone = call(*factors)
    with fc.options(threads=3):
        np.testing.assert_array_equal(call(*factors), alone)
    return alone


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("shape", [(1601, 101, 103), (101, 103, 1601), (51, 7001, 53), (3, 4, 5)])
def test_a_product_is_numpys_whichever_side_is_cut(rng, shape, orders):
    a = np.asarray(rng.standard_normal(shape[:2]), order=orders[0])
    b = np.asarray(rng.standard_normal(shape[1:]), order=orders[1])
    np.testing.assert_allclose(on_one_and_three_threads(product, a, b), a @ b, atol=1e-10)
    assert product(a.astype("f"), b.astype("f")).dtype == np.float32


def test_vectors_and_sparse_factors_multiply_as_they_do(rng):
    a = rng.standard_normal((4, 4))
    np.testing.assert_array_equal(product(a, a[0]), a @ a[0])
    np.testing.assert_allclose(product(sparse.csr_array(a), a), a @ a)


@pytest.mark.parametrize("shape", [(9001, 61), (301, 401), (3, 2)])
def test_a_gram_matrix_is_exactly_symmetric(rng, shape):
    rows = rng.standard_normal(shape)
    found = on_one_and_three_threads(gram, rows)
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_allclose(found, np.einsum("ni,nj->ij", rows, rows), atol=1e-9)
