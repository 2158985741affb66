"""Plots of feature scores, shape clusters, principal components and comparisons of selectors."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.cluster.hierarchy import leaves_list

from fastcross.data.arrays import Array
from fastcross.plots.common import axes_or_new, legend_above, name_ticks, whole_ticks

_MOST_NAMES = 40
_CHOSEN, _OTHER = "C1", "0.55"


def plot_scores(
    scores: Array, support: Array, names: Sequence[str], quantity: str, ax: Axes | None
) -> Axes:
    """A dot per feature, in the order of the columns. Infinite scores sit on the top edge."""
    ax, finite = axes_or_new(ax), np.isfinite(scores)
    small = 6 if len(scores) <= 100 else 2
    for shown, colour, size, label in (
        (~support, _OTHER, small, "Dropped"),
        (support, _CHOSEN, 6, "Kept"),
    ):
        across = np.flatnonzero(shown & finite)
        ax.plot(across, scores[across], "o", color=colour, markersize=size, label=label)
        if len(across := np.flatnonzero(shown & ~finite)):
            ax.plot(
                across, np.ones(len(across)), "^", color=colour, label=f"{label}, infinite",
                transform=ax.get_xaxis_transform(), clip_on=False,
            )  # fmt: skip
    if len(scores) <= _MOST_NAMES:
        _name_features(ax, support, names)
    if scores.dtype.kind == "i":
        whole_ticks(ax.yaxis)
    ax.set(xlabel="Feature", ylabel=quantity[0].upper() + quantity[1:])
    ax.set_xlim(-0.5 - len(scores) / 50, 1.02 * len(scores) - 0.5)
    legend_above(ax)
    return ax


def _name_features(ax: Axes, support: Array, names: Sequence[str]) -> None:
    name_ticks(ax, range(len(names)), names)
    for label, kept in zip(ax.get_xticklabels(), support, strict=True):
        label.set_fontweight("bold" if kept else "normal")


def plot_dendrogram(tree: Array, support: Array, names: Sequence[str], ax: Axes | None) -> Axes:
    """A linkage matrix, cut into one cluster per kept leaf. No recursion, so any depth is drawn."""
    if not len(tree):
        raise ValueError("a dendrogram needs at least two features that are not constant")
    ax, count, leaves = axes_or_new(ax), len(names), leaves_list(tree)
    x, y = np.empty(2 * count - 1), np.concatenate([np.zeros(count), tree[:, 2]])
    x[leaves] = np.arange(count)
    links = []
    for node, (a, b) in enumerate(tree[:, :2].astype(int), count):
        x[node] = (x[a] + x[b]) / 2
        links.append([(x[a], y[a]), (x[a], y[node]), (x[b], y[node]), (x[b], y[b])])
    inside = count - int(support.sum())
    colours = ["C0"] * inside + [_OTHER] * (len(tree) - inside)
    ax.add_collection(
        LineCollection(links, colors=colours, linewidths=1.2 if count <= 100 else 0.5)
    )
    if inside < len(tree):
        ax.axhline(y[count + inside - 1 : count + inside + 1].mean(), c="k", ls=":", label="Cut")
    ax.plot(x[:count][support], y[:count][support], "o", color=_CHOSEN, clip_on=False, label="Kept")
    if count <= _MOST_NAMES:
        _name_features(ax, support[leaves], [names[leaf] for leaf in leaves])
    else:
        ax.set_xticks([])
    ax.set(xlabel="Feature", ylabel="Distance between shapes")
    ax.set(xlim=(-1, count), ylim=(0, 1.05 * y[-1] or 1))
    legend_above(ax)
    return ax


def plot_variances(shares: Array, ax: Axes | None) -> Axes:
    ax, numbers = axes_or_new(ax), np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, label="Each")
    ax.plot(numbers, shares.cumsum(), ".-", color=_CHOSEN, label="Running total")
    whole_ticks(ax.xaxis)
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.03))
    ax.set_xlim(0.4, len(shares) + 0.6)  # there is no component 0
    ax.legend()
    return ax


def plot_comparison(
    names: Sequence[str], independent: Array, dependent: Array, ax: Axes | None
) -> Axes:
    """Two bars per selector for its scores, and a dot for each data set's."""
    ax = axes_or_new(ax)
    for offset, scores, kind in (-0.2, independent, "independent"), (0.2, dependent, "dependent"):
        across = np.arange(len(names)) + offset
        ax.bar(across, scores.mean(axis=1), 0.38, label=f"Classifier-{kind}")
        label = "One data set" if offset > 0 else None
        ax.plot(across.repeat(scores.shape[1]), scores.ravel(), "k.", label=label)
    name_ticks(ax, range(len(names)), names)
    ax.set(ylabel="Score (%)", ylim=(0, 103))
    legend_above(ax)
    return ax
