"""The bridge of each fold that leaves one pair out. x is the reference view, y the measured.

With c = n / (n - 1), leaving out the centred row z takes c zzᵀ from a scatter, and moves the mean by
-z / (n - 1). The row is then c z from its fold's mean. Results have the folds on their first axis.
With weights, the left-out row's is the unit: see `View.per`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from fastcross.bridges.regression import Regression
from fastcross.data.arrays import Array, Rows
from fastcross.linalg.downdates import (
    Spectra,
    along,
    downdated_pencils,
    downdated_spectra,
    downdated_whiteners,
    least_gaps,
)
from fastcross.linalg.tolerances import FOLD_ERROR, LEAST_KEPT, NoDowndateError
from fastcross.linalg.views import View, principal_axes, wanted_share
from fastcross.linalg.whitening import unit_scales

_SPARE_COMPONENTS = 2  # a fold can need more than the whole does, for one share of the variance


class Whitening(NamedTuple):
    weights: Array  # (folds, base, components), which take a fold's ridged scatter to 1
    sizes: Array  # the components that each fold has; its weights on the others are 0
    stable: Array


class Base:
    """A view's training rows in *base* coordinates, which are centred and the same for all folds.

    By default they are whitened, so that the ridged scatter is 1.
    """

    def __init__(self, view: View, rows: Rows, weights: Array | None = None) -> None:
        self.view, self.rows, self.n = view, rows, view.size
        self.weights = view.whitener if weights is None else weights
        self.encoder = view.encoder(self.weights) if view.span is None else None
        self.kept = self.weights.shape[1]
        self.c = self.n / (self.n - 1)

    def __getitem__(self, rows: slice) -> Array:
        if self.encoder:
            return self.encoder(self.rows[rows])
        assert self.view.span
        return self.view.span.coordinates[rows] @ self.weights

    @cached_property
    def directions(self) -> Array:
        """The way back from the base to the view's coordinates."""
        return self.view.loadings(self.weights)

    def free_share(self, z: Array) -> Array:
        """1 - h, where h is the row's leverage."""
        return 1 - 1 / self.n - np.vecdot(z, z)

    def whiten(self, z: Array) -> Whitening:
        weights, stable = downdated_whiteners(np.sqrt(self.c) * z)
        return Whitening(weights, np.full(len(z), self.kept), stable)

    def loadings(self, z: Array, weights: Array) -> Array:
        """The way back from `whiten`: each fold's ridged scatter times its weights."""
        return weights - self.c * z[:, :, None] * (z[:, None] @ weights)


class PrincipalBase(Base):
    """A base of all a view's principal axes. Each fold keeps the first few of its own."""

    def __init__(self, view: View, rows: Rows) -> None:
        if np.ndim(view.ridge) or view.count < 3:
            raise NoDowndateError
        self.values, axes = principal_axes(view.scatter, view.span)
        if view.span:
            self.values = self.values / view.unit
        super().__init__(view, rows, axes)
        self.directions, self.share = axes, wanted_share(view.pca)
        most = min(len(self.values), view.count - 2)
        self.kept = most if view.pca is None else min(view.components(self.values), most)
        self.solved = min(self.kept + _SPARE_COMPONENTS, most) if self.share else self.kept

    def axes(self, z: Array) -> Spectra:
        return downdated_spectra(self.values, np.sqrt(self.c) * z, self.solved, self.share)

    def whiten(self, z: Array) -> Whitening:
        values, axes, sizes, stable = self.axes(z)
        kept = np.arange(self.solved) < sizes[:, None]
        axes *= unit_scales((values + self.view.ridge) * kept)[:, None]
        return Whitening(axes, sizes, stable)

    def loadings(self, z: Array, weights: Array) -> Array:
        """The columns are orthogonal, so each goes back by the inverse of its length."""
        return weights * unit_scales(np.einsum("fbk,fbk->fk", weights, weights))[:, None] ** 2


