"""Plots of held-out results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastcross.plots.common import axes_or_new, plain
from fastcross.validation import Array

_MOST_NUMBERED, _MOST_NAMED = 15, 40
_CURVE_NAMES = {
    "x": "x, the reference view",
    "y": "y, the measured view",
    "u": "u, canonical in x",
    "v": "v, canonical in y",
    "lmmse_x": "LMMSE into x",
    "cca_u": "CCA into u",
    "cca_x": "CCA into x",
}


def plot_confusion(confusion: Array, classes: Array, title: str, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.figure.colorbar(ax.imshow(confusion, cmap="Blues", vmin=0), ax=ax, label="Rows")
    places = np.arange(0, len(classes), -(-len(classes) // _MOST_NAMED))
    names = [plain(label) for label in classes[places]]
    crowded = sum(map(len, names)) > 40
    ax.set_xticks(
        places, names, rotation=90 * crowded, fontsize="x-small" if len(names) > 20 else None
    )
    ax.set_yticks(places, names, fontsize="x-small" if len(names) > 20 else None)
    ax.set(xlabel="Predicted class", ylabel="True class", title=title)
    if len(classes) <= _MOST_NUMBERED:
        for (row, column), count in np.ndenumerate(confusion):
            colour = "white" if count > confusion.max() / 2 else "black"
            ax.text(
                column, row, str(count), ha="center", va="center", color=colour, fontsize="small"
            )
    return ax


def plot_curves(n_features: Array, errors: dict[str, Array], ax: Axes | None) -> Axes:
    """Solid lines cross from one view to the other; dashed ones stay in one."""
    ax = axes_or_new(ax)
    for name, curve in errors.items():
        ax.plot(n_features, curve, ".-" if "_" in name else ".--", label=_CURVE_NAMES[name])
    ax.set(xlabel="Features", ylabel="Held-out error", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def plot_null(null_errors: Array, error: float, p_value: float, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.hist(null_errors, bins="auto", label="Shuffled")
    ax.axvline(error, color="C3", label=f"Real (p = {p_value:.3g})")
    ax.set(xlabel="Held-out error", ylabel="Runs")
    ax.legend()
    return ax
