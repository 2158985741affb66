"""The weights of a ridge regression, and its downdates, at any ridge, from one spectrum.

For centred rows A = U diag(√s) Vᵀ, the hat matrix is U diag(s / (s + ridge)) Uᵀ plus the mean's
share. A row with leverage h and residual e has the held-out residual e / (1 - h).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.finite import check_result
from fastcross.data.sparse import as_array
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.ridge_path import RidgePath
from fastcross.linalg.span import centred_rows
from fastcross.linalg.units import feature_units
from fastcross.linalg.whitening import spectrum
from fastcross.runtime.products import gram, product
from fastcross.runtime.threads import cut, run_tasks

_RIDGES = 24
_BELOW, _ABOVE = 30, 10  # beyond the eigenvalues by these factors, a ridge changes little more
_LEAST_SHARE = 1e-9  # of the largest eigenvalue: a smaller ridge leaves leverages to rounding
_COLUMNS = 384  # of residuals, over all ridges, in one product


def centred(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The mean, and the rows less it, each times the root of any weight."""
    mean, rows = centred_rows(as_array(rows), weights)
    return mean, rows if weights is None else rows * np.sqrt(weights)[:, None]


def column_squares(rows: Array) -> Array:
    """The scatter of each centred feature. A constant one takes the others' mean, so none is 0."""
    squares = np.einsum("ij,ij->j", rows, rows)
    return np.where(squares > 0, squares, squares.mean() or 1.0)


def own_units(rows: Array) -> Array:
    """`column_squares`, in which a feature that only one row moves counts as constant."""
    squares = column_squares(rows)
    return feature_units(squares, np.zeros(len(squares)), rows)


def ridges_for(values: Array) -> Array:
    """The ridges worth trying on a scatter with these falling eigenvalues, falling."""
    least, most = values[[-1, 0]] if len(values) else (1.0, 1.0)
    return np.geomspace(most * _ABOVE, max(least / _BELOW, most * _LEAST_SHARE), _RIDGES)


class RidgeSpectrum:
    """The regressions on centred ``rows`` in which feature j has the ridge ``ridge * units[j]``.

    ``shares`` is each row's leverage through its mean. Rows that share a code in ``groups`` are
    held out together.
    """

    def __init__(
        self, rows: Array, units: Ridge = 1.0, groups: Array | None = None, shares: Array | None = None
    ) -> None:  # fmt: skip
        self.groups = groups
        self.units, self.scales = units, np.broadcast_to(units**-0.5, rows.shape[1])
        self.rows, self.wide = rows * self.scales, len(rows) <= rows.shape[1]
        self.shares = np.full(len(rows), 1 / len(rows)) if shares is None else shares
        with np.errstate(all="ignore"):
            products = gram(self.rows.T if self.wide else self.rows)
        self.values, self._vectors = spectrum(check_result(products), overwrite=True)

    @cached_property
    def left(self) -> Array:
        """U"""
        return self._vectors if self.wide else product(self.rows, self._scaled_vectors)

    @cached_property
    def axes(self) -> Array:
        """V"""
        return product(self.rows.T, self._scaled_vectors) if self.wide else self._vectors

    @property
    def _scaled_vectors(self) -> Array:
        return self._vectors / np.sqrt(self.values)

    @cached_property
    def ridges(self) -> Array:
        return ridges_for(self.values)

    def weights(self, targets: Array, ridge: float) -> Array:
        """(features, targets), for centred targets."""
        if self.wide:
            dual = self.left @ (self.left.T @ targets / (self.values + ridge)[:, None])
            return self.scales[:, None] * (self.rows.T @ dual)
        along = self.axes.T @ (self.rows.T @ targets) / (self.values + ridge)[:, None]
        return self.scales[:, None] * (self.axes @ along)

    def _kept(self, ridges: float | Array) -> Array:
        """s / (s + ridge), with a row for each of several ridges."""
        return self.values / np.add.outer(ridges, self.values)

    def free_shares(self, ridges: float | Array, tested: slice = slice(None)) -> Array:
        """1 - h, with a row for each of several ridges."""
        return 1 - self.shares[tested] - self._kept(ridges) @ self.left[tested].T ** 2

    def _residuals(
        self, targets: Array, ridges: Array, tested: slice, summary: Callable[[Array], Array]
    ) -> list[Array]:
        """For each block of the targets, a summary of its residuals: (ridges, targets, rows)."""
        targets = np.asarray(targets)
        along, left, kept = product(targets.T, self.left), self.left[tested], self._kept(ridges)

        def of_block(block: slice) -> Array:
            fitted = product(np.concatenate(kept[:, None] * along[block]), left.T)
            fitted = fitted.reshape(len(ridges), -1, len(left))
            return summary(np.subtract(targets[tested, block].T, fitted, out=fitted))

        return run_tasks(of_block, cut(len(along), max(_COLUMNS // len(ridges), 1)))

    def held_out(self, targets: Array, ridges: Array, tested: slice = slice(None)) -> Array:
        """The held-out residuals of the tested rows' centred targets: (ridges, rows, targets)."""
        if self.groups is not None:
            path = RidgePath(self.left * np.sqrt(self.values), self.values, self.groups)
            parts = path.split(np.asarray(targets))
            return np.array([path.held_out(ridge, *parts)[tested] for ridge in ridges])
        residuals = np.concatenate(self._residuals(targets, ridges, tested, np.asarray), axis=1)
        return np.divide(residuals.mT, self.free_shares(ridges, tested)[..., None], order="C")

    def squared_errors(self, targets: Array, tested: slice = slice(None)) -> Array:
        """The squared lengths of those under each of `ridges`: (ridges, rows)."""
        if self.groups is not None:
            return (self.held_out(targets, self.ridges, tested) ** 2).sum(axis=2)
        squares = self._residuals(
            targets, self.ridges, tested, lambda some: np.einsum("rti,rti->ri", some, some)
        )
        return sum(squares) / self.free_shares(self.ridges, tested) ** 2

    def influence(self, points: Array, ridge: float, tested: slice) -> Array:
        """For each tested row, the weight of its target in the prediction at its centred point."""
        weights = self.left[tested] * (np.sqrt(self.values) / (self.values + ridge))
        return self.shares[tested] + np.vecdot(points * self.scales @ self.axes, weights)

    def solved(self, vectors: Array, ridge: float) -> Array:
        """Each vector times the inverse of the ridged scatter."""
        scaled, kept = vectors * self.scales, self._kept(ridge)
        return (scaled - product(product(scaled, self.axes) * kept, self.axes.T)) * (
            self.scales / ridge
        )


def likeliest(losses: Array, count: int) -> int:
    """The median of ordered candidates, each weighed by the Gaussian likelihood of its errors.

    ``losses`` are sums of squares over ``count`` rows. Among few rows the least loss jumps from one
    end of a path to the other, and this does not; among many the two agree.
    """
    logs = np.log(np.maximum(losses, np.finfo(float).tiny))
    weights = np.exp(count / 2 * (logs.min() - logs)).cumsum()
    return int(np.searchsorted(weights, weights[-1] / 2))