class RegressionFolds:
    """LMMSE without PCA. With leverage h and residual e, the held-out estimate is x - e / (1 - h)."""

    def __init__(self, bridge: Regression, measured: Rows, reference: Rows) -> None:
        self.measured = Base(bridge.measured, measured)
        self.view, self.reference = bridge.reference, reference
        squares = self.view.scatter.diagonal()
        # Beyond these, a row is nearly all of a coordinate's scatter, and its residual cancels.
        self.limits = np.sqrt((1 - LEAST_KEPT) * squares / self.measured.c)
        self.limits[squares == 0] = np.inf

    def __call__(self, rows: slice) -> tuple[Array, Array, Array, Array]:
        """y in its base, x centred in its view's coordinates, 1 - h, and which folds are stable."""
        y, span = self.measured[rows], self.view.span
        x = span.coordinates[rows] if span else np.asarray(self.reference[rows]) - self.view.origin
        free = self.measured.free_share(y)
        return y, x, free, (free > LEAST_KEPT) & (np.abs(x) <= self.limits).all(axis=1)


class FoldBridges:
    """The canonical solution of each fold, with its components on the last axis.

    Attributes
    ----------
    y, x : the left-out pairs, in base coordinates
    regressed : the LMMSE estimate of x, less the fold's mean
    weights : (folds, base, components), which take x less the fold's mean to u
    estimate : ρv of the left-out row
    """

    y: Array
    x: Array
    regressed: Array
    weights: Array
    squared_correlations: Array
    stable: Array

    @cached_property
    def estimate(self) -> Array:
        return along(self.regressed, self.weights)

    def estimate_weights(self) -> Array:
        """(folds, base, components), which take y less the fold's mean to ρv."""
        raise NotImplementedError

    def loadings(self) -> Array:
        """(folds, base, components): the way back from u to x."""
        raise NotImplementedError


def _inside(squared_correlations: Array) -> Array:
    """The folds whose falling ρ² keep clear of 1 and of 0, as scores divide by ρ² and by 1 - ρ²."""
    return np.minimum(1 - squared_correlations[:, 0], squared_correlations[:, -1]) > FOLD_ERROR


class PencilFolds:
    """CCA without PCA. The base of x is all its canonical variates.

    There x has the scatter 1, and its residual from y has the scatter diag(poles), with the poles
    1 - ρ². A fold takes uuᵀ from the first and eeᵀ from the second, so that its weights a solve
    (diag(poles) - eeᵀ) a = (1 - ρ²)(1 - uuᵀ) a.
    """

    def __init__(
        self, bridge: Regression, measured: Rows, reference: Rows, components: int
    ) -> None:
        coupling = bridge.measured.whitener.T @ bridge.cross @ bridge.reference.whitener
        tall = len(coupling) >= coupling.shape[1]
        _, correlations, rotation = svd(coupling, full_matrices=not tall, check_finite=False)
        self.poles = np.ones(len(rotation))
        self.poles[: len(correlations)] -= correlations**2
        self.gain = coupling @ rotation.T
        self.components = min(components, bridge.measured.count - 2)
        if self.poles[0] < FOLD_ERROR or self.components < 1:
            raise NoDowndateError
        self.measured = Base(bridge.measured, measured)
        self.reference = Base(bridge.reference, reference, bridge.reference.whitener @ rotation.T)

    def __call__(self, rows: slice) -> FoldBridges:
        return _PencilBridges(self, self.measured[rows], self.reference[rows])


class _PencilBridges(FoldBridges):
    def __init__(self, folds: PencilFolds, y: Array, x: Array) -> None:
        self.folds, self.y, self.x = folds, y, x
        free, c = folds.measured.free_share(y), folds.measured.c
        self.error = (x - y @ folds.gain) / free[:, None]  # of the held-out estimate
        self.regressed = c * x - self.error
        e, u = self.error * np.sqrt(free)[:, None], np.sqrt(c) * x
        stable = np.minimum(free, folds.reference.free_share(x)) > LEAST_KEPT
        roots, self.weights, stable = downdated_pencils(folds.poles, e, u, folds.components, stable)
        self.weights *= np.sqrt(folds.measured.view.freedom(1))
        self.squared_correlations = 1 - roots
        self.stable = stable & _inside(self.squared_correlations)

    def estimate_weights(self) -> Array:
        lost = self.y[:, :, None] * (self.error[:, None] @ self.weights)
        return self.folds.gain @ self.weights - lost

    def loadings(self) -> Array:
        return self.folds.reference.loadings(
            self.x, self.weights
        ) / self.folds.measured.view.freedom(1)


