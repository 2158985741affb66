"""Plots of held-out results."""

from matplotlib.axes import Axes

from fastcross.data.arrays import Array
from fastcross.plots.class_table import plot_class_table
from fastcross.plots.common import axes_or_new, whole_ticks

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
    """Whole numbers are counts of rows, and fractions are shares of the true class."""
    if confusion.dtype.kind == "f":
        ax = plot_class_table(100 * confusion, classes, "% of the true class", "{:.1f}", ax)
    else:
        ax = plot_class_table(confusion, classes, "Rows", "{}", ax)
    ax.set(xlabel="Predicted class", ylabel="True class", title=title)
    return ax


def plot_curves(n_features: Array, errors: dict[str, Array], ax: Axes | None) -> Axes:
    """Solid lines cross from one view to the other; dashed ones stay in one."""
    ax = axes_or_new(ax)
    for name, curve in errors.items():
        ax.plot(n_features, curve, ".-" if "_" in name else ".--", label=_CURVE_NAMES[name])
    ax.set(xlabel="Features", ylabel="Held-out error", ylim=(0, None))
    whole_ticks(ax.xaxis)
    ax.legend()
    return ax


def plot_null(null_errors: Array, error: float, p_value: float, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    ax.hist(null_errors, bins="auto", label="Shuffled")
    ax.axvline(error, color="C3", label=f"Real (p = {p_value:.3g})")
    ax.set(xlabel="Held-out error", ylabel="Runs")
    whole_ticks(ax.yaxis)
    ax.legend()
    return ax


def plot_reliability(
    confidence: Array, accuracy: Array, counts: Array, intervals: Array, ax: Axes | None
) -> Axes:
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", label="Calibrated")
    ax.errorbar(
        confidence, accuracy, abs(intervals - accuracy), fmt="o", label="Held out, 95% interval"
    )
    for x, top, count in zip(confidence, intervals[1], counts, strict=True):
        ax.annotate(
            f"{count:,}", (x, top), (0, 5), textcoords="offset points", ha="center", size="small"
        )
    ax.set(
        xlabel="Confidence",
        ylabel="Accuracy (numbers are counts of rows)",
        xlim=(0, 1.05),
        ylim=(-0.02, 1.08),
    )
    ax.legend(loc="upper left")
    return ax
