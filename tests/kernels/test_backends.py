"""Choosing a backend, and the promise that the two have the same kernels."""

import ast
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from fastcross import backend_info, options
from fastcross.kernels import c_backend, numba_backend
from fastcross.kernels.backends import kernel
from fastcross.kernels.numba_backend.compiling import c_type
from fastcross.runtime import settings

C_KERNELS = {
    (path.stem, name)
    for path in (Path(__file__).parents[2] / "csrc").glob("*.c")
    for name in re.findall(r"^KERNEL \w+ (\w+)\(", path.read_text("utf8"), re.MULTILINE)
}


@pytest.mark.parametrize(("family", "name"), sorted(C_KERNELS))
def test_each_c_kernel_has_a_twin_with_its_signature(family, name):
    twin = getattr(import_module(f"{numba_backend.__name__}.{family}"), name)
    for instruction_set in c_backend.instruction_sets():
        compiled = c_backend.load(family, name, instruction_set)
        assert c_backend.ffi.typeof(compiled) == c_backend.ffi.typeof(c_type(twin))


def test_each_numba_kernel_has_a_twin_in_c():
    """A Numba kernel is a public, undecorated function that takes a pointer."""
    pointers = {"Rows", "Doubles", "Floats", "Integers"}
    assert {
        (path.stem, node.name)
        for path in Path(numba_backend.__file__).parent.glob("*.py")
        for node in ast.parse(path.read_text("utf8")).body
        if isinstance(node, ast.FunctionDef)
        and not (node.decorator_list or node.name.startswith("_"))
        and pointers & {ast.unparse(argument.annotation) for argument in node.args.args}
    } == C_KERNELS


def test_a_kernel_refuses_the_wrong_dtype_or_layout(backend):
    mirror = kernel("moments.mirror_lower")
    with pytest.raises(TypeError, match="must be double"):
        mirror(np.ones((2, 2), np.float32), 1, 2, 0, 2)
    with pytest.raises(ValueError, match="contiguous"):
        mirror(np.ones((2, 4))[:, ::2], 1, 2, 0, 2)


def test_backend_info_reports_what_was_asked_for(every_kernel):
    with options(threads=3):
        info = backend_info()
    assert every_kernel in (info.backend, f"{info.backend}-{info.instruction_set}")
    assert info.vector_bits == {"avx512": 512, "avx2": 256, "baseline": 128}[info.instruction_set]
    assert info.threads == 3
    assert every_kernel in info.reason


def test_the_numba_kernels_follow_numba_when_it_leaves_avx_out():
    code = "import fastcross; print(fastcross.backend_info().instruction_set)"
    variables = {name: value for name, value in os.environ.items() if "NUMBA_CPU" not in name}
    variables |= {"NUMBA_ENABLE_AVX": "0", "FASTCROSS_BACKEND": "numba"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
    assert printed.strip() == "baseline"


def test_numba_is_the_default():
    with options(backend="auto"):
        assert backend_info().backend == "numba"


def test_options_nest_end_with_their_block_and_stay_in_their_thread():
    before = backend_info()
    with pytest.raises(KeyError), options(backend="c", threads=7):
        with options(threads=5):
            assert (backend_info().backend, backend_info().threads) == ("c", 5)
        assert backend_info().threads == 7
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(backend_info).result() == before
        raise KeyError
    assert backend_info() == before


@pytest.mark.parametrize(
    "given", [{"backend": "gpu"}, {"backend": 1}, {"threads": 0}, {"threads": -1}, {"threads": 1.5}]
)
def test_bad_options(given):
    with pytest.raises(ValueError, match=f"{next(iter(given))} must be"), options(**given):
        pass


@pytest.mark.parametrize(
    ("cap", "threads"), [("1", 1), ("2,1", 2), ("99", 3), ("0", 3), ("", 3), ("many", 3)]
)
def test_threads_follow_affinity_and_omp_num_threads(monkeypatch, three_cores, cap, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", cap)
    assert backend_info().threads == threads


def test_threads_follow_a_containers_quota(monkeypatch, three_cores):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 2)
    assert backend_info().threads == 2


@pytest.fixture
def three_cores(monkeypatch):
    """Of eight, with no quota."""
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 8)
    monkeypatch.setattr(settings, "_usable_cores", settings._usable_cores.__wrapped__)
