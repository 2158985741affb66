"""fastcross inside someone else's process: threads, forks, workers, and fresh interpreters."""

import multiprocessing
import os
import pickle
import platform
import shutil
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fastcross
from fastcross import CCA, CrossClassifier, NeighborsClassifier, backend_info, nearest, options
from fastcross.runtime.blas import serial_blas

ROOT = Path(__file__).parents[2]
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
ONE_KERNEL = """
import numpy as np, fastcross
rows = np.arange(12.0).reshape(4, 3)
assert fastcross.pairwise_mahalanobis([[0, 0]], [[3, 4]]) == 5
"""


def views():
    rng = np.random.default_rng(0)
    y = np.arange(8000) % 3
    reference = rng.normal(size=(8000, 12)) + y[:, None]
    return reference @ rng.normal(size=(12, 20)) + rng.normal(size=(8000, 20)), y, reference


def answers():
    """A fit, a prediction and a search, each large enough to use the pool."""
    measured, y, reference = views()
    model = CrossClassifier(rule="channel").fit(measured, y, reference=reference)
    return np.r_[
        model.predict_proba(measured).ravel(), np.ravel(nearest(measured[:300], measured, 3))
    ]


def start(code, cwd=ROOT, **environment):
    """Run code in a fresh interpreter."""
    inherited = {name: v for name, v in os.environ.items() if name != "FASTCROSS_BACKEND"}
    return subprocess.Popen(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", code],
        cwd=cwd, env=inherited | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    )  # fmt: skip


def finish(process):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output.strip()


