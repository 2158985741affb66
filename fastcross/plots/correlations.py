"""The plot of canonical correlations."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastcross.plots.common import axes_or_new
from fastcross.validation import Array


def plot_correlations(correlations: Array, significant: int, ax: Axes | None) -> Axes:
    ax, places = axes_or_new(ax), np.arange(1, len(correlations) + 1)
    for part, label in (
        (slice(significant), "Significant at 5%"),
        (slice(significant, None), "Not significant"),
    ):
        if len(places[part]):
            ax.bar(places[part], correlations[part], label=label)
    ax.set(xlabel="Component", ylabel="Canonical correlation", ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax
