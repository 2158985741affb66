"""The divergence between each two classes of labelled rows."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.class_models import ClassModel
from fastcross.classifiers.discriminants import class_factors
from fastcross.data.arrays import Array, Data
from fastcross.data.finite import Inputs
from fastcross.data.labels import as_labels, distinct_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.tables import by_column, column_names
from fastcross.linalg.sample import Sample
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.blas import blas_for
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
    """The `divergence` between the Gaussians that `QuadraticClassifier` fits to the classes.

    Parameters
    ----------
    X, y : rows and their labels
    measure, alpha, samples, seed : as for `divergence`
    ridge, ridge_rows : as for `QuadraticClassifier`; ``ridge=0`` is the textbook method

    Returns
    -------
    (classes, classes), in the order of the sorted labels. Row a, column b is from a to b.
    """
    chosen = as_measure(measure, alpha, samples, seed)
    X, y = aligned(X=X, y=y)
    ridge = by_column(ridge, column_names(X), "ridge")
    rows, labels = as_rows(X, "X"), as_labels(y, "y")
    check_same_length(X=rows, y=labels)
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError("y is continuous, and separability needs classes")
    with Inputs(X=rows), blas_for(min(rows.shape)):
        model = ClassModel.fit(Sample.of([rows], labels), ridge, ridge_rows, None)
        classes = len(model.labels)
        check_memory(_TABLES * classes**2, f"all pairs of {classes:,} classes", "use fewer classes")
        return divergence_table(_class_pairs(model), chosen)


def plot_separability(
    X: Data, y: Data, measure: str = "bhattacharyya", ridge: ArrayLike = "auto", *,
    ax: "Axes | None" = None, **options: Any,
) -> "Axes":  # fmt: skip
    """A heat map of ``separability(X, y, measure, ridge, **options)``, without its diagonal."""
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


def _class_pairs(model: ClassModel) -> AllPairs:
    _, means, covariances, remainder = model.in_support()
    factors, singular = class_factors(covariances, model.ridged)
    if len(singular):
        raise UnsolvableError(
            f"the covariance of class {model.labels.tolist()[singular[0]]!r} is singular, so its "
            "divergences are infinite or undefined. Use ridge='auto' or a larger ridge"
        )
    # Outside the span of wide rows a class has only its ridge, over its divisor.
    outside = remainder.features if remainder else 0
    return AllPairs(means, covariances, factors, outside, 1 / model.divisors)
