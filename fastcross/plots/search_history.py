"""The course of a subset search."""

from matplotlib.axes import Axes

from fastcross.plots.common import axes_or_new, whole_ticks

Point = tuple[int, float]  # a subset's size and score


def plot_search(
    steps: list[Point], best: list[Point], chosen: Point, measure: str, unit: str, ax: Axes | None
) -> Axes:
    ax = axes_or_new(ax)
    ax.plot(*zip(*steps, strict=True), ".:", color="0.55", label="Steps taken")
    ax.plot(*zip(*best, strict=True), "o-", markersize=4, label="Best of each size")
    ax.plot(*chosen, "o", markersize=12, fillstyle="none", color="C3", label="Chosen")
    whole_ticks(ax.xaxis)
    ax.set(xlabel=f"Number of {unit}", ylabel=measure[0].upper() + measure[1:])
    ax.legend()
    return ax
