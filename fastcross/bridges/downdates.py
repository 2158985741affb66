"""The bridge of each fold: a regression that loses a pair, or canonical variates that do."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import eigh, svd

from fastcross.bridges.regression import Regression
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.secular import largest_of_downdate, lowest_of_pencil
from fastcross.linalg.downdates import downdated_whiteners
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError
from fastcross.linalg.views import View, principal_axes, wanted_variance

_LEAST_SQUARED_CORRELATION = 1e-9  # and the least 1 - ρ²


class Base:
    """A view's training rows in *base* coordinates, which are centred and the same for all folds.

    By default they are whitened, so that the ridged scatter is 1.
    """

    def __init__(self, view: View, rows: Rows, weights: Array | None = None) -> None:
        self.view, self.rows, self.n = view, rows, view.count
        self.weights = view.whitener if weights is None else weights
        self.encoder = view.encoder(self.weights) if view.span is None else None
        self.c = self.n / (self.n - 1)

    def __getitem__(self, rows: slice) -> Array:
        if self.encoder:
            return self.encoder(self.rows[rows])
        assert self.view.span
        return self.view.span.coordinates[rows] @ self.weights

    @cached_property
    def directions(self) -> Array:
        return self.view.loadings(self.weights)

    def free_share(self, z: Array) -> Array:
        """1 - h, where h is the row's leverage."""
        return 1 - 1 / self.n - np.vecdot(z, z)

    def whiten(self, z: Array) -> tuple[Array, Array, Array]:
        """For each fold: weights that whiten its view, the directions back, and whether it is stable."""
        e = np.sqrt(self.c) * z
        weights, kept = downdated_whiteners(e)
        return weights, weights - e[:, :, None] * (e[:, None] @ weights), kept > LEAST_KEPT


class PrincipalBase(Base):
    """A view with PCA. Its base is all its principal axes, of which each fold keeps its own first few."""

    def __init__(self, view: View, rows: Rows, wanted: Any) -> None:
        if np.ndim(view.ridge) or view.axes is None:
            raise NoDowndateError
        self.values, axes = principal_axes(view.scatter, view.span)
        super().__init__(view, rows, axes)
        self.kept, self.wanted = min(view.axes.shape[1], view.count - 2), wanted
        self.directions = axes

    def axes(self, z: Array) -> tuple[Array, Array, Array]:
        """For each fold: its eigenvalues, its axes, and whether it is stable."""
        values, axes, stable = largest_of_downdate(self.values, np.sqrt(self.c) * z, self.kept)
        stable &= (values > LEAST_KEPT * self.values[: self.kept]).all(axis=1)
        needed = wanted_variance(self.wanted, self.values.sum() - self.c * np.vecdot(z, z))
        if needed is not None:  # a fold can need another number of components
            stable &= (values[:, :-1].sum(axis=1) < needed) & (values.sum(axis=1) >= needed)
        return values, axes, stable

    def whiten(self, z: Array) -> tuple[Array, Array, Array]:
        values, axes, stable = self.axes(z)
        roots = np.sqrt(np.where(stable[:, None], values, 1) + self.view.ridge)[:, None]
        return axes / roots, axes * roots, stable


def base_of(view: View, rows: Rows, pca: Any = None) -> Base:
    return Base(view, rows) if view.axes is None else PrincipalBase(view, rows, pca)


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


def along(rows: Array, weights: Array) -> Array:
    """Each row under its own fold's weights."""
    return (rows[:, None] @ weights)[:, 0]


class PencilFolds:
    """CCA without PCA. In the full canonical base, a fold's 1 - ρ² are the roots of a secular equation."""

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
        if self.poles[0] < _LEAST_SQUARED_CORRELATION or self.components < 1:
            raise NoDowndateError
        self.measured = Base(bridge.measured, measured)
        self.reference = Base(bridge.reference, reference, bridge.reference.whitener @ rotation.T)

    def __call__(self, rows: slice) -> FoldBridges:
        return _PencilBridges(self, self.measured[rows], self.reference[rows])


