"""Imports point down only."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastcross"
LAYERS = [
    ("runtime",),
    ("data",),
    ("kernels", "plots", "images"),
    ("linalg",),
    ("estimator",),
    ("part", "gaps"),
    ("classifiers",),
    ("bridges", "separation"),
    ("cross",),
    ("regression",),
    ("evaluation",),
    ("identification", "selection"),
    ("storage",),
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
ONLY_IN = {
    "numba": ("fastcross.kernels.numba_backend",),
    "llvmlite": ("fastcross.kernels.numba_backend",),
    "sklearn": (
        "fastcross.data.labels",
        *(f"fastcross.{p}" for parts in LAYERS[4:] for p in parts),
    ),
    "matplotlib": ("fastcross.plots",),
    "skimage": ("fastcross.images",),
    "dask": ("fastcross.data.dask_",),
    "distributed": ("fastcross.data.dask_",),
}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text("utf8")
    for path in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})
}


def imports(module, source):
    """Each name that is imported at run time, inside functions and by `import_module` too."""

    def under(node):
        match node:
            case ast.If(test=ast.Name("TYPE_CHECKING")):
                return
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(name, names, level):
                origin = resolve_name("." * level + (name or ""), module.rpartition(".")[0])
                yield from (f"{origin}.{alias.name}" for alias in names)
            case ast.Call(ast.Name("import_module"), [ast.Constant(name)]):
                yield name
        for child in ast.iter_child_nodes(node):
            yield from under(child)

    return list(under(ast.parse(source)))


def is_allowed(module, imported):
    top, part, *_ = [*imported.split("."), ""]
    if top != "fastcross":
        return module.startswith(ONLY_IN.get(top, ""))
    own = module.split(".")[1]
    return part == own or HEIGHT.get(part, len(LAYERS)) < HEIGHT[own]


def offences(module, source):
    return [
        f"{module} imports {name}"
        for name in imports(module, source)
        if not is_allowed(module, name)
    ]


def test_imports_follow_the_layers():
    assert {module.split(".")[1] for module in MODULES} == set(HEIGHT)
    assert [line for module in MODULES.items() for line in offences(*module)] == []


def test_the_import_graph_has_no_cycle():
    def file_of(name):
        parent = name.rpartition(".")[0]
        return next(
            (m for m in (name, f"{name}.__init__", parent, f"{parent}.__init__") if m in MODULES),
            None,
        )

    graph = {
        module: set(map(file_of, imports(module, source))) - {module, None}
        for module, source in MODULES.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


@pytest.mark.parametrize(
    "source",
    [
        "from fastcross.estimator import Estimator",
        "from .. import evaluation",
        "from fastcross import CCA",
        "import sklearn.base",
        "def fit(): from fastcross.cross import rules",
        "def fit(): import_module('fastcross.storage')",
    ],
)
def test_an_import_that_points_up_is_caught(source):
    assert len(offences("fastcross.linalg.moments", source)) == 1


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import fastcross", "numpy scipy numba sklearn"),
        ("from fastcross import nearest, Moments", "numba sklearn"),
        ("from fastcross import CrossClassifier, leave_one_out", "matplotlib skimage dask"),
    ],
)
def test_only_what_is_used_is_loaded(statement, unwanted):
    command = [sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=PACKAGE.parent, text=True).split()
    assert set(loaded) & set(unwanted.split()) == set()
