"""Imports point down only."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fastcross"
LAYERS = [
    ("validation", "labels", "progress"),
    ("kernels",),
    ("statistics",),
    ("estimators",),
    ("evaluation", "selection"),
    ("plots", "images", "distributed"),
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
HAND_OVER = ("fastcross.validation", "fastcross.distributed")  # on meeting a Dask array
ONLY_IN = {
    "numba": ("fastcross.kernels.numba_backend",),
    "llvmlite": ("fastcross.kernels.numba_backend",),
    "sklearn": tuple(f"fastcross.{part}" for parts in LAYERS[3:] for part in parts),
    "matplotlib": ("fastcross.plots",),
    "skimage": ("fastcross.images",),
    "dask": ("fastcross.distributed",),
    "distributed": ("fastcross.distributed",),
}


def imports(node, package, function=""):
    """Each name imported at run time, with the function in which that happens."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return
        case ast.FunctionDef(name):
            function = name
        case ast.Import(names):
            yield from ((alias.name, function) for alias in names)
        case ast.ImportFrom(module, names, level):
            source = resolve_name("." * level + (module or ""), package)
            yield from ((f"{source}.{alias.name}", function) for alias in names)
        case ast.Call(ast.Name("import_module"), [ast.Constant(name)]):
            yield name, function
    for child in ast.iter_child_nodes(node):
        yield from imports(child, package, function)


def is_allowed(module, imported, function):
    top, part, *_ = [*imported.split("."), ""]
    if top != "fastcross":
        return module.startswith(ONLY_IN.get(top, ""))
    draws = part == "plots" and function.startswith("plot")
    hands_over = function and (module, f"{top}.{part}") == HAND_OVER
    return draws or hands_over or HEIGHT.get(part, len(LAYERS)) <= HEIGHT[module.split(".")[1]]


def offences(module, source):
    found = imports(ast.parse(source), module.rpartition(".")[0])
    return [
        f"{module} imports {name}" for name, where in found if not is_allowed(module, name, where)
    ]


def test_imports_follow_the_layers():
    paths = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in paths
    }
    assert {module.split(".")[1] for module in modules} <= set(HEIGHT)
    assert [
        line for name, path in modules.items() for line in offences(name, path.read_text("utf8"))
    ] == []


@pytest.mark.parametrize(
    "source",
    [
        "from fastcross.estimator import Base",
        "from .. import evaluation",
        "from fastcross import CCA",
        "import sklearn.base",
        "import fastcross.plots",
        "def fit(): from fastcross.plots import common",
        "def fit(): import_module('fastcross.distributed')",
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
