"""Covariances on a subset of the features, and what adding or removing features does to them.

Let P be a covariance on the subset, and F its inverse Cholesky factor, so that P⁻¹ = FᵀF.

- A new feature, of variance v and covariance p with the subset, has the variance r = v - |Fp|² left
  given the subset. F gains the row w = (-pᵀP⁻¹, 1) / √r, so P⁻¹ gains wᵀw, and ln|P| gains ln r.
- Removing feature j takes wᵀw from P⁻¹, with w = (P⁻¹)ⱼ / √(P⁻¹)ⱼⱼ, and ln|P| gains ln (P⁻¹)ⱼⱼ.

A group of features gives one such w each. Only the subset's rows of the whole matrix are needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fastcross.data.arrays import Array
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.linalg.tolerances import is_regular
from fastcross.linalg.whitening import UnsolvableError, unit_scales
from fastcross.selection.feature_sets import Subset

# A feature is redundant if this share of its variance, or less, is left given the others.
_DEPENDENT = 1e-11


class WholeScatters:
    """Some features × features matrices."""

    def __init__(self, matrices: Array) -> None:
        self.matrices = matrices

    def rows(self, features: Array) -> Array:
        """(matrices, len(features), all features)"""
        return self.matrices[:, features]

    def blocks(self, groups: Array) -> Array:
        """The diagonal block of each row of ``groups``: (matrices, groups, size, size)."""
        return self.matrices[:, groups[:, :, None], groups[:, None]]


class RootScatters:
    """The same for the matrices R Rᵀ of some roots R. A row is worked out when it is first needed."""

    def __init__(self, roots: Sequence[Array]) -> None:
        self.roots = roots
        self._squares = np.array([np.einsum("ij,ij->i", root, root) for root in roots])
        self._rows: dict[int, Array] = {}

    def rows(self, features: Array) -> Array:
        new = [j for j in features.tolist() if j not in self._rows]
        if new:
            found = np.stack([root[new] @ root.T for root in self.roots], axis=1)
            self._rows.update(zip(new, found, strict=True))
        if not len(features):
            return self._squares[:, None][:, :0]
        return np.stack([self._rows[j] for j in features.tolist()], axis=1)

    def blocks(self, groups: Array) -> Array:
        if groups.shape[1] == 1:
            return self._squares[:, groups[:, :, None]]
        return np.array([part @ part.mT for part in (root[groups] for root in self.roots)])


@dataclass(frozen=True, eq=False)
class Models:
    """Covariances that are mixtures of scatters: ``mix[m] @ scatters + diag(ridges[m])``.

    The first ones belong to the classes in ``labels``. The last is the support, which varies
    wherever any other does. A feature that is constant there, given the others, is redundant: it is
    left out of every model, as the classifiers leave it out.
    """

    scatters: WholeScatters | RootScatters
    mix: Array  # (models, scatters)
    ridges: Array  # (models, features)
    labels: Array
    ridged: bool = False  # on all that varies, so that only rounding makes a model singular

    def mixed(self, parts: Array) -> Array:
        return (self.mix @ parts.reshape(len(parts), -1)).reshape(len(self.mix), *parts.shape[1:])

    def blocks(self, groups: Array) -> Array:
        blocks = self.mixed(self.scatters.blocks(groups))
        np.einsum("...ii->...i", blocks)[...] += self.ridges[:, groups]
        return blocks

    def check_regular(self, inflations: Array, size: int) -> None:
        """Refuse the first model that is singular, going by its largest variance inflation."""
        regular = np.isfinite(inflations) if self.ridged else is_regular(inflations)
        if not regular.all():
            raise self.singular(int(regular.argmin()), size)

    def singular(self, model: int, size: int) -> UnsolvableError:
        label = self.labels.tolist()[model % len(self.labels)]
        return UnsolvableError(
            f"the covariance of class {label!r} is singular on {size} feature(s): it has too few "
            "samples, or does not vary in a direction in which the data does. Use ridge='auto' or "
            "a larger ridge"
        )


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps from one subset. Each changes a model's inverse by ``sign * weights.T @ weights``."""

    changed: Array  # (steps, terms): the features that come or go
    weights: Array  # (models, steps, terms, size + extra), on the basis and then on `added`
    sign: int
    log_determinants: Array  # (models, steps), after the step
    redundant: Array  # (steps,): the features add nothing to the others
    singular: Array  # (models, steps)

    @property
    def added(self) -> Array:
        return self.changed if self.sign > 0 else self.changed[:, :0]


