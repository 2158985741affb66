"""Cumulative match curves and ROC curves."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastcross.data.arrays import Array
from fastcross.plots.common import axes_or_new, plain

_LONGEST_LINEAR_AXIS = 300


class _RankLocator(MaxNLocator):
    """Round ranks, with the first in place of 0."""

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        return sorted({max(rank, 1) for rank in super().tick_values(vmin, vmax)})


def plot_cmc(cmc: Array, shuffled: Array | None, label: object, ax: Axes | None) -> Axes:
    """The share of probes found by each rank, and the same for shuffled pairs if there are any."""
    ax, name = axes_or_new(ax), plain(label)
    (line,) = ax.step(*_corners(cmc), where="post", label=name)
    if shuffled is not None:
        name += ", shuffled pairs"
        ax.step(*_corners(shuffled), "--", where="post", color=line.get_color(), label=name)
    ax.margins(x=0)  # there is no rank 0
    if len(cmc) > _LONGEST_LINEAR_AXIS:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(_RankLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return _finished(ax, "Rank", "Probes identified", "lower right")


def _corners(cmc: Array) -> tuple[Array, Array]:
    indices = np.union1d(np.flatnonzero(np.diff(cmc)) + 1, [0, len(cmc) - 1])
    return indices + 1, cmc[indices]


def plot_tradeoff(
    false: Array, true: Array, equal_error: float, label: object, ax: Axes | None
) -> Axes:
    """Rates of true against false accepts, on an axis that is logarithmic above the least false."""
    ax = axes_or_new(ax)
    ax.plot(false, true, label=f"{plain(label)} (equal error {equal_error:.1%})")
    least = min(false[false > 0].min(), 0.1)
    ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.4)
    ax.set_xlim(0, 1)
    return _finished(ax, "Rate of false accepts", "True accepts", "best")


def _finished(ax: Axes, across: str, up: str, corner: Literal["best", "lower right"]) -> Axes:
    ax.set(xlabel=across, ylabel=up, ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(True, alpha=0.3)
    # Passing the labels keeps one that starts with an underscore; unlabelled lines are "_child0".
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    ax.legend(lines, [str(line.get_label()) for line in lines], loc=corner)
    return ax
