"""The bridge of each fold that leaves one pair out. x is the reference view, y the measured.

A `Removal` says what a fold takes from each scatter: the outer product of a *lost* vector, which is a
multiple of the centred row. Results have the folds on their first axis.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.kernels.cholesky import factor_and_solve
from fastcross.linalg.downdates import (
    Removal,
    Spectra,
    along,
    downdated_pencils,
    downdated_spectra,
    downdated_whiteners,
    kept_shares,
    least_gaps,
)
from fastcross.linalg.tolerances import FOLD_ERROR, LEAST_GAP, LEAST_KEPT, NoDowndateError
from fastcross.linalg.views import View, principal_axes, wanted_share
from fastcross.linalg.whitening import unit_scales

_SPARE_COMPONENTS = 2  # a fold can need more than the whole does, for one share of the variance


def removal_from(view: View, batch: Batch, rows: slice) -> Removal:
    return Removal.of(view.size, view.count, *batch.leaving(rows))


def has_all_components(bridge: Regression) -> bool:
    """Whether it is LMMSE, or a CCA that estimates as LMMSE does in every fold."""
    if not isinstance(bridge, Canonical):
        return True
    views = bridge.measured, bridge.reference
    widths, count = [view.whitener.shape[1] for view in views], len(bridge.correlations)
    if not any(np.any(view.ridge) for view in views) and max(widths) >= views[0].count - 2:
        return False  # a fold's correlations are trivial, which its fit refuses
    return count == min(widths) or count >= min(view.rank() for view in views)


class Whitening(NamedTuple):
    weights: Array  # (folds, base, components), which take a fold's ridged scatter to 1
    sizes: Array  # the components that each fold has; its weights on the others are 0
    stable: Array


class Base:
    """A view's training rows in *base* coordinates, which are centred and the same for all folds.

    By default they are whitened, so that the ridged scatter is 1.
    """

    def __init__(self, view: View, rows: Rows, weights: Array | None = None) -> None:
        self.view, self.rows = view, rows
        self.weights = view.whitener if weights is None else weights
        self.encoder = view.encoder(self.weights) if view.span is None else None
        self.kept = self.weights.shape[1]

    def __getitem__(self, rows: slice) -> Array:
        if self.encoder:
            return self.encoder(self.rows[rows])
        assert self.view.span
        return self.view.span.coordinates[rows] @ self.weights

    @cached_property
    def directions(self) -> Array:
        """The way back from the base to the view's coordinates."""
        return self.view.loadings(self.weights)

    def whiten(self, lost: Array) -> Whitening:
        """The whitener of each fold, whose scatter has lost one vector's outer product."""
        weights, stable = downdated_whiteners(lost)
        return Whitening(weights, np.full(len(lost), self.kept), stable)

    def loadings(self, lost: Array, weights: Array) -> Array:
        """The way back from `whiten`: each fold's ridged scatter times its weights."""
        return weights - lost[:, :, None] * (lost[:, None] @ weights)


class PrincipalBase(Base):
    """A base of all a view's principal axes. Each fold keeps the first few of its own."""

    def __init__(self, view: View, rows: Rows, spectrum: tuple[Array, Array] | None = None) -> None:
        if np.ndim(view.ridge) or view.count < 3:
            raise NoDowndateError
        self.values, axes = spectrum or principal_axes(view.scatter, view.span)
        super().__init__(view, rows, axes)
        self.directions, self.share = axes, wanted_share(view.pca)
        most = min(len(self.values), view.count - 2)
        self.kept = most if view.pca is None else min(view.components(self.values), most)
        self.solved = min(self.kept + _SPARE_COMPONENTS, most) if self.share else self.kept

    def without(self, lost: Array) -> tuple["PrincipalBase", Array]:
        """The base of one fold, and its axes in this one."""
        count = min(len(self.values), self.view.count - 2)
        (values,), (axes,), sizes, stable = downdated_spectra(self.values, lost, count, None)
        if not stable[0] or sizes[0] < count:
            raise NoDowndateError
        view = replace(self.view, count=self.view.count - 1, scatter=np.diag(values))
        return PrincipalBase(view, self.rows, (values, self.directions @ axes)), axes

    def axes(self, lost: Array) -> Spectra:
        return downdated_spectra(self.values, lost, self.solved, self.share)

    def whiten(self, lost: Array) -> Whitening:
        values, axes, sizes, stable = self.axes(lost)
        kept = np.arange(self.solved) < sizes[:, None]
        axes *= unit_scales((values + self.view.ridge) * kept)[:, None]
        return Whitening(axes, sizes, stable)

    def loadings(self, lost: Array, weights: Array) -> Array:
        """The way back from `whiten`. Its columns are orthogonal, so each is divided by its square."""
        return weights * unit_scales(np.einsum("fbk,fbk->fk", weights, weights))[:, None] ** 2


