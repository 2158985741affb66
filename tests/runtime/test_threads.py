import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastcross import backend_info, options
from fastcross.runtime.threads import row_blocks, run_tasks, serial_blas


def test_tasks_run_together_in_the_callers_backend_and_do_not_nest():
    together = threading.Barrier(3, timeout=30)

    def task(item):
        together.wait()
        return item, backend_info().backend, backend_info().threads

    with options(backend="c", threads=3):
        assert run_tasks(task, range(6)) == [(item, "c", 1) for item in range(6)]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_earliest_error_is_raised(threads):
    with options(threads=threads), pytest.raises(KeyError, match="4"):
        run_tasks(lambda item: [0, 1, 2, 3][item] if item < 4 else {}[item], range(50))


def test_blocks_cover_the_rows_once(rng):
    for _ in range(200):
        count, unit, most, ample, threads = (int(rng.integers(1, n)) for n in (999, 9, 99, 99, 9))
        with options(threads=threads):
            blocks = row_blocks(count, 10 ** rng.uniform(0, 10), unit=unit, most=most, ample=ample)
        assert [row for block in blocks for row in range(count)[block]] == list(range(count))
        assert all(b.start % unit == 0 and b.stop - b.start < most + unit for b in blocks)


def test_the_last_holder_to_leave_gives_blas_its_threads_back():
    def counts():
        """Of the libraries that fastcross calls; a peer may have loaded a BLAS of its own."""
        pools = (pool for pool in threadpool_info() if "faiss" not in pool["filepath"])
        return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), serial_blas(), serial_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before
