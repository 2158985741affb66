"""Serial tasks on one pool of Python threads, and BLAS kept out of their way."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from fastcross.runtime.settings import serial_context, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in multiply-adds. Less than this is done sooner than threads can share it.
SMALL_JOB = 16_000_000
HEAD_START = 4_500_000  # what the caller does while the other threads wake and report back
LONGEST_TASK = 10_000_000_000  # about a tenth of a second, so that Ctrl-C is prompt


class _Process:
    """State that a forked child must not inherit."""

    def __init__(self) -> None:
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit: Any = None


_process = _Process()


def _reset_in_child() -> None:
    global _process
    inherited, _process = _process, _Process()
    if inherited.blas_holders:
        inherited.blas_limit.restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


def run_tasks(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[task(item) for item in items]``, shared between the caller and the pool.

    Calls made inside a task run inline. If tasks fail, the earliest one's error is raised.
    """
    helpers = thread_count() - 1 if len(items) > 1 else 0
    if not helpers:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, Exception] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        for place in waiting:
            try:
                results[place] = task(items[place])
            except Exception as error:
                errors[place] = error
                list(waiting)

    with _process.lock:
        if helpers not in _process.pools:
            _process.pools[helpers] = ThreadPoolExecutor(helpers, "fastcross")
    pool = _process.pools[helpers]
    futures, shared, context = [], [work], serial_context()
    try:
        with suppress(RuntimeError):  # no thread can start, as at exit: the caller does it all
            for _ in range(min(helpers, len(items) - 1)):
                futures.append(pool.submit(context.copy().run, lambda: shared[0]()))
        context.run(work)
    finally:
        list(waiting)
        for future in futures:
            if not future.cancel():
                future.result()
        shared.clear()  # the pool lets go of a job later, and must not keep its arrays alive
    if errors:
        raise errors[min(errors)]
    return results


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def cut(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def row_blocks(
    count: int, work_per_row: float, *, unit: int = 1, most: int | None = None, ample: int = 1
) -> list[slice]:
    """Cut rows into tasks: one for a small job, else a few per thread, each of at most ``most``.

    Edges are multiples of ``unit``, to which ``most`` is rounded up. The first task is longer by the
    caller's head start. Where a task has a cost of its own, ``ample`` rows repay it. The edges
    depend on the thread count, so use this only where they cannot change a result.
    """
    work = count * work_per_row

    def whole_units(rows: int) -> int:
        return round_up(min(rows, most or count), unit)

    if work < SMALL_JOB:
        return cut(count, whole_units(count) or 1)
    threads = thread_count()
    balanced = min(4, work / (8 * SMALL_JOB * threads), count / (ample * threads))
    tasks = threads * int(max(balanced, 1, min(work / LONGEST_TASK, count / (ample * threads))))
    lead = int(min(HEAD_START / work_per_row, count / 2)) // unit * unit
    if most and (count - lead) / tasks + lead > most:
        lead = 0
    size = whole_units(-(-(count - lead) // tasks))
    edges = [0, *range(lead + size, count, size), count]
    return [slice(start, stop) for start, stop in pairwise(edges)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last caller to leave lifts it.

    BLAS threads slow small solves down, and then spin on the cores that the kernels need.
    """
    process = _process
    with process.lock:
        if not process.blas_holders:
            process.blas_limit = _blas().limit(limits=1)
        process.blas_holders += 1
    try:
        yield
    finally:
        with process.lock:
            process.blas_holders -= 1
            if not process.blas_holders:
                process.blas_limit.restore_original_limits()


def blas_for(size: int) -> AbstractContextManager[None]:
    """`serial_blas`, unless matrices of this size are large enough to gain from threads."""
    return serial_blas() if size < 600 or thread_count() == 1 else nullcontext()
