"""Run every experiment and write the tables of docs/experiments.md: ``python -m examples.reproduce``."""

import inspect
import pkgutil
import re
from importlib import import_module

import examples
from examples.common import table
from examples.pages import DOCS, fill


def experiments():
    """The examples that have ``results()``. The quickstart would run on import."""
    names = (module.name for module in pkgutil.iter_modules(examples.__path__))
    modules = (import_module(f"examples.{name}") for name in names if name != "quickstart")
    return [module for module in modules if hasattr(module, "results")]


def section(module, figures):
    """The example's docstring, whose first line is the heading, over its table."""
    title, _, notes = inspect.getdoc(module).partition("\n")
    parts = [
        f"### {title.rstrip('.')}",
        notes.strip(),
        f"`python -m {module.__name__}`",
        table(figures),
    ]
    return "\n\n".join(filter(None, parts))


def place(figures):
    """The thesis by section, then the paper, then the rest."""
    source = figures[0].section
    return (
        not source.startswith("Thesis"),
        not source.startswith("Paper"),
        re.findall(r"\d", source),
    )


if __name__ == "__main__":
    found = {}
    for module in experiments():
        print(module.__name__, flush=True)
        found[module] = list(module.results())
    ordered = sorted(found, key=lambda module: place(found[module]))
    fill(DOCS / "experiments.md", [section(module, found[module]) for module in ordered])
