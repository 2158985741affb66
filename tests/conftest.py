import os
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fastcross


def _using(name):
    with fastcross.options(backend=name):
        try:
            fastcross.backend_info()
        except ValueError as error:  # the processor lacks this instruction set
            pytest.skip(str(error))
        yield name


@pytest.fixture(params=["numba", "c"])
def backend(request):
    """Run a test on both backends."""
    yield from _using(request.param)


@pytest.fixture(params=["numba", "c-avx512", "c-avx2", "c-baseline"])
def every_kernel(request):
    """Run a test on Numba and on each C instruction set that the processor has."""
    yield from _using(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def dataset():
    """Load a data set by name from the folder in FASTCROSS_DATA."""

    def load(name):
        if not os.environ.get("FASTCROSS_DATA"):
            pytest.skip("FASTCROSS_DATA is not set")
        return dict(np.load(Path(os.environ["FASTCROSS_DATA"]) / f"{name}.npz"))

    return load


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The naive references use small matrices, on which BLAS threads only spin."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1, "blas"):
        yield