def gain_error(residuals: Array, lost: Array, removal: Removal) -> tuple[Array, Array]:
    """A regression on whitened rows loses a pair, so its gain loses error × lostᵀ (Sherman–Morrison).

    Returns that error, from the pair's residual, and the `kept_shares`. The residual scatter loses
    the error's outer product times that share.
    """
    kept = kept_shares(lost)
    return residuals * (removal.root / kept[:, None]), kept


class RegressionFolds:
    """What each fold of a regression on all of y leaves out: its pair, and their `Removal`."""

    def __init__(self, measured: View, reference: View, batch: Batch) -> None:
        self.measured, self.view, self.batch = Base(measured, batch.measured), reference, batch
        squares = reference.scatter.diagonal()
        # Beyond these, a row is nearly all of a coordinate's scatter, and its residual cancels.
        self.limits = np.where(squares > 0, np.sqrt((1 - LEAST_KEPT) * squares), np.inf)

    def __call__(self, rows: slice) -> tuple[Array, Array, Removal, Array]:
        """y in its base, x centred in its view's coordinates, and which folds are stable."""
        y, view = self.measured[rows], self.view
        removal = removal_from(view, self.batch, rows)
        span, reference = view.span, self.batch.reference
        x = span.coordinates[rows] if span else np.asarray(reference[rows]) - view.origin
        stable = (np.abs(x) <= self.limits / removal.root).all(axis=1)
        return y, x, removal, stable & (kept_shares(removal.root * y) > LEAST_KEPT)


class FoldBridges:
    """The canonical solution of each fold, with its components on the last axis.

    Unless they are *ordered*, u and v are the variates up to a rotation of each.

    Attributes
    ----------
    y, x : the left-out pairs, in base coordinates
    regressed : the LMMSE estimate of x, less the fold's mean
    weights : (folds, base, components), which take x less the fold's mean to u
    estimate : ρv of the left-out row
    """

    y: Array
    x: Array
    removal: Removal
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

    def channel(self) -> tuple[Array, Array]:
        """The left-out row's v, and the covariance of u with v, or if ordered its diagonal ρ."""
        rho = np.sqrt(self.squared_correlations)
        return self.estimate / rho, rho


def _inside(squared_correlations: Array) -> Array:
    """A mask of the folds whose ρ² all keep clear of 0 and 1, as scores divide by ρ and 1 - ρ²."""
    return np.minimum(1 - squared_correlations[:, 0], squared_correlations[:, -1]) > FOLD_ERROR


class Variates:
    """The bases of a CCA without PCA. That of x is all its canonical variates.

    In them the cross scatter Syx is ``cross``, whose columns are orthogonal and have the lengths ρ.
    """

    def __init__(self, bridge: Regression, batch: Batch) -> None:
        coupling = bridge.measured.whitener.T @ bridge.cross @ bridge.reference.whitener
        tall = len(coupling) >= coupling.shape[1]
        _, self.correlations, rotation = np.linalg.svd(coupling, full_matrices=not tall)
        self.cross, self.batch = coupling @ rotation.T, batch
        self.measured = Base(bridge.measured, batch.measured)
        weights = bridge.reference.whitener @ rotation.T
        self.reference = Base(bridge.reference, batch.reference, weights)

    def pairs(self, rows: slice) -> tuple[Array, Array, Removal]:
        removal = removal_from(self.measured.view, self.batch, rows)
        return self.measured[rows], self.reference[rows], removal


