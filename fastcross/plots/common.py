"""What every plot needs."""

from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def plain(label: Any) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def name_ticks(ax: Axes, places: Any, labels: Any) -> None:
    """Users' labels along the x axis, slanted if they would collide."""
    names = [plain(label) for label in labels]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **(slant if max(map(len, names)) * len(names) > 40 else {}))
