import re
import threading
from pathlib import Path

import pytest

from fastcross import backend_info, options
from fastcross.runtime import thresholds
from fastcross.runtime.threads import row_blocks, run_tasks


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


def test_every_crossover_has_a_job_that_derives_it():
    from benchmarks.thresholds import JOBS

    crossovers = Path(thresholds.__file__).read_text("utf8").partition("# Budgets")[0]
    assert re.findall(r"^(\w+) = ", crossovers, re.MULTILINE) == list(JOBS)
