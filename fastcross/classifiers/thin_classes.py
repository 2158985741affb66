"""Gaussian classes whose covariances are C_c = diag(d_c) + F_cᵀF_c, on axes that all of them share.

By Woodbury's identity C_c⁻¹ = diag(d_c)⁻¹ - G_cᵀG_c, where G_c has as few rows as F_c. So a row costs a
product with each of those, and nothing of size classes × features² is formed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcross.classifiers.covariances import Weights
from fastcross.classifiers.subspaces import inverse_directions
from fastcross.data.arrays import Array, Rows
from fastcross.data.groups import members
from fastcross.kernels.cholesky import inverse_factors
from fastcross.kernels.layout import typical_row
from fastcross.kernels.products import Products
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.factored import Factored
from fastcross.linalg.ridge import Ridge, with_ridge
from fastcross.linalg.tolerances import is_regular
from fastcross.runtime.products import product
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

_MOST_TERMS = 2**19  # at a time, 4 MB


def class_totals(terms: Array, starts: Array) -> Array:
    """The sum of each class's columns, of which it may have none."""
    totals, some = np.zeros((len(terms), len(starts) - 1)), np.diff(starts) > 0
    if some.any():
        totals[:, some] = np.add.reduceat(terms, starts[:-1][some], axis=1)
    return totals


