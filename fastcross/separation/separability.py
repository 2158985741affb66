"""The divergence between each two classes of labelled rows."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.choice import ClassChoice, Options
from fastcross.classifiers.class_models import ClassModel
from fastcross.classifiers.discriminants import class_factors
from fastcross.classifiers.parameters import ClassSolver, is_auto
from fastcross.data.arrays import Array, Data
from fastcross.data.finite import Inputs
from fastcross.data.labels import as_labels, distinct_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.tables import by_column, column_names
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import screened_sample
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.memory import check_memory
from fastcross.separation.divergences import Measure, as_measure
from fastcross.separation.gaussian_pairs import AllPairs
from fastcross.separation.jensen_shannon import SAMPLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLES = 8  # the most (classes, classes) arrays that a measure holds at once


def separability(
    X: Data,
    y: Data,
    measure: str = "bhattacharyya",
    ridge: ArrayLike = "auto",
    *,
    ridge_rows: float | Literal["auto"] = "auto",
    alpha: float | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Array:
    """Measure the divergence between the Gaussians of each two classes.

    Fitted Gaussians differ by sampling noise even where the classes do not. With ``ridge="auto"``
    they are shrunk as far as best describes held-out rows, and each divergence keeps only the share
    of it that held-out rows bear out.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels.
    measure : str, default="bhattacharyya"
        One of the measures of `divergence`.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of each class's scatter matrix. 0 is the textbook method.
    ridge_rows : "auto" or float, default="auto"
        The number of rows that the ridge stands for, as in `QuadraticClassifier`.
    alpha : float, default=None
        Chernoff's exponent, in (0, 1), or Rényi's order, above 0. Only for those two measures.
    samples : int, default=8192
        For "jensen-shannon": the number of points drawn from each Gaussian.
    seed : int, default=0
        Seeds those points.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        In the order of the sorted labels. Row a, column b is the measure from class a to class b.

    See Also
    --------
    plot_separability : Draw the table.
    error_bounds : The error that its Bhattacharyya distances allow.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import separability
    >>> separability(*load_iris(return_X_y=True), ridge=0).round(1)
    array([[ 0. , 13.3, 25. ],
           [13.3,  0. ,  2. ],
           [25. ,  2. ,  0. ]])
    """
    chosen = as_measure(measure, alpha, samples, seed)
    X, y = aligned(X=X, y=y)
    ridge = by_column(ridge, column_names(X), "ridge")
    rows, labels = as_rows(X, "X"), as_labels(y, "y")
    check_same_length(X=rows, y=labels)
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError("y is continuous, and separability needs classes")
    with Inputs(X=rows), serial_blas():
        sample = screened_sample(rows, labels) if is_auto(ridge) else Sample.of([rows], labels)
        solver = ClassSolver(
            sample, ridge, ridge_rows, degrees_of_freedom=np.inf,
            options=Options(units=("own",), goal="densities"),
        )  # fmt: skip
        classes = len(solver.labels)
        check_memory(_TABLES * classes**2, f"all pairs of {classes:,} classes", "use fewer classes")
        model = solver.model()
        signal = _signal_shares(model, solver.choice) if solver.choice else None
        return divergence_table(_class_pairs(model, signal), chosen)


def plot_separability(
    X: Data, y: Data, measure: str = "bhattacharyya", ridge: ArrayLike = "auto", *,
    ax: "Axes | None" = None, **options: Any,
) -> "Axes":  # fmt: skip
    """Draw a heat map of the divergences between the classes.

    It needs matplotlib, which the ``plots`` extra installs.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their labels.
    measure : str, default="bhattacharyya"
        One of the measures of `divergence`.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of each class's scatter matrix. 0 is the textbook method.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    **options : dict
        Passed to `separability`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    separability : The numbers.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import plot_separability
    >>> ax = plot_separability(*load_iris(return_X_y=True))
    """
    from fastcross.plots.class_table import plot_class_table

    table = separability(X, y, measure, ridge, **options)
    np.fill_diagonal(table, np.nan)
    ax = plot_class_table(table, distinct_labels(as_labels(y, "y")), measure.title(), "{:.3g}", ax)
    ax.set(xlabel="To class", ylabel="From class")
    return ax


def divergence_table(pairs: AllPairs, measure: Measure) -> Array:
    """The measure from each Gaussian, down, to each other, across."""
    forward = measure.of(pairs) if len(pairs.first) else np.empty(0)
    one_way = measure.symmetric or not len(pairs.first)
    return pairs.matrix(forward, forward if one_way else measure.of(pairs.reversed()), measure.same)


def _signal_shares(model: ClassModel, choice: ClassChoice) -> Array:
    """For each two classes, their divergence on held-out rows over that on the same rows when fitted.

    The symmetric Kullback–Leibler divergence is the mean of ln(a / b) over the rows of a, plus that of
    ln(b / a) over the rows of b. On held-out rows it is 0 on average if the classes are the same.
    """
    rows, codes, held_out = choice.held_out()
    counts = np.bincount(codes, minlength=len(model.labels))
    if not len(rows):
        return np.ones((len(counts), len(counts)))

    def divergences(log_densities: Array) -> Array:
        means = np.zeros((len(counts), len(counts)))
        np.add.at(means, codes, log_densities / counts[codes, None])
        ratios = means.diagonal()[:, None] - means
        return ratios + ratios.T

    borne_out = divergences(held_out)
    fitted = divergences(model.discriminant().scores(rows) - model.log_priors)
    known = (np.outer(counts, counts) > 0) & (fitted > np.maximum(borne_out, 0))
    return np.divide(borne_out.clip(0), fitted, out=np.ones(fitted.shape), where=known)


def _class_pairs(model: ClassModel, signal: Array | None) -> AllPairs:
    _, (means, scatter, ridge), remainder = model.in_support()
    covariances = model.weights.covariances(scatter, ridge)
    factors, singular = class_factors(covariances, model.ridged)
    if len(singular):
        raise UnsolvableError(
            f"the covariance of class {model.labels.tolist()[singular[0]]!r} is singular, so its "
            "divergences are infinite or undefined. Use ridge='auto' or a larger ridge"
        )
    outside = (
        remainder.features if remainder else 0
    )  # where a class of wide rows has only its ridge
    if model.pooled:  # divergences are then those of the whitened means
        means, width = (means - means[0]) @ factors[0].T, means.shape[1]
        means = means @ np.linalg.qr(means.T)[0] if len(means) < width else means
        factors = covariances = np.tile(np.eye(means.shape[1]), (len(means), 1, 1))
    return AllPairs(
        means, covariances, factors, outside, model.weights.ridge * np.ones(len(means)), signal
    )
