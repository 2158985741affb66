"""Time every job on every backend, beside its peer. Each side's best time counts."""

import time
from functools import lru_cache
from timeit import timeit

import pytest

import fastcross
from benchmarks.job import all_jobs
from benchmarks.ratios import Row

BUDGET = 0.25  # seconds of repeats for each side
SETTLE = 0.12  # idle BLAS and OpenMP threads spin for a while; let them stop before the other side


def rounds_for(seconds):
    return 1 if seconds > 3 else int(min(max(BUDGET / seconds, 3), 2000))


@lru_cache(maxsize=1)
def prepared(job):
    contest = job.setup()
    if not callable(contest.peer):
        return contest, contest.peer
    first = timeit(contest.peer, number=1)
    second = first if first > 3 else timeit(contest.peer, number=1)
    repeats = [timeit(contest.peer, number=1) for _ in range(rounds_for(second) - 1)]
    time.sleep(SETTLE)
    return contest, min(first, second, *repeats) * contest.peer_scale


def cases():
    for job in all_jobs():
        for backend in ["numba", "c"] + ["c-avx2", "c-baseline"] * job.every_instruction_set:
            yield pytest.param(job, backend, id=f"jobs.{job.topic}|{job.call}|{job.case}|{backend}")


@pytest.mark.parametrize(("job", "backend"), list(cases()))
def test_speed(benchmark, record, job, backend):
    contest, peer_seconds = prepared(job)
    with fastcross.options(backend=backend):
        try:
            fastcross.backend_info()
        except ValueError as error:
            pytest.skip(str(error))
        first = timeit(contest.ours, number=1)  # compiles
        second = first if first > 2 else timeit(contest.ours, number=1)
        benchmark.pedantic(contest.ours, rounds=rounds_for(second))
    seconds = benchmark.stats.stats.min
    row = Row(
        job.call,
        job.case,
        backend,
        job.peer,
        job.target,
        job.in_mean,
        seconds,
        peer_seconds / seconds,
    )
    benchmark.extra_info.update(row._asdict())
    record(row)