@dataclass(frozen=True, eq=False)
class ThinForms(Record):
    """Of z = axes(row): each class's linear term, plus the squares of its others, less Σ z²/d."""

    axes: Chain
    terms: Projection  # a linear one for each class, and then G_c (z - mean) of each
    precisions: Projection
    starts: Array

    def scores(self, rows: Rows) -> Array:
        scores = np.empty((rows.shape[0], classes := len(self.starts) - 1))
        for part in cut(len(scores), max(_MOST_TERMS // len(self.terms.offset), 128)):
            terms = self.terms(z := np.asarray(self.axes(rows[part]), np.float64))
            with np.errstate(over="ignore"):
                squares = self.precisions.finite(z * z)
            along = np.square(terms[:, classes:], out=terms[:, classes:])
            scores[part] = terms[:, :classes] + class_totals(along, self.starts) - squares
        return scores

    def best(self, rows: Rows) -> Array:
        return self.scores(rows).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class ThinCovariances:
    precisions: Array  # 1/d, (classes, features)
    directions: Factored  # G
    log_determinants: Array

    @classmethod
    def of(cls, diagonals: Array, scatter: Factored, own: Array) -> "ThinCovariances":
        """F_c is the factor of ``own[c]`` times the class's scatter."""
        scales, logs = 1 / np.sqrt(diagonals), np.log(diagonals).sum(axis=1)
        directions = np.empty_like(scatter.roots)
        for classes, rows in scatter.by_size():
            whitened = scatter.roots[rows]
            whitened *= (scales[classes] * np.sqrt(own[classes, None]))[:, None]
            turns, volumes = inverse_directions(whitened)
            directions[rows] = turns @ whitened * scales[classes, None]
            logs[classes] += volumes
        return cls(1 / diagonals, replace(scatter, roots=directions), logs)

    def _along(self, means: Array) -> Array:
        """G_c times the class's mean."""
        return np.concatenate([g @ m for g, m in zip(self.directions.parts(), means, strict=True)])

    def own_squares(self, z: Array, codes: Array) -> Array:
        """zz of each row, under the C_c⁻¹ of its own class."""
        squares = np.vecdot(z * z, self.precisions[codes])
        for directions, rows in zip(self.directions.parts(), members(codes), strict=False):
            squares[rows] -= np.square(z[rows] @ directions.T).sum(axis=1)
        return squares

    def products(self, means: Array, rows: Array, z: Array) -> Products:
        """xx, xz and zz under each C_c⁻¹, (classes, rows), where x is a row less the class's mean."""
        weighted, (roots, starts) = (
            means * self.precisions,
            (self.directions.roots, self.directions.starts),
        )
        gx, gz = product(rows, roots.T), product(z, roots.T)
        gx -= self._along(means)
        xx, xz, zz = (
            product(a * b, self.precisions.T) - class_totals(ga * gb, starts)
            for a, b, ga, gb in ((rows, rows, gx, gx), (rows, z, gx, gz), (z, z, gz, gz))
        )
        xx += np.vecdot(weighted, means) - 2 * product(rows, weighted.T)
        return {(0, 0): np.maximum(xx, 0).T, (1, 0): (xz - product(z, weighted.T)).T, (1, 1): zz.T}

    def forms(
        self, axes: Chain, means: Array, offsets: Array, stretches: Array | float = 1.0
    ) -> ThinForms:
        """``offsets - stretches × squared distances / 2``, for means that lie about 0."""
        halves = stretches * np.full(len(means), 0.5)
        precisions, starts = self.precisions * halves[:, None], self.directions.starts
        scales, origin = np.sqrt(halves).repeat(np.diff(starts)), np.zeros(means.shape[1])
        matrix = np.vstack([2 * means * precisions, self.directions.roots])
        matrix[len(means) :] *= scales[:, None]
        constants = offsets - np.vecdot(means * precisions, means)
        terms = Projection(origin, matrix.T, np.append(constants, -self._along(means) * scales))
        return ThinForms(axes, terms, Projection(origin, precisions.T), starts)


class ThinClasses(NamedTuple):
    """The means and covariances after the projection ``axes``."""

    axes: Chain
    means: Array
    covariances: ThinCovariances

    @classmethod
    def of(
        cls, means: Array, scatter: Factored, ridge: Ridge, weights: Weights,
        noise: Array | None = None, most: int | None = None,
    ) -> "ThinClasses | None":  # fmt: skip
        """For `Weights.covariances` plus a diagonal ``noise``. None if what they share is singular.

        Only two of the pooled scatter, the ridge and the noise can be made diagonal together, so with
        noise this is exact only if `share_axes`. Of a class's own scatter it may keep the ``most``
        leading directions, and the diagonal of the rest.
        """
        width, pooled = scatter.shape[1], scatter.sum(axis=0)
        ridge = ridge if np.ndim(ridge) == 2 else with_ridge(np.zeros((width, width)), ridge)
        terms = [(weights.pooled, pooled), (weights.ridge, np.asarray(ridge))]
        terms += [] if noise is None else [(np.ones(len(means)), np.diag(noise))]
        usual = [weight.mean() * matrix for weight, matrix in terms]
        (whitener,), inflations = inverse_factors(np.sum(usual, axis=0)[None])
        if not is_regular(inflations).all():
            return None
        apart = usual[-1] if np.ptp(weights.ridge) else usual[0]
        axes = product(whitener.T, np.linalg.eigh(product(product(whitener, apart), whitener.T))[1])
        diagonals = np.zeros(means.shape)
        for weight, matrix in terms:
            diagonals += np.outer(
                weight, np.einsum("ij,ij->j", axes, product(matrix, axes)).clip(0)
            )
        scatter = replace(scatter, roots=product(scatter.roots, axes))
        if most is not None:
            whole = scatter.diagonal(0, 1, 2)
            scatter = Factored.stacked(
                [np.linalg.eigh(r @ r.T)[1].T[-most:] @ r for r in scatter.parts()]
            )
            diagonals += weights.own[:, None] * (whole - scatter.diagonal(0, 1, 2)).clip(0)
        projection = Projection(typical_row(means), axes)
        return cls(
            Chain(projection),
            projection(means),
            ThinCovariances.of(diagonals, scatter, weights.own),
        )


def share_axes(weights: Weights) -> bool:
    """Whether all classes have the same ridge, or the same proportion of it to the pooled scatter."""
    ratios = weights.pooled / weights.ridge
    return not np.ptp(weights.ridge) or np.ptp(ratios) <= 1e-14 * ratios.max()
