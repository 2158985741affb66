"""What every plot needs.

``help(fastcross)`` and ``from fastcross import *`` load the public plots, and must work without
matplotlib. So those modules, and this one, import it only to draw.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_MOST_LEVEL = 40  # characters that fit side by side under the axes
_MOST_SLANTED = 20  # names


def axes_or_new(ax: Axes | None) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def plain(label: object) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def name_ticks(ax: Axes, ticks: Sequence[int], labels: Iterable[object]) -> None:
    """Users' labels along the x axis, turned as far as keeps them apart."""
    names = [plain(label) for label in labels]
    ax.set_xticks(ticks, names)
    if len(names) > _MOST_SLANTED:
        ax.set_xticklabels(names, rotation=90, size="small")
    elif max(map(len, names)) * len(names) > _MOST_LEVEL:
        ax.set_xticklabels(names, rotation=45, size="small", ha="right", rotation_mode="anchor")


def whole_ticks(axis: Axis) -> None:
    """Ticks for an axis that counts, even if it spans only one number."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def legend_above(ax: Axes) -> None:
    """For plots that leave no corner free."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1.01), ncols=4, frameon=False)