class PrincipalFolds:
    """A bridge whose folds each whiten their own views, as they must after PCA.

    The singular values of a fold's whitened cross scatter are its ρ. ``cross`` is Syx in the views'
    coordinates. Without ``components``, the folds have only the LMMSE estimate.
    """

    def __init__(
        self, measured: Base, reference: Base, cross: Array, components: int | None
    ) -> None:
        self.measured, self.reference = measured, reference
        self.cross = reference.weights.T @ cross.T @ measured.weights
        self.components = components and min(components, measured.view.count - 2)

    def couplings(self, y: Array, x: Array, y_weights: Array, x_weights: Array) -> Array:
        """Each fold's cross scatter, Sxy - c xyᵀ, between its whitened views."""
        couplings = x_weights.mT @ (self.cross @ y_weights)
        couplings -= (
            along(self.measured.c * x, x_weights)[:, :, None] * along(y, y_weights)[:, None]
        )
        return couplings

    def __call__(self, rows: slice) -> FoldBridges:
        return _PrincipalBridges(self, self.measured[rows], self.reference[rows])


def separated(squared_correlations: Array, count: int) -> Array:
    """The folds in which none of the first ``count`` falling ρ² ties with the next."""
    squares = squared_correlations[:, : count + 1]
    return np.all(squares[:, :-1] - squares[:, 1:] > least_gaps(squares[:, :-1]), axis=1)


class _PrincipalBridges(FoldBridges):
    def __init__(self, folds: PrincipalFolds, y: Array, x: Array) -> None:
        self.y, self.x, self.unit = y, x, np.sqrt(folds.measured.view.freedom(1))
        self.y_weights, y_sizes, self.stable = folds.measured.whiten(y)
        c = folds.measured.c
        solved = along(along(c * y, self.y_weights), self.y_weights.mT)  # the fold's Syy⁻¹ (c y)
        self.regressed = solved @ folds.cross.T - c * x * np.vecdot(y, solved)[:, None]
        truncated, count = isinstance(folds.reference, PrincipalBase), folds.components
        if not (truncated or count):
            return
        x_weights, x_sizes, stable = folds.reference.whiten(x)
        self.x_loadings = folds.reference.loadings(x, x_weights)
        self.stable &= stable
        if truncated:
            self.regressed = along(along(self.regressed, x_weights), self.x_loadings.mT)
        if count:
            self.stable &= (y_sizes == folds.measured.kept) & (x_sizes == folds.reference.kept)
            self.couplings = folds.couplings(y, x, self.y_weights, x_weights)
            self.couplings[~self.stable] = 0
            left, correlations, _ = np.linalg.svd(self.couplings, full_matrices=False)
            self.rotation = left[:, :, :count]
            self.weights = x_weights @ self.rotation * self.unit
            self.squared_correlations = np.minimum(correlations[:, :count] ** 2, 1)
            self.stable &= _inside(self.squared_correlations) & separated(correlations**2, count)

    def estimate_weights(self) -> Array:
        return self.y_weights @ (self.couplings.mT @ self.rotation * self.unit)

    def loadings(self) -> Array:
        return self.x_loadings @ self.rotation / self.unit


def canonical_folds(
    bridge: Regression, measured: Rows, reference: Rows, components: int | None
) -> PencilFolds | PrincipalFolds:
    """The folds of a bridge that was fitted on these rows."""
    if components and bridge.measured.axes is None and bridge.reference.axes is None:
        return PencilFolds(bridge, measured, reference, components)
    if bridge.measured.count < 3:
        raise NoDowndateError
    y, x = (
        Base(view, rows) if view.axes is None else PrincipalBase(view, rows)
        for view, rows in ((bridge.measured, measured), (bridge.reference, reference))
    )
    return PrincipalFolds(y, x, bridge.cross, components)
