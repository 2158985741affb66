"""Run every experiment and write the tables of docs/experiments.md: ``python -m examples.reproduce``."""

import inspect
from importlib import import_module

from examples.common import tables
from examples.pages import DOCS, fill

EXPERIMENTS = [
    "two_gaussians",
    "iris",
    "pose",
    "genetic_markers",
    "orl_low_resolution",
    "sketches",
    "low_resolution",
    "feature_selection",
    "mfeat_forecast",
    "subset_search",
    "wikipedia",
]


def section(name):
    """The example's docstring, whose first line is the heading, over its tables."""
    print(name, flush=True)
    module = import_module(f"examples.{name}")
    title, notes = inspect.getdoc(module).split("\n\n", 1)
    command = f"`python -m {module.__name__}`"
    return "\n\n".join([f"### {title.rstrip('.')}", notes, command, tables(module.results())])


if __name__ == "__main__":
    fill(DOCS / "experiments.md", [section(name) for name in EXPERIMENTS])
