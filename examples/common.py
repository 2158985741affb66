"""Shared by the examples that repeat published experiments.

Each of those has ``results()``, which yields the rows of its tables as {column: cell}.
"""

import os
from itertools import groupby
from pathlib import Path

import numpy as np

from examples.pages import markdown


def load(name):
    """A data set from the folder in FASTCROSS_DATA; docs/experiments.md describes the files."""
    if not os.environ.get("FASTCROSS_DATA"):
        raise SystemExit(f"Set FASTCROSS_DATA to the folder that holds {name}.npz.")
    return dict(np.load(Path(os.environ["FASTCROSS_DATA"]) / f"{name}.npz"))


def save(ax, name):
    """Write a plot to figures/NAME.png."""
    from matplotlib import pyplot

    Path("figures").mkdir(exist_ok=True)
    ax.figure.savefig(f"figures/{name}.png", dpi=120)
    pyplot.close(ax.figure)


def beside(ours, theirs):
    """A cell with our figure, and the source's in brackets where it has one."""
    return f"{ours} [{theirs}]" if theirs else ours


def tables(rows):
    """Markdown, with a new table wherever the columns change."""
    return "\n\n".join(
        markdown(columns, [row.values() for row in run]) for columns, run in groupby(rows, list)
    )
