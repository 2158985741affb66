"""A heat map with a row and a column for each class."""

import numpy as np
from matplotlib.axes import Axes

from fastcross.data.arrays import Array
from fastcross.plots.common import axes_or_new, name_ticks, plain

_MOST_WRITTEN = 12  # classes whose values fit in the cells
_MOST_TICKS = 20


def plot_class_table(table: Array, classes: Array, unit: str, form: str, ax: Axes | None) -> Axes:
    """``form`` formats the value in a cell. NaN leaves a cell grey, and infinity is darkest."""
    ax = axes_or_new(ax)
    top = table[np.isfinite(table)].max(initial=0) or 1
    image = ax.imshow(table.clip(max=top), cmap="Blues", vmin=0, vmax=top, interpolation="nearest")
    ax.set_facecolor("0.85")
    ax.figure.colorbar(image, ax=ax, label=unit)
    ticks = range(0, len(classes), -(-len(classes) // _MOST_TICKS))
    name_ticks(ax, ticks, classes[ticks])
    ax.set_yticks(ticks, [plain(label) for label in classes[ticks]])
    if len(classes) <= _MOST_WRITTEN:
        size = "medium" if 2 * len(classes) <= _MOST_WRITTEN else "x-small"
        for row, column in np.argwhere(~np.isnan(table)):
            value = table[row, column]
            colour = "white" if value > 0.6 * top else "black"
            text = f"{value:.0f}" if 999 < value < 1e5 else form.format(value)
            ax.text(column, row, text, ha="center", va="center", color=colour, size=size)
    return ax
