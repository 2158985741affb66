"""The plot of canonical correlations."""

import numpy as np
from matplotlib.axes import Axes

from fastcross.data.arrays import Array
from fastcross.plots.common import axes_or_new, whole_ticks


def plot_correlations(correlations: Array, significant: int, ax: Axes | None) -> Axes:
    ax, numbers = axes_or_new(ax), np.arange(1, len(correlations) + 1)
    for part, colour, label in (
        (slice(significant), "C0", "Significant at 5%"),
        (slice(significant, None), "0.55", "Not significant"),
    ):
        if len(numbers[part]):
            ax.bar(numbers[part], correlations[part], color=colour, label=label)
    ax.set(xlabel="Component", ylabel="Canonical correlation", ylim=(0, 1))
    ax.set_xlim(0.4, len(correlations) + 0.6)  # there is no component 0
    whole_ticks(ax.xaxis)
    ax.legend()
    return ax
