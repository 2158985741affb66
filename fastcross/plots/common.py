"""What every plot needs."""

from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def plain(label: Any) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")
