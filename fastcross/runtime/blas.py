"""Holding BLAS to one thread, and giving the host its threads back.

BLAS threads spin as they wait: on the cores that the kernels need, and for any core that another
program holds. Large products go to the pool instead (`products.py`). A limit is each thread's own
in MKL and in the OpenMP build of OpenBLAS. Elsewhere the process shares it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

_holder: ContextVar[int | None] = ContextVar("fastcross_blas_holder", default=None)


@cache
def _libraries() -> "tuple[list[LibController], list[LibController], ThreadpoolController]":
    """Those whose limit is a thread's own, those whose limit is shared, and a controller of none."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    openmp = blas.select(internal_api="openblas").select(threading_layer="openmp")
    own = openmp.lib_controllers + blas.select(internal_api="mkl").lib_controllers
    shared = [library for library in blas.lib_controllers if library not in own]
    return own, shared, blas.select(user_api=[])


class _Limit:
    """A limit of one thread, with what it took from each library."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.taken: dict[LibController, int] = {}

    def hold(self, libraries: "list[LibController]", none: "ThreadpoolController") -> None:
        # threadpoolctl lets one thread control OpenBLAS's shared limit, from its first change until
        # it leaves a `with limit()` block. Meanwhile changes by other threads silently do nothing.
        with self.lock, none.limit():
            self.holders.add(threading.get_ident())
            for library in libraries:
                if (before := library.num_threads) not in (1, None):
                    library.set_num_threads(1)
                    if library.num_threads == 1:
                        self.taken[library] = before

    def release(self, none: "ThreadpoolController") -> None:
        """The last holder lifts the limit, and so does the main thread.

        Inside a limit of the host's, the main thread keeps control, so no later holder could.
        """
        with self.lock, none.limit():
            self.holders.discard(threading.get_ident())
            if not self.holders or threading.current_thread() is threading.main_thread():
                self.lift()

    def lift(self) -> None:
        for library, before in self.taken.items():
            if library.num_threads == 1:  # or else the host has set a limit since
                library.set_num_threads(before)
        self.taken.clear()


_shared = _Limit()


def _reset_in_child() -> None:
    global _shared
    inherited, _shared = _shared, _Limit()
    _holder.set(None)
    if inherited.taken:
        with _libraries()[2].limit():
            inherited.lift()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, in this thread and in the tasks that it hands to the pool."""
    if _holder.get() == threading.get_ident():
        yield
        return
    own, shared, none = _libraries()
    limit, token = _shared, _holder.set(threading.get_ident())
    before = [library.num_threads for library in own]
    try:
        for library in own:
            library.set_num_threads(1)
        limit.hold(shared, none)
        yield
    finally:
        limit.release(none)
        for library, count in zip(own, before, strict=True):
            library.set_num_threads(count)
        _holder.reset(token)


def callers_blas() -> AbstractContextManager[None]:
    """For a thread that works in a copy of its caller's context: the limit that the caller holds."""
    return serial_blas() if _holder.get() and _libraries()[0] else nullcontext()
