"""Two worker processes on loopback, one of which may die."""

import os
import signal
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import fastcross as fc
from benchmarks.cluster import two_local_workers
from fastcross.data.sources import source_of


@pytest.fixture(scope="module")
def client():
    with (
        patch.dict(os.environ),  # Dask sets it again as it restarts a worker
        two_local_workers() as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def data(rng):
    y = rng.integers(3, size=2400)
    reference = rng.normal(size=(2400, 4)) + y[:, None]
    return reference @ rng.normal(size=(4, 6)) + rng.normal(size=(2400, 6)), y, reference


def held_out(measured, y, reference):
    return fc.leave_one_out(fc.CrossClassifier(), measured, y, reference=reference)


def test_workers_give_the_local_results(client, data, backend):
    measured, y, reference = (
        da.from_array(a, size) for a, size in zip(data, (500, 700, 900), strict=True)
    )
    result, expected = held_out(measured, y, reference), held_out(*data)
    assert_array_equal(result.predictions, expected.predictions)
    assert_allclose(result.probabilities, expected.probabilities, atol=1e-9)
    assert_array_equal(result.confusion, expected.confusion)
    bridge = fc.LMMSE().fit(measured, reference)
    assert_array_equal(bridge.predict(measured), bridge.predict(data[0]))
    assert_array_equal(fc.nearest(data[0][:50], measured, 5), fc.nearest(data[0][:50], data[0], 5))
    assert_allclose(
        fc.EntropySelector(2).fit(measured).scores_, fc.EntropySelector(2).fit(data[0]).scores_
    )


def test_tasks_take_the_callers_backend_and_one_thread(client, backend):
    seen = source_of(da.zeros((4, 1), chunks=1)).summed(lambda _: [fc.backend_info()])
    assert [(info.backend, info.threads) for info in seen] == [(fc.backend_info().backend, 1)] * 4


def test_a_workers_error_names_the_row(client, data):
    data[0][1234, 5] = np.inf
    with pytest.raises(ValueError, match="X contains infinity at row 1234, column 5"):
        fc.LinearClassifier().fit(da.from_array(data[0], 500), data[1])


def test_a_worker_killed_in_mid_run_changes_no_bit(client, data, tmp_path):
    def read(block, log, fatal, block_id=None):
        """The ``fatal`` reading of a late block kills its worker."""
        if block_id[0] == 9:
            with open(log, "a") as readers:
                print(os.getpid(), file=readers)
            if len(log.read_text().split()) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    def run(log, fatal):
        measured, y, reference = (da.from_array(array, 200) for array in data)
        result = held_out(measured.map_blocks(read, log, fatal, meta=data[0][:0]), y, reference)
        return result, log.read_text().split()

    with fc.options(backend="c"):  # the new worker then has nothing to compile
        calm, passes = run(tmp_path / "calm", 0)
        expected = calm.predictions.compute(), calm.probabilities.compute()
        result, readers = run(tmp_path / "readers", len(passes))  # by when the fit has ended
    victim, heir = readers[len(passes) - 1 :]
    assert victim != heir
    assert_array_equal(result.predictions, expected[0])
    assert_array_equal(result.probabilities, expected[1])
