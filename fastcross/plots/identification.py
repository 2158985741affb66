"""Cumulative match curves and ROC curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastcross.plots.common import axes_or_new, plain

_LONGEST_LINEAR_AXIS = 300


class _RankLocator(MaxNLocator):
    """Round ranks, with the first in place of 0."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return np.unique(np.maximum(super().tick_values(vmin, vmax), 1))


def plot_cmc(result: Any, ax: Axes | None = None, label: Any = None) -> Axes:
    """The curve of an `Identification`, with that of its shuffled pairs if it has them."""
    ax, name = axes_or_new(ax), plain(result.protocol if label is None else label)
    (line,) = ax.step(*_corners(result), where="post", label=name)
    if result.shuffled:
        name += ", shuffled pairs"
        ax.step(*_corners(result.shuffled), "--", where="post", color=line.get_color(), label=name)
    ax.margins(x=0)  # there is no rank 0
    if result.gallery_size > _LONGEST_LINEAR_AXIS:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(_RankLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return _finished(ax, "Rank", "Probes identified", "lower right")


def _corners(result: Any) -> tuple[Any, Any]:
    ranks = np.union1d(result.ranks, [1, result.gallery_size])
    return ranks, result.cmc[ranks - 1]


def plot_tradeoff(curve: Any, ax: Axes | None = None, label: Any = None) -> Axes:
    """A `Tradeoff`, on an axis that is logarithmic above its smallest rate of false accepts."""
    ax, name = axes_or_new(ax), plain(curve.task if label is None else label)
    false = curve.false_accept_rate
    ax.plot(
        false, curve.true_accept_rate, label=f"{name} (equal error {curve.equal_error_rate:.1%})"
    )
    least = min(false[false > 0].min(), 0.1)
    ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.4)
    ax.set_xlim(0, 1)
    return _finished(ax, "Rate of false accepts", "True accepts", "best")


def _finished(ax: Axes, across: str, up: str, corner: Any) -> Axes:
    ax.set(xlabel=across, ylabel=up, ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(True, alpha=0.3)
    # Passing the labels keeps one that starts with an underscore; unlabelled lines are "_child0".
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    ax.legend(lines, [str(line.get_label()) for line in lines], loc=corner)
    return ax
