"""Serial tasks on one pool of Python threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from math import inf
from typing import TypeVar

from fastcross.runtime import thresholds
from fastcross.runtime.blas import callers_blas
from fastcross.runtime.settings import serial_context, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_pools: dict[int, ThreadPoolExecutor] = {}  # by size; a pool starts no thread until it is used
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)


def run_tasks(
    task: Callable[[Item], Result], items: Sequence[Item], total_work: float = inf
) -> list[Result]:
    """``[task(item) for item in items]``, shared between the caller and the pool.

    Calls made inside a task run inline, and so do tasks whose ``total_work``, in multiply-adds, is
    little. If tasks fail, the earliest one's error is raised.
    """
    helpers = thread_count() - 1 if len(items) > 1 and total_work >= thresholds.SMALL_JOB else 0
    if not helpers:
        return [task(item) for item in items]
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        for index in waiting:
            try:
                results[index] = task(items[index])
            except Exception as error:
                errors[index] = error
                list(waiting)

    def help_out() -> None:
        with callers_blas():
            shared[0]()

    pool = _pools.get(helpers) or _pools.setdefault(
        helpers, ThreadPoolExecutor(helpers, "fastcross")
    )
    futures, shared, context = [], [work], serial_context()
    try:
        with suppress(RuntimeError):  # no thread can start, as at exit: the caller does it all
            for _ in range(min(helpers, len(items) - 1)):
                futures.append(pool.submit(context.copy().run, help_out))
        context.run(work)
    finally:
        list(waiting)
        for future in futures:
            if not future.cancel():
                future.result()
        shared.clear()  # the pool lets go of a job later, and must not keep its arrays alive
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def cut(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def equal_parts(count: int, wanted: int) -> list[slice]:
    """The largest power of two of parts, up to ``wanted``, which threads then share evenly."""
    return cut(count, -(-count // (1 << wanted.bit_length() - 1)))


def row_blocks(
    count: int, work_per_row: float, *, unit: int = 1, most: int | None = None, ample: int = 1
) -> list[slice]:
    """Cut rows, whose work is in multiply-adds, into tasks: one if it is little, else a few per thread.

    Edges are multiples of ``unit``. A task has at most ``most`` rows, rounded up to a unit. The first
    is longer by the caller's head start. Where a task has a cost of its own, ``ample`` rows repay it.
    The edges depend on the thread count, so use this only where they cannot change a result.
    """
    work = count * work_per_row

    def whole_units(rows: int) -> int:
        return round_up(min(rows, most or count), unit)

    if work < thresholds.SMALL_JOB:
        return cut(count, whole_units(count) or 1)
    threads = thread_count()
    balanced = min(4, work / (8 * thresholds.SMALL_JOB * threads), count / (ample * threads))
    tasks = threads * int(
        max(balanced, 1, min(work / thresholds.LONGEST_TASK, count / (ample * threads)))
    )
    lead = int(min(thresholds.HEAD_START / work_per_row, count / 2)) // unit * unit
    if most and (count - lead) / tasks + lead > most:
        lead = 0
    size = whole_units(-(-(count - lead) // tasks))
    edges = [0, *range(lead + size, count, size), count]
    return [slice(start, stop) for start, stop in pairwise(edges)]
