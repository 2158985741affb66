"""Shared by the examples that repeat published experiments."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Figure(NamedTuple):
    """One of our figures beside the source's. Each experiment yields these from ``results()``."""

    section: str  # such as "Thesis 6.5"
    what: str
    theirs: str  # empty where the source has none
    ours: str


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


def table(figures):
    lines = [("Source", "Quantity", "Theirs", "Ours"), ("---",) * 4, *figures]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
