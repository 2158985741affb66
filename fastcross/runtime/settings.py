"""The backend and the thread count that a call asks for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from typing import NamedTuple

from fastcross.runtime.checks import check_choice, check_count

BACKENDS = ("auto", "numba", "c", "c-avx512", "c-avx2", "c-baseline")


class Settings(NamedTuple):
    backend: str | None = None
    threads: int | None = None


current: ContextVar[Settings] = ContextVar("fastcross_settings", default=Settings())  # noqa: B039


@contextmanager
def options(backend: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Choose the backend and the number of threads, for this thread, inside a ``with`` block.

    Parameters
    ----------
    backend : {"auto", "numba", "c", "c-avx512", "c-avx2", "c-baseline"}, default=None
        "auto" is Numba where it can be imported, and otherwise C. The last three force an
        instruction set. None keeps that of an outer block, or else of the environment variable
        ``FASTCROSS_BACKEND``, or else "auto".
    threads : int, default=None
        The most threads that a call uses. None keeps that of an outer block, or else takes the
        usable cores, capped by ``OMP_NUM_THREADS``.

    Yields
    ------
    None
        The settings hold until the block ends.

    See Also
    --------
    backend_info : What is in use.

    Examples
    --------
    >>> from fastcross import backend_info, options
    >>> with options(threads=1):
    ...     backend_info().threads
    1
    """
    outer = current.get()
    token = current.set(
        Settings(
            outer.backend if backend is None else check_choice(backend, "backend", BACKENDS),
            outer.threads if threads is None else check_count(threads, "threads"),
        )
    )
    try:
        yield
    finally:
        current.reset(token)


def serial_context() -> Context:
    """A copy of the caller's context, in which calls use one thread."""
    context = copy_context()
    context.run(current.set, Settings(current.get().backend, 1))
    return context


@cache
def _environment_backend() -> str:
    return check_choice(
        os.environ.get("FASTCROSS_BACKEND") or "auto", "FASTCROSS_BACKEND", BACKENDS
    )


def requested_backend() -> str:
    return current.get().backend or _environment_backend()


@cache
def _usable_cores(affinity: int) -> int:
    """Within a container's quota. That is read from files, so again only when the affinity changes."""
    try:
        from joblib import cpu_count
    except RuntimeError:  # at exit it cannot be imported, and no thread could start anyway
        return 1
    return int(cpu_count())


def thread_count() -> int:
    if chosen := current.get().threads:
        return chosen
    cores = _usable_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) else cores
