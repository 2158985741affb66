from threadpoolctl import threadpool_info

from benchmarks import HAS_AVX512


def pytest_benchmark_update_machine_info(config, machine_info):
    """Confirm that the peers ran on their best BLAS kernels, and record what is worth keeping."""
    from importlib.metadata import version

    import fastcross

    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    assert not HAS_AVX512 or kernels == {"SkylakeX"}, f"BLAS runs on {kernels}"
    packages = ("numpy", "scipy", "numba", "scikit-learn", "faiss-cpu", "cca-zoo", "mlxtend")
    machine_info.update(
        node="",
        blas_kernels=sorted(kernels),
        threads=fastcross.backend_info().threads,
        versions={name: version(name) for name in packages},
    )


def pytest_terminal_summary(terminalreporter, config):
    measured = [b for b in config._benchmarksession.benchmarks if "ratio" in b.extra_info]
    terminalreporter.section("peer's time over ours, worst against its target first")
    for entry in sorted(measured, key=lambda b: b.extra_info["ratio"] / b.extra_info["target"]):
        info = entry.extra_info
        terminalreporter.write_line(
            f"{info['ratio']:9.2f}x  target {info['target']:<6.3g} {entry.stats.min * 1e3:10.3f} ms  "
            f"{info['backend']:<10} {info['call']}: {info['case']}"
        )
