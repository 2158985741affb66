"""The host's BLAS gets its threads back. Each test has an interpreter with no limit around it."""

import os
from glob import glob
from textwrap import dedent

import pytest

from tests.runtime.test_embedding import finish, start

# Debian's libopenblas0-openmp, or any other such build.
OPENMP = os.environ.get("FASTCROSS_OPENMP_BLAS") or "".join(
    glob("/usr/lib/*/openblas-openmp/libopenblas.so.0")[:1]
)
HOST = """
from concurrent.futures import ThreadPoolExecutor
import threading, scipy.linalg
from threadpoolctl import ThreadpoolController, threadpool_limits
from fastcross import options
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.threads import run_tasks

blas = ThreadpoolController().select(threading_layer=LAYER)
def counts():
    return {library.num_threads for library in blas.lib_controllers}

class Caller:
    "A thread that does one step at a time, and stays alive."
    def __init__(self):
        self.pool = ThreadPoolExecutor(1)
    def run(self, step):
        return self.pool.submit(step).result()
    def enter(self):
        self.block = serial_blas()
        self.run(self.block.__enter__)
    def leave(self):
        self.run(lambda: self.block.__exit__(None, None, None))

a, b = Caller(), Caller()
with blas.select(user_api=[]).limit():  # three threads, and nobody in control
    blas.limit(limits=3)
"""


def on_host(code, layer="pthreads", load=""):
    host = f"{load}\nLAYER = {layer!r}{HOST}if not counts(): print('absent'); raise SystemExit\n"
    if finish(start(host + dedent(code), OMP_NUM_THREADS="3")) == "absent":
        pytest.skip(f"there is no OpenBLAS with {layer}")


def test_a_shared_limit_is_lifted_whoever_leaves_last_and_the_host_stays_in_control():
    on_host("""
        def limited():
            with threadpool_limits(2):
                return counts()

        for first, last in [(a, b), (b, a)]:
            a.enter(), b.enter(), first.leave()
            assert counts() == {1}
            last.leave()
            assert counts() == {3}
            assert a.run(limited) == b.run(limited) == limited() == {2}
        with serial_blas(), serial_blas():
            assert counts() == {1}
        assert a.run(limited) == {2} and counts() == {3}

        with threadpool_limits(2):  # the main thread is in control, and leaves first
            with serial_blas():
                a.enter()
            a.leave()
            assert counts() == {2}
            a.enter()  # and this call outlasts the host's limit
        a.leave()
        assert counts() == {3}

        a.enter()
        threadpool_limits(4)  # the host sets a limit for good during a call
        a.leave()
        assert counts() == {4}
    """)


@pytest.mark.skipif(not OPENMP, reason="the OpenMP build of OpenBLAS is not installed")
def test_a_threads_own_limit_reaches_its_tasks_and_no_other_thread():
    code = """
        a.enter(), b.enter()
        assert (a.run(counts), b.run(counts), counts()) == ({1}, {1}, {3})
        a.leave()
        assert (a.run(counts), b.run(counts)) == ({3}, {1})
        b.leave()
        assert b.run(counts) == {3}

        together = threading.Barrier(2, timeout=30)
        def task(_):
            together.wait()
            return counts()
        with options(threads=2):
            with serial_blas():
                assert run_tasks(task, [0, 1]) == [{1}, {1}]
            assert run_tasks(task, [0, 1]) == [{3}, {3}]
    """
    on_host(code, "openmp", f"import ctypes; ctypes.CDLL({OPENMP!r})")
