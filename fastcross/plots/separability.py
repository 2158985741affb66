"""How far apart the classes are."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastcross.plots.class_table import plot_class_table
from fastcross.statistics.separation.separability import separability
from fastcross.validation import as_labels, encode_labels


def plot_separability(
    X: Any,
    y: Any,
    measure: str = "bhattacharyya",
    ridge: Any = "auto",
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A heat map of ``separability(X, y, measure, ridge, **options)``, without its diagonal."""
    table = separability(X, y, measure, ridge, **options)
    np.fill_diagonal(table, np.nan)
    ax = plot_class_table(table, encode_labels(as_labels(y, "y"))[0], measure, "{:.3g}", ax)
    ax.set(xlabel="To class", ylabel="From class")
    return ax