class AllVariates(Variates):
    """The folds of a CCA that keeps all its k components.

    Only the space that a fold's variates span then matters, so no secular equation need be solved.
    """

    def __init__(self, bridge: Canonical, batch: Batch) -> None:
        self.count = k = len(bridge.correlations)
        if k > bridge.measured.count - 2 or bridge.correlations[-1] < LEAST_GAP:
            raise NoDowndateError
        super().__init__(bridge, batch)
        self.rho = self.correlations[:k]
        self.axes = self.cross[:, :k] / self.rho  # of v, in the base of y

    def keeps_rank(self, y: Array, x: Array) -> Array:
        """Which folds have k components, given the lost vectors. A rare feature takes one with its row.

        The sum is the share that a fold keeps of the product of its ρ², up to its whitening.
        """
        v, u, x_rest = y @ self.axes, x[:, : self.count] / self.rho, x[:, self.count :]
        y_rest, pulled = y - v @ self.axes.T, v / self.rho
        share = (1 - np.vecdot(u, v)) ** 2 + np.vecdot(pulled, pulled) * np.vecdot(x_rest, x_rest)
        return share + np.vecdot(u, u) * np.vecdot(y_rest, y_rest) > FOLD_ERROR

    def turn(self, y: Array, x: Array) -> tuple[Array, Array]:
        """The a and b for which the rows of [1 0] - abᵀ are an orthonormal basis of the fold's weights.

        Those span the rows of the fold's regression of y on x, diag(ρ) ([1 0] - g xᵀ). With x cut
        into x₁ and x₂ after k entries, they are the rows of [1 0] with the direction g turned toward
        -x₂, by an angle whose tangent is |g| |x₂| / (1 - gᵀx₁).
        """
        k = self.count
        g = (y @ self.axes / self.rho - x[:, :k]) / kept_shares(x)[:, None]
        squares = np.vecdot(g, g), np.vecdot(x[:, k:], x[:, k:])
        angles = np.arctan(np.sqrt(squares[0] * squares[1]) / (1 - np.vecdot(g, x[:, :k])))[:, None]
        axis = g * unit_scales(squares[0])[:, None]
        toward = x[:, k:] * unit_scales(squares[1])[:, None]
        return axis, np.hstack([2 * np.sin(angles / 2) ** 2 * axis, np.sin(angles) * toward])


class PencilFolds(Variates):
    """CCA without PCA, with its components in order.

    In its base x has the scatter 1, and its residual from y has the scatter diag(poles), with the
    poles 1 - ρ². A fold takes uuᵀ from the first and eeᵀ from the second, so that its weights a solve
    (diag(poles) - eeᵀ) a = (1 - ρ²)(1 - uuᵀ) a.
    """

    def __init__(self, bridge: Regression, batch: Batch, components: int) -> None:
        super().__init__(bridge, batch)
        self.poles = np.ones(self.reference.kept)
        self.poles[: len(self.correlations)] -= self.correlations**2
        self.components = min(components, bridge.measured.count - 2)
        if self.poles[0] < FOLD_ERROR or self.components < 1:
            raise NoDowndateError

    def __call__(self, rows: slice) -> FoldBridges:
        return _PencilBridges(self, *self.pairs(rows))


class _PencilBridges(FoldBridges):
    def __init__(self, folds: PencilFolds, y: Array, x: Array, removal: Removal) -> None:
        self.folds, self.y, self.x, self.removal = folds, y, x, removal
        self.error, kept = gain_error(x - y @ folds.cross, removal.root * y, removal)
        self.regressed = removal.reach * (x - self.error / removal.root)
        e, u = self.error * np.sqrt(kept)[:, None], removal.root * x
        stable = np.minimum(kept, kept_shares(u)) > LEAST_KEPT
        roots, self.weights, stable = downdated_pencils(folds.poles, e, u, folds.components, stable)
        self.weights *= np.sqrt(removal.freedom)[:, None]
        self.squared_correlations = 1 - roots
        self.stable = stable & _inside(self.squared_correlations)

    def estimate_weights(self) -> Array:
        weights = self.folds.cross @ self.weights
        weights -= (self.removal.root * self.y)[:, :, None] * (self.error[:, None] @ self.weights)
        return weights

    def loadings(self) -> Array:
        loadings = self.folds.reference.loadings(self.removal.root * self.x, self.weights)
        return np.divide(loadings, self.removal.freedom[:, None], out=loadings)


class PrincipalFolds:
    """A bridge whose folds each whiten their own views, as they must after PCA.

    The singular values of a fold's whitened cross scatter are its ρ. Without ``components``, the folds
    have only the LMMSE estimate.
    """

    def __init__(
        self, bridge: Regression, batch: Batch, components: int | None, ordered: bool
    ) -> None:
        if bridge.measured.count < 3:
            raise NoDowndateError
        self.measured, self.reference = (
            Base(view, rows) if view.axes is None else PrincipalBase(view, rows)
            for view, rows in (
                (bridge.measured, batch.measured),
                (bridge.reference, batch.reference),
            )
        )
        self.cross = self.reference.weights.T @ bridge.cross.T @ self.measured.weights
        self.batch = batch
        self.components = components and min(components, bridge.measured.count - 2)
        every = self.components == min(self.measured.kept, self.reference.kept)
        self.ordered = ordered or not (every and has_all_components(bridge))

    def __call__(self, rows: slice) -> FoldBridges:
        removal = removal_from(self.measured.view, self.batch, rows)
        return _PrincipalBridges(self, self.measured[rows], self.reference[rows], removal)


