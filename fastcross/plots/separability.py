"""How far apart the classes are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastcross.data.labels import as_labels, encode_labels
from fastcross.plots.class_table import plot_class_table
from fastcross.separation.separability import separability

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    classes, _ = encode_labels(as_labels(y, "y"))
    ax = plot_class_table(table, classes, measure.title(), "{:.3g}", ax)
    ax.set(xlabel="To class", ylabel="From class")
    return ax
