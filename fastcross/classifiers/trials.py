"""Held-out rows under many class covariances at once, for choosing among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastcross.classifiers.covariances import Weights
from fastcross.classifiers.thin_classes import ThinCovariances
from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.kernels.layout import typical_row
from fastcross.kernels.products import ClassWhiteners
from fastcross.linalg.choice import Judged
from fastcross.linalg.factored import Factored
from fastcross.linalg.moments import Moments
from fastcross.linalg.whitening import eigenpairs
from fastcross.runtime.products import product

_GROUP_FOLDS = 5

Split = tuple[Array | None, Array]  # a mask of the training rows, and the tested rows' indices
Measured = tuple[Array, Array]  # squared distances and log determinants, (..., classes, rows)


def splits(judged: Judged, codes: Array, counts: Array, most: int) -> list[Split]:
    """The splits that hold out up to ``most`` rows. ``counts`` are the classes' sizes in the fit.

    A row without relatives is left out of the whole sample by a downdate, and the training mask is
    then None. If too many of a class's rows are in groups for those to be a fair sample, whole
    groups are held out in folds.
    """
    alone, known = (
        np.bincount(judged.codes)[judged.codes] == 1,
        np.bincount(codes, None, len(counts)),
    )
    mostly_alone = np.bincount(codes, alone, len(counts)) >= known * (1 - 1 / _GROUP_FOLDS)
    if judged.independent or (judged.complete and mostly_alone.all()):
        found: list[Split] = [(None, some_rows(judged, alone & (counts[codes] > 1), most))]
    else:
        found = []
        for fold in range(_GROUP_FOLDS if known.all() else 0):
            held = judged.groups % _GROUP_FOLDS == fold
            keeps_rows = np.bincount(codes, held, len(counts)) < known  # of each class
            held &= keeps_rows[codes]
            found.append((~held, some_rows(judged, held, 2 * most // _GROUP_FOLDS)))
    return [split for split in found if len(split[1])]


def some_rows(judged: Judged, mask: Array, most: int) -> Array:
    """The indices of up to ``most`` of the masked rows.

    If ``judged`` holds every row of the fit, they are spread over the classes in a way that no
    change of unit or origin affects.
    """
    rows = np.flatnonzero(mask)
    if len(rows) <= most or not judged.complete:
        return rows[:most]
    return rows[np.argsort(judged.groups[rows], kind="stable")[np.arange(most) * len(rows) // most]]


@dataclass(frozen=True, eq=False)
class Trial:
    """Class moments, and rows to test against them. A row that is ``inside`` them is taken out first.

    With z the row less its class's mean and c = n / (n - 1), the row then lies at c z from that mean,
    and a covariance that has the class's scatter with weight w loses w c z zᵀ. The distances follow by
    Sherman–Morrison. With ``only_own``, a row is measured against its own class alone, and the
    determinant lemma gives its exact held-out density.

    Among classes, the determinants stay as they are. The row's own would shrink most, just for having
    one row less, and a choice would seize on that clue to the class, which no new row has.
    """

    moments: Moments
    rows: Array
    codes: Array
    inside: bool

    @cached_property
    def total(self) -> int:
        """The degrees of freedom of the pooled scatter."""
        return max(self.moments.count - len(self.moments.counts), 1)

    @cached_property
    def _deviations(self) -> Array:
        return self.rows - self.moments.means[self.codes]

    @cached_property
    def _reach(self) -> Array:
        """c = n / (n - 1) for each row's class, or 1 if the rows are not ``inside`` the moments."""
        return 1 + self.inside / np.maximum(self.moments.counts - 1, 1)[self.codes]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return eigenpairs(self.moments.scatter.sum(axis=0), overwrite=True)

    @cached_property
    def _on_axes(self) -> tuple[Array, Array, Array]:
        """The pooled scatter's eigenvalues, and on its axes the deviations and the means."""
        values, axes = self._spectrum
        means = self.moments.means - typical_row(self.moments.means)
        return np.maximum(values, 0), product(self._deviations, axes), product(means, axes)

    @cached_property
    def _factors_on_axes(self) -> Factored:
        scatter = self.moments.scatter
        assert isinstance(scatter, Factored)
        return Factored(product(scatter.roots, self._spectrum[1]), scatter.starts)

    def _thin(self, weights: Weights) -> ThinCovariances:
        diagonals = weights.pooled[:, None] * self._on_axes[0] + weights.ridge[:, None]
        return ThinCovariances.of(diagonals, self._factors_on_axes, weights.own)

    def pooled(self, shares: Array, only_own: bool) -> Measured:
        """The distances under (1 - share) × the pooled covariance + share × I, for each share."""
        values, z, means = self._on_axes
        weights = (1 - shares[:, None]) / self.total
        precisions = 1 / (weights * values + shares[:, None])
        zz = (precisions @ np.square(z).T)[:, None]
        lost = weights[:, None] * self.inside * self._reach
        kept = _kept(lost, zz)
        own, logs = self._reach**2 * zz / kept, -np.log(precisions).sum(axis=1)[:, None, None]
        if only_own:
            return own, logs + np.log(kept)
        # x is the row less each mean in turn.
        rows, weighted = z + means[self.codes], means * precisions[:, None]
        at_own = ..., self.codes, np.arange(len(z))
        stacked, shape = weighted.reshape(-1, len(values)), (len(shares), len(means), len(z))
        xz = (precisions @ (rows * z).T)[:, None] - product(stacked, z.T).reshape(shape)
        distances = product(-2 * stacked, rows.T).reshape(shape)
        distances += (precisions @ np.square(rows).T)[:, None]
        distances += np.vecdot(weighted, means)[..., None]
        distances += np.multiply(np.square(xz, out=xz), lost / kept, out=xz)
        distances[at_own] = own[:, 0]
        return np.maximum(distances, 0, out=distances), np.broadcast_to(logs, zz.shape)

    def separate(self, weights: Weights, only_own: bool) -> Measured:
        """The distances under a covariance for each class, with these weights and a ridge of 1."""
        codes, z = self.codes, self._deviations
        at_own = codes, np.arange(len(codes))
        if isinstance(self.moments.scatter, Factored):
            thin, (_, z, means) = self._thin(weights), self._on_axes
            logs, zz = thin.log_determinants, thin.own_squares(z, codes)
            products = {} if only_own else thin.products(means, z + means[codes], z)
        else:
            factors = inverse_factors(weights.covariances(self.moments.scatter, 1.0))[0]
            logs, zz = log_determinants(factors), np.empty(len(codes))
            if only_own:
                for factor, rows in zip(factors, members(codes), strict=False):
                    zz[rows] = np.square(z[rows] @ factor.T).sum(axis=1)
            else:
                products = ClassWhiteners(self.moments.means, factors).products([self.rows, z])
                zz = products[1, 1][at_own]
        own_kept = _kept((weights.own + weights.pooled)[codes] * self.inside * self._reach, zz)
        own = self._reach**2 * zz / own_kept
        if only_own:
            return own[None], (logs[codes] + np.log(own_kept))[None]
        lost = weights.pooled[:, None] * self.inside * self._reach
        distances = products[0, 0] + lost / _kept(lost, products[1, 1]) * products[1, 0] ** 2
        distances[at_own] = own
        return distances, np.broadcast_to(logs[:, None], distances.shape)


def _kept(lost: Array, zz: Array) -> Array:
    """1 - lost · zᵀP⁻¹z: the share of the determinant that a downdate leaves.

    Only rounding can take it to 0.
    """
    return np.maximum(1 - lost * zz, 1e-12)