def couplings(cross: Array, y: Array, x: Array, y_weights: Array, x_weights: Array) -> Array:
    """Each fold's cross scatter, Sxy less xyᵀ of the lost vectors, between its whitened views."""
    if y_weights.shape[2] > x_weights.shape[2]:  # the narrower weights go first
        return couplings(cross.T, x, y, x_weights, y_weights).mT
    products = x_weights.mT @ (cross @ y_weights)
    products -= along(x, x_weights)[:, :, None] * along(y, y_weights)[:, None]
    return products


def separated(squared_correlations: Array, count: int) -> Array:
    """The folds in which none of the first ``count`` falling ρ² ties with the next."""
    squares = squared_correlations[:, : count + 1]
    return np.all(squares[:, :-1] - squares[:, 1:] > least_gaps(squares[:, :-1]), axis=1)


class _PrincipalBridges(FoldBridges):
    def __init__(self, folds: PrincipalFolds, y: Array, x: Array, removal: Removal) -> None:
        self.y, self.x, self.removal, self.ordered = y, x, removal, folds.ordered
        self.unit, y, x = np.sqrt(removal.freedom)[:, None], removal.root * y, removal.root * x
        self.y_weights, y_sizes, self.stable = folds.measured.whiten(y)
        self.whitened = along(removal.reach * self.y, self.y_weights)
        solved = along(self.whitened, self.y_weights.mT)  # by the fold's Syy
        self.regressed = solved @ folds.cross.T - x * np.vecdot(y, solved)[:, None]
        truncated, count = isinstance(folds.reference, PrincipalBase), folds.components
        if not (truncated or count):
            return
        self.reference, (x_weights, x_sizes, stable) = folds.reference, folds.reference.whiten(x)
        self.stable &= stable
        self.x_weights, self.rotation = x_weights, None
        if truncated:  # the columns are orthogonal
            squares = np.einsum("fbk,fbk->fk", x_weights, x_weights)
            shares = along(self.regressed, x_weights) * unit_scales(squares) ** 2
            self.regressed = along(shares, x_weights.mT)
        if not count:
            return
        self.stable &= (y_sizes == folds.measured.kept) & (x_sizes == folds.reference.kept)
        self.x_weights = x_weights[:, :, : folds.reference.kept]
        self.y_weights = self.y_weights[:, :, : folds.measured.kept]
        cross = couplings(folds.cross, y, x, self.y_weights, self.x_weights)
        cross[~self.stable] = 0
        if self.ordered:
            self.rotation, squares = _leading_vectors(cross, count)
            self.squared_correlations = np.minimum(squares[:, :count], 1)
            self.stable &= _inside(self.squared_correlations) & separated(squares, count)
        elif cross.shape[1] > count:
            self.rotation = np.linalg.qr(cross)[0]
        self.cross = cross if self.rotation is None else self.rotation.mT @ cross  # of u with y
        self.weights = self._rotated(self.x_weights) * self.unit
        if not self.ordered:  # a correlation of 0 would leave a variate undefined
            pivots = factor_and_solve(self.cross @ self.cross.mT, self.cross[:, :, 0])[0]
            self.stable &= (pivots > FOLD_ERROR).all(axis=0)

    def _rotated(self, columns: Array) -> Array:
        return columns if self.rotation is None else columns @ self.rotation

    def estimate_weights(self) -> Array:
        return self.y_weights @ (self.cross.mT * self.unit)

    def loadings(self) -> Array:
        loadings = self.reference.loadings(self.removal.root * self.x, self.x_weights)
        return self._rotated(loadings) / self.unit

    def channel(self) -> tuple[Array, Array]:
        if self.ordered:
            return super().channel()
        v = self.whitened[:, : self.cross.shape[2]] * self.unit[:, 0]
        if self.cross.shape[1] == self.cross.shape[2]:
            return v, self.cross
        axes, triangle = np.linalg.qr(self.cross.mT)
        return along(v, axes), triangle.mT


def _leading_vectors(matrices: Array, count: int) -> tuple[Array, Array]:
    """The first left singular vectors, and all the squared singular values.

    `eigh` takes half the time of `svd`, but finds the squares only to ROUNDING.
    """
    if matrices.shape[1] <= matrices.shape[2] and count < matrices.shape[1]:
        squares, left = np.linalg.eigh(-(matrices @ matrices.mT))
        return left[:, :, :count], -squares
    left, values, _ = np.linalg.svd(matrices, full_matrices=False)
    return left[:, :, :count], values**2


def canonical_folds(
    bridge: Regression, batch: Batch, components: int | None, ordered: bool = True
) -> PencilFolds | PrincipalFolds:
    """The folds of a bridge that was fitted on these rows. See `FoldBridges` for ``ordered``."""
    if components and not bridge.truncated:
        return PencilFolds(bridge, batch, components)
    return PrincipalFolds(bridge, batch, components, ordered)
