"""Memory maps and chunked arrays are never copied or converted whole."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcross as fc
from tests.holders import Chunked

N, WIDTH = 300_000, 64
ALLOWED = 0.8 * N * WIDTH * 4  # bytes: less than one view in float32


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=N, dtype=np.int8)
    reference = rng.integers(100, size=(N, WIDTH), dtype=np.uint8) + 9 * y.view(np.uint8)[:, None]
    return reference + rng.integers(100, size=(N, WIDTH), dtype=np.uint8), y, reference


def mapped(rows, path):
    np.save(path, rows)
    return np.load(path, mmap_mode="r")


HOLDERS = {
    "float32 map": lambda rows, path: mapped(rows.astype(np.float32), path),
    "Fortran map of bytes": lambda rows, path: mapped(np.asfortranarray(rows), path),
    "chunked images": lambda rows, _: Chunked(rows.astype(np.float32).reshape(N, 8, -1)),
}


@pytest.fixture(scope="module", params=HOLDERS)
def held(request, data, tmp_path_factory):
    folder, hold = tmp_path_factory.mktemp("views"), HOLDERS[request.param]
    yield hold(data[0], folder / "measured.npy"), data[1], hold(data[2], folder / "reference.npy")
    for path in folder.iterdir():
        path.unlink()


def search(measured, y, reference):
    matcher = fc.CrossMatcher(fc.CCA(2, ridge=1.0), "likelihood").fit(measured, reference)
    return matcher.enroll(reference[:20]).search(measured)[0]


CALLS = {
    "fit and predict": lambda m, y, r: (
        fc.CrossClassifier(rule="channel").fit(m, y, reference=r).predict(m)
    ),
    "one view": lambda m, y, r: fc.LinearClassifier().fit(m, y).predict_proba(m),
    "transform": lambda m, y, r: fc.CCA(2).fit(m, r).transform(m),
    "leave_one_out": lambda m, y, r: (
        fc.leave_one_out(
            fc.CrossClassifier(classifier=fc.NearestMeanClassifier()), m, y, reference=r
        ).probabilities
    ),
    "nearest, long gallery": lambda m, y, r: fc.nearest(m[:5], r, 3)[0],
    "nearest, many queries": lambda m, y, r: fc.nearest(m, r[:20], covariance=np.eye(WIDTH))[0],
    "search": search,
    "entropy": lambda m, y, r: fc.EntropySelector(2).fit(m).transform(m),
    "Fisher": lambda m, y, r: fc.FisherSelector(2).fit(m, y).scores_,
}


@pytest.fixture(scope="module")
def expected(data):
    return {name: call(*data) for name, call in CALLS.items()}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_allocates_less_than_its_input(held, expected, name):
    tracemalloc.start()
    try:
        with fc.options(threads=2):
            result = CALLS[name](*held)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ALLOWED
    assert_allclose(result, expected[name], rtol=1e-7, atol=1e-9)
