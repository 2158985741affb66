"""The moments of a bridge's estimate and of its error, class by class."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator

from fastcross.bridges.linear import LMMSE
from fastcross.bridges.part import BridgePart
from fastcross.data.arrays import Array, Data
from fastcross.data.finite import Inputs
from fastcross.data.labels import class_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows, as_target
from fastcross.data.schema import Schema
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False, repr=False)
class EstimateMoments(Record):
    """The moments of the two views, of a bridge's estimate and of its error, class by class.

    In each, `means` and `covariances` have one entry per class, and ``total()`` describes all the
    rows.

    Attributes
    ----------
    measured : Moments
        Of the measured rows.
    reference : Moments
        Of the reference rows.
    estimate : Moments
        Of their estimates.
    error : Moments
        Of the estimates minus the reference rows.
    classes : ndarray of shape (n_classes,)
        The labels, sorted.

    See Also
    --------
    estimate_moments : Returns this.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import estimate_moments
    >>> X, y = load_iris(return_X_y=True)
    >>> moments = estimate_moments(X[:, 2:], y, reference=X[:, :2])
    >>> moments.classes, moments.estimate.covariances.shape
    (array([0, 1, 2]), (3, 2, 2))
    """

    measured: Moments
    reference: Moments
    estimate: Moments
    error: Moments

    @property
    def classes(self) -> Array:
        assert self.measured.labels is not None
        return self.measured.labels

    def __repr__(self) -> str:
        return (
            f"EstimateMoments(rows={self.measured.count}, classes={len(self.classes)}, "
            f"measured={self.measured.width}, reference={self.reference.width})"
        )


def estimate_moments(
    measured: Data, y: Data, *, reference: Data, bridge: BaseEstimator | None = None
) -> EstimateMoments:
    """Compute each class's mean and covariance of a bridge's estimate, and of its error.

    They show how the bridge draws the classes together. With its matrix G, the estimates of class c
    have the mean μx + G (μy,c - μy) and the covariance G Py,c Gᵀ, for the reference view x and the
    measured view y.

    Parameters
    ----------
    measured : array-like of shape (n_samples, n_measured_features)
        The measured view of the pairs.
    y : array-like of shape (n_samples,)
        Their labels.
    reference : array-like of shape (n_samples, n_reference_features)
        Their reference view.
    bridge : LMMSE, CCA or GridBridge, default=None
        None is ``LMMSE()``, and the thesis's is ``LMMSE(ridge=0)``. A copy is fitted to the pairs,
        unless it is wrapped in scikit-learn's ``FrozenEstimator``.

    Returns
    -------
    EstimateMoments
        The moments of both views, of the estimate and of its error.

    See Also
    --------
    forecast : The error rate that follows.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, tables 3.1 and 3.2.

    Examples
    --------
    The bias of each species' estimated sepal length:

    >>> from sklearn.datasets import load_iris
    >>> from fastcross import LMMSE, estimate_moments
    >>> X, y = load_iris(return_X_y=True)
    >>> moments = estimate_moments(X[:, 2:], y, reference=X[:, :2], bridge=LMMSE(ridge=0))
    >>> moments.error.means[:, 0].round(2)
    array([-0.1 ,  0.14, -0.04])
    """
    part = BridgePart.of(LMMSE() if bridge is None else bridge)
    if not part.native:
        raise ValueError(f"bridge must be an LMMSE, a CCA or a GridBridge, not {part.estimator!r}")
    measured, y, reference = aligned(measured=measured, y=y, reference=reference)
    rows, target = as_rows(measured, "measured"), as_target(reference)[0]
    schema = Schema.of(measured, rows)
    schemas = schema, part.reference_schema(schema, rows, reference)
    schemas[1].check(reference, target, "reference", "the bridge's reference view")
    check_same_length(measured=rows, reference=target)
    labels, edge = class_labels(y, measured=rows), rows.shape[1]
    check_memory(4 * (edge + target.shape[1]) ** 2, "the covariances", "use fewer features")
    with Inputs(measured=rows, reference=target), serial_blas():
        joint = Moments.of_views([rows, target], labels)
        widths, pairs = (edge, target.shape[1]), None
        if not part.frozen:
            tall = joint.count > max(widths)
            pairs = Sample(widths, "full", joint.total()) if tall else Sample.of([rows, target])
        estimator = part.solve(pairs, schemas).estimate.merged()
        in_y, in_x = (
            replace(joint, means=joint.means[:, view], scatter=joint.scatter[:, view, view])
            for view in (slice(edge), slice(edge, None))
        )
        means, gain = estimator(in_y.means), estimator.matrix
        scatter = gain.T @ in_y.scatter @ gain
        shared = gain.T @ joint.scatter[:, :edge, edge:]
    error_scatter = scatter + in_x.scatter - shared - shared.mT
    squares = np.einsum("...ii->...i", error_scatter)
    squares.clip(0, out=squares)  # where the estimate is exact, rounding can go either way
    return EstimateMoments(
        in_y,
        in_x,
        replace(in_x, means=means, scatter=scatter),
        replace(in_x, means=means - in_x.means, scatter=error_scatter),
    )