class _PencilBridges(FoldBridges):
    """A fold's weights a solve (diag λ - eeᵀ) a = (1 - ρ²)(1 - uuᵀ) a, where λ are the poles.

    e eᵀ is what the residual scatter loses, and u uᵀ what the reference view's does.
    """

    def __init__(self, folds: PencilFolds, y: Array, x: Array) -> None:
        self.y, self.x, self.gain = y, x, folds.gain
        self.n, self.c = folds.measured.n, folds.measured.c
        free = folds.measured.free_share(y)
        self.error = (x - y @ self.gain) / free[:, None]
        self.regressed = self.c * x - self.error
        e, u = self.error * np.sqrt(free)[:, None], np.sqrt(self.c) * x
        self.stable = np.minimum(free, folds.reference.free_share(x)) > LEAST_KEPT
        roots, self.weights, certified = lowest_of_pencil(folds.poles, e, u, folds.components)
        for fold in np.flatnonzero(self.stable & ~certified):  # as at repeated correlations
            left = np.diag(folds.poles) - np.outer(e[fold], e[fold])
            right = np.eye(len(left)) - np.outer(u[fold], u[fold])
            values, vectors = eigh(left, right, check_finite=False)
            roots[fold] = values[: folds.components]
            self.weights[fold] = vectors[:, : folds.components]
        self.weights *= np.sqrt(self.n - 2)
        self.squared_correlations = 1 - roots
        self.stable &= np.minimum(roots[:, 0], 1 - roots[:, -1]) > _LEAST_SQUARED_CORRELATION

    def estimate_weights(self) -> Array:
        return self.gain @ self.weights - self.y[:, :, None] * (self.error[:, None] @ self.weights)

    def loadings(self) -> Array:
        lost = self.c * self.x[:, :, None] * (self.x[:, None] @ self.weights)
        return (self.weights - lost) / (self.n - 2)


class PrincipalFolds:
    """A bridge with PCA. Each fold's axes come from a secular equation, and the rest is small."""

    def __init__(
        self,
        bridge: Regression,
        measured: Rows,
        reference: Rows,
        components: int | None,
        pca: tuple[Any, Any],
    ) -> None:
        """Without ``components``, the folds have only the LMMSE estimate."""
        if bridge.measured.count < 3:
            raise NoDowndateError
        self.measured = base_of(bridge.measured, measured, pca[0])
        self.reference = base_of(bridge.reference, reference, pca[1])
        self.cross = self.reference.weights.T @ bridge.cross.T @ self.measured.weights
        self.components = components and min(components, bridge.measured.count - 2)

    def __call__(self, rows: slice) -> FoldBridges:
        return _PrincipalBridges(self, self.measured[rows], self.reference[rows])


class _PrincipalBridges(FoldBridges):
    """Each fold whitens its own views; the singular values of their cross scatter are its ρ."""

    def __init__(self, folds: PrincipalFolds, y: Array, x: Array) -> None:
        self.y, self.x, self.unit = y, x, np.sqrt(folds.measured.n - 2)
        self.y_weights, _, self.stable = folds.measured.whiten(y)
        white = along(folds.measured.c * y, self.y_weights)
        self.cross = folds.cross @ self.y_weights - x[:, :, None] * white[:, None]
        self.regressed = along(white, self.cross.mT)
        truncated = isinstance(folds.reference, PrincipalBase)
        if not (truncated or folds.components):
            return
        x_weights, self.x_directions, stable = folds.reference.whiten(x)
        self.stable &= stable
        if truncated:
            self.regressed = along(along(self.regressed, x_weights), self.x_directions.mT)
        if folds.components:
            coupling = np.where(self.stable[:, None, None], x_weights.mT @ self.cross, 0)
            left, correlations, _ = np.linalg.svd(coupling, full_matrices=False)
            self.rotation = left[:, :, : folds.components]
            self.weights = x_weights @ self.rotation * self.unit
            self.squared_correlations = np.minimum(correlations[:, : folds.components] ** 2, 1)
            self.stable &= self.squared_correlations[:, -1] > _LEAST_SQUARED_CORRELATION
            self.stable &= 1 - self.squared_correlations[:, 0] > _LEAST_SQUARED_CORRELATION

    def estimate_weights(self) -> Array:
        return self.y_weights @ (self.cross.mT @ self.weights)

    def loadings(self) -> Array:
        return self.x_directions @ self.rotation / self.unit


def canonical_folds(
    bridge: Regression,
    measured: Rows,
    reference: Rows,
    components: int | None,
) -> PencilFolds | PrincipalFolds:
    pca = bridge.measured.pca, bridge.reference.pca
    if components and pca == (None, None):
        return PencilFolds(bridge, measured, reference, components)
    return PrincipalFolds(bridge, measured, reference, components, pca)
