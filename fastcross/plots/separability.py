"""Class-by-class heat maps: how far apart the classes are, and how they will be confused."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from fastcross.plots.common import axes_or_new, plain
from fastcross.statistics.separability import separability
from fastcross.validation import Array, as_labels, encode_labels

if TYPE_CHECKING:
    from fastcross.evaluation.forecast import Forecast

_MOST_WRITTEN = 12  # classes whose values fit in the cells
_MOST_TICKS = 25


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
    ax = _heat_map(table, encode_labels(as_labels(y, "y"))[0], measure, "{:.3g}", ax)
    ax.set(xlabel="to class", ylabel="from class")
    return ax


def plot_forecast(result: "Forecast", ax: Axes | None = None) -> Axes:
    ax = _heat_map(100 * result.confusion, result.classes, "% of the true class", "{:.1f}", ax)
    ax.set(
        xlabel="predicted class", ylabel="true class", title=f"Forecast error {result.error:.1%}"
    )
    return ax


def _heat_map(table: Array, classes: Array, unit: str, form: str, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    image = ax.imshow(table, cmap="viridis", vmin=0, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=unit)
    places = range(0, len(classes), -(-len(classes) // _MOST_TICKS))
    names = [plain(classes[place]) for place in places]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **(slant if max(map(len, names)) * len(names) > 40 else {}))
    ax.set_yticks(places, names)
    if len(classes) <= _MOST_WRITTEN:
        for row, column in np.argwhere(~np.isnan(table)):
            value = table[row, column]
            colour = "white" if value < 0.6 * image.get_clim()[1] else "black"
            text = f"{value:.0f}" if 999 < value < 1e5 else form.format(value)
            ax.text(column, row, text, ha="center", va="center", color=colour, size=8)
    return ax