def in_forked_child(call):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(call()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_many_threads_get_the_same_answers_from_one_pool(backend):
    expected = answers()

    def call(_):
        with options(backend=backend, threads=2):
            return answers()

    before = threading.active_count()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(6) as callers:
        blas = blas_threads()
        for found in callers.map(call, range(12)):
            assert_array_equal(found, expected)
        assert threading.active_count() <= before + 6 + 1
        assert blas_threads() == blas


def test_threads_can_share_a_fitted_model(backend):
    measured, y, reference = views()
    model = CrossClassifier(rule="estimate").fit(measured, y, reference=reference)
    expected, shared = model.predict_proba(measured), pickle.loads(pickle.dumps(model))

    def call(_):
        with options(backend=backend):
            return shared.predict_proba(measured)

    with ThreadPoolExecutor(6) as callers:
        assert_array_equal(list(callers.map(call, range(6))), [expected] * 6)


@forks
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_same_answers_and_a_pool_of_its_own(backend):
    with options(threads=2):
        expected = answers()
        found, threads = in_forked_child(lambda: (answers(), threading.active_count()))
    assert_array_equal(found, expected)
    assert threads == 2


@forks
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_fit_gets_its_blas_threads_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with serial_blas():
            assert in_forked_child(blas_threads) == before


@forks
def test_a_child_forked_while_a_thread_compiles_can_compile():
    code = """
        import os, signal, threading, time
        import fastcross.kernels.numba_backend
        from numba.core.compiler_lock import global_compiler_lock
        compiling = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                compiling.set()
                time.sleep(0.1)
        threading.Thread(target=compile_slowly).start()
        compiling.wait()
        if os.fork():
            raise SystemExit(os.wait()[1] != 0)
        signal.alarm(120)
    """
    finish(start(dedent(code) + ONE_KERNEL))


def test_joblib_workers_get_the_same_answers_and_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    measured, y, reference = views()
    model = CrossClassifier(rule="channel").fit(measured, y, reference=reference)

    def work(backend, model, rows):  # joblib turns every array into a read-only memory map
        with options(backend=backend):
            fitted = CrossClassifier(rule="channel").fit(rows, y, reference=reference)
            probabilities = [each.predict_proba(rows) for each in (model, fitted)]
            return probabilities, nearest(rows[:300], rows, 3), backend_info().threads

    tasks = (joblib.delayed(work)(backend, model, measured) for backend in ("numba", "c"))
    for probabilities, neighbours, threads in joblib.Parallel(2, max_nbytes=0)(tasks):
        assert_allclose(probabilities, [model.predict_proba(measured)] * 2, atol=1e-12)
        assert_array_equal(neighbours, nearest(measured[:300], measured, 3))
        assert threads <= max(joblib.cpu_count() // 2, 1)


@pytest.mark.parametrize(("fitted_on", "loaded_on"), [("numba", "c"), ("c", "numba")])
@pytest.mark.parametrize("parts", [{}, {"bridge": CCA(3), "classifier": NeighborsClassifier()}])
def test_models_load_on_the_other_backend(tmp_path, fitted_on, loaded_on, parts):
    measured, y, reference = views()
    with options(backend=fitted_on):
        model = CrossClassifier(**parts).fit(measured, y, reference=reference)
        expected = model.predict_proba(measured[:200])
    pickled = pickle.dumps(model)
    assert b"numba" not in pickled and b"cffi" not in pickled
    joblib.dump(model, tmp_path / "model")
    with options(backend=loaded_on):
        for loaded in (pickle.loads(pickled), joblib.load(tmp_path / "model", mmap_mode="r")):
            assert_allclose(loaded.predict_proba(measured[:200]), expected, atol=1e-12)


def test_a_refused_fit_leaves_blas_and_warnings_as_they_were(backend):
    measured, y, reference = views()
    measured[-1, -1] = np.inf
    with threadpool_limits(2, "blas"):
        before = blas_threads(), list(warnings.filters)
        with pytest.raises(ValueError, match="infinity"):
            CrossClassifier(rule="channel").fit(measured, y, reference=reference)
        assert (blas_threads(), warnings.filters) == before


def test_importing_and_calling_leave_the_host_as_it_was():
    """The libraries that fastcross stands on add warning filters of their own, so they load first."""
    code = """
        import multiprocessing, os, random, signal, warnings
        import numba, numpy as np, scipy.linalg, sklearn.base, sklearn.metrics, threadpoolctl
        def state():
            return (
                threadpoolctl.threadpool_info(), multiprocessing.get_start_method(allow_none=True),
                list(warnings.filters), random.getstate(), str(np.random.get_state()[1:3]),
                np.geterr(), dict(os.environ), signal.getsignal(signal.SIGINT),
            )
        before = state()
        import fastcross
        rows = np.random.default_rng(0).normal(size=(9000, 20))
        for backend in ("numba", "c"):
            with fastcross.options(backend=backend, threads=2):
                model = fastcross.CrossClassifier(rule="channel").fit(rows, rows[:, 0] > 0, reference=rows**3)
                model.predict(rows), fastcross.nearest(rows[:300], rows)
        assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
        assert float(np.float64(1e-308) / 10) > 0  # no flush to zero
    """
    finish(start(dedent(code), OPENBLAS_NUM_THREADS="2"))


@pytest.mark.parametrize(
    ("name", "unused"), [("numba", "fastcross.kernels._compiled"), ("c", "llvmlite")]
)
def test_array_calls_import_neither_scikit_learn_nor_the_other_backend(name, unused):
    code = f"""
        import sys
        fastcross.nearest(rows, rows, covariance=np.eye(3))
        fastcross.Moments.of(rows, [0, 0, 1, 1])
        print(fastcross.backend_info().backend, *{{"sklearn", "{unused}"}} & set(sys.modules))
    """
    assert finish(start(ONE_KERNEL + dedent(code), FASTCROSS_BACKEND=name)) == name


@pytest.mark.parametrize(
    ("missing", "module", "left"),
    [("numba", "numba", "c"), ("c", "fastcross.kernels._compiled", "numba")],
)
def test_each_backend_runs_with_the_other_missing(missing, module, left):
    code = f"""
        print(fastcross.backend_info().backend)
        try:
            with fastcross.options(backend="{missing}"):
                fastcross.nearest(rows, rows)
        except ImportError as error:
            print(error)
    """
    output = finish(
        start(f"import sys; sys.modules['{module}'] = None" + ONE_KERNEL + dedent(code))
    )
    assert output.startswith(f"{left}\nthe '{missing}' backend is not available")


def test_c_takes_over_where_numba_is_switched_off():
    output = finish(start(ONE_KERNEL + "print(fastcross.backend_info())", NUMBA_DISABLE_JIT="1"))
    assert "backend='c'" in output and "NUMBA_DISABLE_JIT" in output


def test_c_takes_over_where_llvm_cannot_be_loaded():
    code = """
        import ctypes
        class Refusing(ctypes.CDLL):
            def __init__(self, name, *args, **kwargs):
                if "llvmlite" in str(name):
                    raise OSError("cannot map the library")
                super().__init__(name, *args, **kwargs)
        ctypes.CDLL = Refusing
    """
    output = finish(start(dedent(code) + ONE_KERNEL + "print(fastcross.backend_info())"))
    assert "backend='c'" in output and "shared object file" in output


def test_a_misspelt_backend_variable_is_named():
    with pytest.raises(AssertionError, match="FASTCROSS_BACKEND must be one of"):
        finish(start(ONE_KERNEL, FASTCROSS_BACKEND="nunba"))


def test_calls_work_while_the_interpreter_exits():
    code = """
        import atexit, numpy as np, fastcross
        rows = np.arange(40_000.0).reshape(-1, 10)
        def search():
            with fastcross.options(backend="c", threads=2):
                print(fastcross.nearest(rows, rows)[1].max())
        search()
        atexit.register(search)
        atexit.register(lambda: print(fastcross.backend_info().threads > 0))  # the first count
    """
    assert finish(start(dedent(code), FASTCROSS_BACKEND="c")) == "3999\nTrue\n3999"


def test_an_install_with_no_writable_cache(tmp_path):
    """Permissions do not bind root, so each folder that Numba would write to is a file instead."""
    package = tmp_path / "fastcross"
    shutil.copytree(
        Path(fastcross.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [tmp_path, *(path.parent for path in package.rglob("__init__.py"))]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__")
    )
    before = set(tmp_path.rglob("*"))
    code = ONE_KERNEL + "print(fastcross.backend_info().backend, fastcross.__file__)"
    assert finish(start(code, tmp_path, **blocked)) == f"numba {package / '__init__.py'}"
    assert set(tmp_path.rglob("*")) == before


def test_processes_that_compile_at_once_leave_a_cache_that_loads(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    for process in [start(ONE_KERNEL, **settings) for _ in range(2)]:
        finish(process)
    output = finish(start(ONE_KERNEL, **settings))
    assert "data loaded" in output and "data saved" not in output


def test_a_damaged_cache_is_written_again(tmp_path):
    code = "from fastcross.kernels.backends import kernel; kernel('moments.mirror_lower')"
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    finish(start(code, **settings))
    for pattern, kept in [("*.nbi", 0), ("*.nbc", 99)]:
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:kept])
        assert "data saved" in finish(start(code, **settings))
    assert "data saved" not in finish(start(code, **settings))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "cpu", "features"), [("avx2", "haswell", "+avx2,+fma"), ("baseline", "generic", "")]
)
def test_numba_for_another_processor(name, cpu, features):
    from fastcross.kernels.c_backend import instruction_sets

    if name not in instruction_sets()[1:]:
        pytest.skip(f"this processor has no {name}, or every other test runs on it")
    code = """
        import numpy as np, fastcross
        rows = np.asfortranarray(np.random.default_rng(0).normal(size=(501, 19)))
        def results():
            found = fastcross.nearest(rows, rows[1:]), fastcross.nearest(rows[:20], rows, 5)
            return np.r_[*map(np.ravel, found)]
        with fastcross.options(backend="c"):
            expected = results()
        assert np.array_equal(results(), expected)
        print(fastcross.backend_info().instruction_set)
    """
    assert finish(start(dedent(code), NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)) == name


def test_the_default_classifier_fits_from_several_threads_at_once():
    measured, y, reference = (part[:150] for part in views())

    def answer(_):
        model = CrossClassifier().fit(
            measured[:90], reference=reference[:90], labelled=(reference[90:], y[90:])
        )
        return model.predict_proba(measured)

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(answer, range(4)):
            np.testing.assert_array_equal(found, answer(None))