class SubsetFactor:
    """The models on one subset.

    Attributes
    ----------
    basis : the features of the subset, without the redundant ones
    factors : (models, size, size), lower triangular, with F P Fᵀ = 1 on the basis
    has_dependents : whether a feature outside the basis varies, and so could replace one that is removed
    """

    def __init__(self, models: Models, subset: Subset) -> None:
        self.models, self.subset, self.basis = models, subset, np.array(subset, np.int64)
        self._rows = models.scatters.rows(self.basis)
        matrices = models.mixed(self._rows[:, :, self.basis])
        np.einsum("mii->mi", matrices)[...] += models.ridges[:, self.basis]
        self.factors, inflations = inverse_factors(matrices)
        self.has_dependents = False
        if not inflations[-1] < 1 / _DEPENDENT:
            kept = independent(matrices[-1])
            self.has_dependents = bool(matrices[-1].diagonal()[~kept].any())
            self.basis, self._rows = self.basis[kept], self._rows[:, kept]
            self.factors, inflations = inverse_factors(matrices[:, kept][:, :, kept])
        models.check_regular(inflations[:-1], len(subset))
        self.log_determinants = log_determinants(self.factors)

    @cached_property
    def staying(self) -> Steps:
        """The one step that changes nothing."""
        count = len(self.factors)
        return Steps(
            np.empty((1, 0), np.int64), np.empty((count, 1, 0, len(self.basis))), 1,
            self.log_determinants[:, None], np.ones(1, bool), np.zeros((count, 1), bool),
        )  # fmt: skip

    def adding(self, groups: Array) -> Steps:
        """The steps that each add one row of ``groups``."""
        (count, size, _), (steps, extra) = self.factors.shape, groups.shape
        loadings = self.factors @ self.models.mixed(self._rows[:, :, groups.ravel()])
        weights = np.empty((count, steps, extra, size + extra))
        weights[..., :size] = (loadings.mT @ -self.factors).reshape(count, steps, extra, size)
        weights[..., size:] = np.eye(extra)
        loadings = loadings.reshape(count, size, steps, extra)
        blocks = self.models.blocks(groups)
        conditional = blocks - np.einsum("mlsi,mlsj->msij", loadings, loadings)
        least = 0.0 if self.models.ridged else _DEPENDENT
        logs, constant = _whiten(weights, conditional, least * blocks.diagonal(0, 2, 3))
        return Steps(
            groups, weights, 1, self.log_determinants[:, None] + logs,
            constant[-1].all(axis=1), (constant & ~constant[-1]).any(axis=2),
        )  # fmt: skip

    @cached_property
    def _inverses(self) -> Array:
        """With a last row and column of zeros, for the constant features."""
        inverses = np.zeros((len(self.factors), len(self.basis) + 1, len(self.basis) + 1))
        inverses[:, :-1, :-1] = self.factors.mT @ self.factors
        return inverses

    def removing(self, groups: Array) -> Steps:
        """The steps that each remove one row of ``groups``. The subset must have no dependents."""
        indices = np.full(self.models.ridges.shape[1], -1)
        indices[self.basis] = np.arange(len(self.basis))
        indices, inverses = indices[groups], self._inverses
        weights = inverses.take(indices, axis=1)[..., :-1]
        blocks = inverses[:, indices[:, :, None], indices[:, None]]
        logs, constant = _whiten(weights, blocks, np.zeros(groups.shape[1]))
        return Steps(
            groups, weights, -1, self.log_determinants[:, None] + logs,
            constant[-1].all(axis=1), np.zeros(logs.shape, bool),
        )  # fmt: skip


def _whiten(weights: Array, covariances: Array, floors: Array) -> tuple[Array, Array]:
    """Gram–Schmidt on the rows of ``weights``, whose inner products are ``covariances``; in place.

    Returns the log-determinants of the covariances, and which rows have a pivot of no more than
    ``floors``. Such a row becomes 0, in its own model or, if that is the support, in all.
    """
    logs, constant = np.zeros(weights.shape[:2]), np.empty(weights.shape[:3], bool)
    for row in range(weights.shape[2]):
        pivots, later = covariances[..., row, row], slice(row + 1, None)
        constant[..., row] = pivots <= floors[..., row]
        unused = constant[..., row] | constant[-1, :, row]
        pivots = np.where(unused, 1.0, pivots)
        logs += np.log(pivots)
        scales = (~unused / np.sqrt(pivots))[..., None]
        weights[:, :, row] *= scales
        if row + 1 < weights.shape[2]:
            column = covariances[..., later, row] * scales
            weights[:, :, later] -= column[..., None] * weights[:, :, row, None]
            covariances[..., later, later] -= column[..., None] * column[..., None, :]
    return logs, constant


def independent(matrix: Array, share: float = _DEPENDENT) -> Array:
    """A mask of features, given which every other has at most this share of its variance left."""
    kept = np.ones(len(matrix), bool)
    if not is_regular(inverse_factors(matrix[None])[1], share).all():
        scales = unit_scales(matrix.diagonal())
        _, order, rank, _ = lapack.dpstrf(matrix * scales * scales[:, None], tol=share)
        kept[order[rank:] - 1] = False
    return kept
