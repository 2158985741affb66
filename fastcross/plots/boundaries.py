"""Decision boundaries in the plane of two features."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.finite import check_finite
from fastcross.data.labels import as_labels, encode_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.tables import Names, are_text, check_same_columns, column_names, framed
from fastcross.plots.common import axes_or_new, plain
from fastcross.runtime.checks import check_count

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_LINES = {"black": "-", "red": ":", "purple": "--", "grey": "-."}
_MARKERS = "o^sDvP*"  # seven, so that they come round out of step with the ten colours
_MOST_NAMED = 20  # classes in the legend
_BORDER = 0.1  # of the range of the rows


def plot_boundaries(
    classifier: object, X: Data, y: Data = None, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Draw rows of two features, and the lines at which a classifier changes its answer.

    It needs matplotlib, which the ``plots`` extra installs.

    Parameters
    ----------
    classifier : classifier, or mapping of name to classifier
        Fitted, and of any library. Several are drawn together.
    X : array-like of shape (n_samples, 2)
        The rows, which set the extent of the plot. A frame's columns name the axes.
    y : array-like of shape (n_samples,), default=None
        Their labels, which colour them.
    resolution : int, default=300
        The number of points along each side of the grid that is classified.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    plot_separability : How far apart the classes are, in any number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import QuadraticClassifier, plot_boundaries
    >>> X, y = load_iris(return_X_y=True)
    >>> petals = X[:, 2:]
    >>> ax = plot_boundaries(QuadraticClassifier().fit(petals, y), petals, y)
    """
    X, y = aligned(X=X, y=y)
    rows, names = np.asarray(as_rows(X, "X"), np.float64), column_names(X)
    if rows.shape[1] != 2:
        raise ValueError(f"X has {rows.shape[1]} features, but boundaries are drawn for 2")
    check_finite(rows, "X")
    labels = None if y is None else as_labels(y, "y")
    check_same_length(X=rows, y=labels)
    side = max(check_count(resolution, "resolution", 4000, "points along a side"), 2)
    border = _BORDER * np.where(np.ptp(rows, axis=0) > 0, np.ptp(rows, axis=0), 1)
    across, up = np.linspace(rows.min(axis=0) - border, rows.max(axis=0) + border, side).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    named = classifier if isinstance(classifier, Mapping) else {"Boundary": classifier}
    fields_of_each = [_margins(each, grid, names) for each in named.values()]

    ax = axes_or_new(ax)
    legend = _scatter(ax, rows, labels)
    for name, fields, (colour, style) in zip(named, fields_of_each, cycle(_LINES.items())):
        for field in fields:
            ax.contour(across, up, field.reshape(side, side), [0], colors=colour, linestyles=style)
        (sample,) = ax.plot([], [], color=colour, linestyle=style)
        legend.append((sample, plain(name)))
    ax.legend([handle for handle, _ in legend], [text for _, text in legend], fontsize="small")
    xlabel, ylabel = map(
        plain, names if are_text(names) else [f"Feature {n}" for n in names or (0, 1)]
    )
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=across[[0, -1]], ylim=up[[0, -1]])
    return ax


def _scatter(ax: Axes, rows: Array, labels: Array | None) -> list[tuple[Artist, str]]:
    across, up = rows.T
    if labels is None:
        ax.scatter(across, up, s=16, color="grey")
        return []
    classes, codes = encode_labels(labels)
    legend: list[tuple[Artist, str]] = [
        (ax.scatter(across[codes == code], up[codes == code], s=16, marker=marker), plain(label))
        for (code, label), marker in zip(enumerate(classes), cycle(_MARKERS))
    ]
    return legend if len(legend) <= _MOST_NAMED else []


def _margins(classifier: object, grid: Array, names: Names) -> list[Array]:
    """For each class that wins somewhere, its lead over the best other class at each point.

    Probabilities give smooth lines, so they are used if they agree with the predictions.
    """
    if not hasattr(classifier, "predict"):
        raise ValueError(f"classifier must be a fitted classifier, not {classifier!r}")
    schema = Schema.known_to(classifier)
    fitted = schema.names if schema else None
    check_same_columns(names, "X", fitted, "the classifier")
    points = framed(grid, fitted)
    winners, codes = encode_labels(np.asarray(classifier.predict(points)))
    if len(winners) < 2:
        return []
    scores = codes[:, None] == np.arange(len(winners))
    if hasattr(classifier, "predict_proba") and hasattr(classifier, "classes_"):
        columns = [list(classifier.classes_).index(winner) for winner in winners]
        shares = np.asarray(classifier.predict_proba(points))[:, columns]
        scores = shares if (shares.argmax(axis=1) == codes).all() else scores
    second, first = np.sort(scores, axis=1)[:, -2:].T.astype(np.float64)
    tiny = np.finfo(np.float64).tiny  # breaks ties as the classifier did
    fields = [
        np.where(codes == code, first - second + tiny, scores[:, code] - first - tiny)
        for code in range(len(winners))
    ]
    return fields[:1] if len(fields) == 2 else fields
