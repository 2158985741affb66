"""A heat map with a row and a column for each class."""

import numpy as np
from matplotlib.axes import Axes

from fastcross.plots.common import axes_or_new, name_ticks, plain
from fastcross.validation import Array

_MOST_WRITTEN = 12  # classes whose values fit in the cells
_MOST_TICKS = 25


def plot_class_table(table: Array, classes: Array, unit: str, form: str, ax: Axes | None) -> Axes:
    """``form`` formats the value in a cell. NaN leaves a cell grey."""
    ax = axes_or_new(ax)
    image = ax.imshow(table, cmap="Blues", vmin=0, interpolation="nearest")
    ax.set_facecolor("0.85")
    ax.figure.colorbar(image, ax=ax, label=unit)
    places = range(0, len(classes), -(-len(classes) // _MOST_TICKS))
    name_ticks(ax, places, classes[places])
    ax.set_yticks(places, [plain(label) for label in classes[places]])
    if len(classes) <= _MOST_WRITTEN:
        for row, column in np.argwhere(~np.isnan(table)):
            value = table[row, column]
            colour = "white" if value > 0.6 * image.get_clim()[1] else "black"
            text = f"{value:.0f}" if 999 < value < 1e5 else form.format(value)
            ax.text(column, row, text, ha="center", va="center", color=colour, size=8)
    return ax
