"""Set the machine up fairly, and print, save or compare the ratios of a run."""

import os
import platform
from importlib.metadata import version

import pytest
from cpuinfo import get_cpu_info
from threadpoolctl import threadpool_info

import fastcross
from benchmarks import ratios
from benchmarks.job import all_jobs

PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "faiss-cpu", "cca-zoo", "mlxtend")
CPU = get_cpu_info()
HAS_AVX512 = "avx512f" in CPU.get("flags", ())
MEASURED = []

# Be fair to the peers, before any BLAS loads: left alone, some pick a slower kernel than they can run.
os.environ.pop("OPENBLAS_L2_SIZE", None)
if HAS_AVX512:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"


def pytest_addoption(parser):
    parser.addoption("--save-ratios", action="store_true", help="merge into the saved run")
    parser.addoption("--compare-ratios", action="store_true", help="fail on a regression from it")
    parser.addoption("--ratios", default=ratios.SAVED, help="the file of the saved run")


def pytest_configure(config):
    if config.option.compare_ratios and config.option.save_ratios:
        raise pytest.UsageError("--save-ratios would overwrite what --compare-ratios compares with")
    if config.option.compare_ratios and not ratios.read(config.option.ratios).rows:
        raise pytest.UsageError(f"{config.option.ratios} holds no run; use `make bench-save`")


@pytest.fixture(scope="session")
def machine():
    """What the timings depend on, once it is sure that the peers have their best BLAS kernels."""
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    assert not HAS_AVX512 or kernels == {"SkylakeX"}, f"BLAS runs on {kernels}"
    return {
        "Processor": CPU.get("brand_raw", "unknown") + ", with AVX-512" * HAS_AVX512,
        "Threads": str(fastcross.backend_info().threads),
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Libraries": ", ".join(f"{name} {version(name)}" for name in PACKAGES),
    }


@pytest.fixture(scope="session")
def record(pytestconfig, machine):
    """Keep a row. It is saved at once, so that an interrupted run loses nothing."""
    path, jobs = pytestconfig.option.ratios, all_jobs()

    def keep(row):
        MEASURED.append(row)
        if pytestconfig.option.save_ratios:
            ratios.write(path, ratios.merge(ratios.read(path), ratios.Run(machine, [row]), jobs))

    return keep


def regressions(config):
    if not config.option.compare_ratios:
        return []
    return ratios.regressions(ratios.read(config.option.ratios).rows, MEASURED)


def pytest_sessionfinish(session):
    if regressions(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    terminalreporter.section("peer's time over ours, worst against its target first")
    for row in sorted(MEASURED, key=lambda row: row.ratio / row.target):
        write(
            f"{row.ratio:9.2f}x  target {row.target:<6.3g} {row.seconds * 1e3:10.3f} ms  "
            f"{row.backend:<10} {row.call}: {row.case}"
        )
    if config.option.compare_ratios:
        saved = {row.key for row in ratios.read(config.option.ratios).rows}
        shared = sum(row.key in saved for row in MEASURED)
        terminalreporter.section(f"regressions in the {shared} rows that the saved run also has")
        write("\n".join(regressions(config)) or "None.")
