"""The pytest plugin of .ci/sanitize: keep the tests that ask for a C backend."""

from pathlib import Path

import pytest

from fastcross.kernels import _compiled
from fastcross.kernels.c_backend import instruction_sets


def pytest_addoption(parser):
    parser.addoption("--kernels-only", action="store_true", help="only tests of `every_kernel`")


def pytest_configure():
    if b"__asan_init" not in Path(_compiled.__file__).read_bytes():
        raise pytest.UsageError(f"{_compiled.__file__} was built without the sanitizers")


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc):
    """Give the tests of both backends each instruction set in their place."""
    chosen = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "backend" in metafunc.fixturenames and not any("backend" in names for names in chosen):
        names = [f"c-{name}" for name in instruction_sets()]
        metafunc.definition.add_marker(pytest.mark.parametrize("backend", names, indirect=True))
    return (yield)


def pytest_collection_modifyitems(config, items):
    fixtures = ["every_kernel"] if config.option.kernels_only else ["every_kernel", "backend"]

    def asks_for_c(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return any(str(given.get(name)).startswith("c-") for name in fixtures)

    items[:] = filter(asks_for_c, items)
