"""LMMSE for embeddings, whose estimate is a query for an index of reference rows.

Two models of one ancestry share some of their axes. A *gain* α shrinks the regression toward αRy
instead of toward 0: x̂ = αRy plus the ridge regression of x - αRy on y. The diagonal R gives each
feature of y the deviation of its twin in x, so that a feature that is constant in x stays so.

A regression shrinks most the weak directions of x, which are those that tell near neighbours apart.
*Sharpening* by s multiplies the centred estimate by 1 + sK, with K = (m - Sxx)(m + Sxx)⁻¹ and
m = tr Sxx² / tr Sxx. So weak directions grow by up to s, and strong ones shrink. At the least
squared error, that costs error only in proportion to s², and gains recall in proportion to s.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar, Literal

import numpy as np

from fastcross.bridges.regression import Regression
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.tolerances import FOLD_ERROR
from fastcross.linalg.views import View
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.products import product
from fastcross.runtime.threads import cut

Amount = float | Literal["auto"]

_NARROWEST_EMBEDDING = 32
_LENGTH_ERROR = 0.01  # rounding to bfloat16 leaves less
# The squared errors of embeddings vary by about this share of their mean, from row to row.
_ERROR_SPREAD = 1 / 3
_MOST_SHARPENING = 0.5
_SLAB_ITEMS = 2**21


def as_amount(value: object, name: str, automatic: bool) -> Amount:
    """A finite number. "auto" stays so if it is to be chosen, and is otherwise 0."""
    if isinstance(value, str) and value == "auto":
        return "auto" if automatic else 0.0
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be 'auto' or a finite number, not {value!r}")
    return float(value)


def has_embeddings(pairs: Sample) -> bool:
    """Whether the reference rows are dense and of unit length, as those of a vector index are."""
    if pairs.subset is None or pairs.widths[1] < _NARROWEST_EMBEDDING:
        return False
    rows = pairs.subset.views[1]
    if not isinstance(rows, np.ndarray):  # sparse
        return False
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    unit_length = np.mean(np.abs(lengths - 1) < _LENGTH_ERROR) > 0.9  # some rows may be blank
    return bool(unit_length and 2 * np.count_nonzero(rows) > rows.size)


@dataclass(frozen=True, eq=False)
class DiagonalPlusLowRank(Map):
    """``low_rank(rows) + (rows - origin) * diagonal``, with no square matrix."""

    low_rank: Chain
    origin: Array
    diagonal: Array

    def __call__(self, rows: Rows) -> Array:
        out = self.low_rank(rows)
        with np.errstate(all="ignore"):
            for slab in cut(len(out), max(_SLAB_ITEMS // out.shape[1], 1)):
                out[slab] += (np.asarray(rows[slab]) - self.origin) * self.diagonal
        return out

    def merged(self) -> Projection:
        merged = self.low_rank.merged()
        return Projection(self.origin, with_ridge(merged.matrix, self.diagonal), merged.offset)


@dataclass(frozen=True, eq=False)
class Sharpened(Regression):
    """A regression without PCA. Its ``channel`` and its error covariance are those of the plain one."""

    saved: ClassVar = (*Regression.saved, "gain", "sharpening")

    contrast: Array  # K, in the reference's coordinates; outside them it is 1
    ratios: Array | None  # the diagonal of R, if there is a gain
    gain: float = 0.0
    sharpening: float = 0.0

    @classmethod
    def of(cls, plain: Regression, gain: Amount, sharpening: Amount) -> "Sharpened":
        """The plain regression with this gain and sharpening, each "auto" chosen from its moments.

        An "auto" gain is that of generalised least squares. An "auto" sharpening adds about one
        standard error to the held-out squared error, which is as much as the pairs cannot tell from
        none. With M the matrix that takes targets to their ridge residuals, and D = X - αYR, that
        error is estimated as tr DᵀMD / tr M.
        """
        y, x, (weights, directions) = plain.measured, plain.reference, plain.factors
        total, contrast, ratios = x.scatter.trace(), _contrast(x), None
        residual, fitted = total - np.vdot(directions, directions), product(y.scatter, weights)
        if gain:
            xx, xy, yy = _feature_products(plain)
            ratios, own = np.sqrt(xx) * unit_scales(yy), y.directions(fitted)
            xy = (xy - np.vecdot(own, x.directions(directions))) @ ratios  # tr XᵀMYR
            yy = (yy - np.vecdot(own, own)) @ ratios**2  # tr RYᵀMYR
            if isinstance(gain, str):
                gain = float(xy / yy) if yy > FOLD_ERROR**2 * total else 0.0
            residual += gain * (gain * yy - 2 * xy)
        if isinstance(sharpening, str):
            free = max(y.count - 1 - np.vdot(weights, fitted), FOLD_ERROR)  # tr M
            error = max(residual, 0) / free * (y.count - 1) / total  # as a share of the variance
            cost = (1 - error) * np.vdot(product(contrast, x.scatter), contrast) / total  # of s = 1
            allowed = error * _ERROR_SPREAD / np.sqrt(y.count)
            sharpening = min(np.sqrt(allowed / cost), _MOST_SHARPENING) if cost > 0 else 0.0
        amounts = float(gain), float(sharpening)
        return cls(y, x, plain.cross, contrast, ratios, *amounts, sample=plain.sample)

    @cached_property
    def rank(self) -> int:
        return len(self.reference.origin) if self.gain else self.factors[0].shape[1]

    @cached_property
    def estimate(self) -> Map:  # type: ignore[override]
        y = self.measured
        x = self.reference
        s = self.sharpening
        weights, directions = self.factors
        if self.ratios is None:
            return Chain(
                y.encoder(weights), x.decoder(directions + s * product(self.contrast, directions))
            )
        gains, left = self.gain * self.ratios, y.weights(weights)
        right = x.directions(directions).T - y.directions(product(y.scatter, weights)).T * gains
        if not x.span:
            matrix = with_ridge(product(left, right), gains)
            return Chain(
                Projection(y.origin, matrix + s * product(matrix, self.contrast), x.origin)
            )
        axes = x.directions(np.eye(len(x.scatter)))
        back = s * (self.contrast.diagonal() - 1)[:, None] * axes.T  # 1 + sK = 1 + s + axes @ back
        left = np.hstack(
            [(1 + s) * left, product(left, product(right, axes)) + gains[:, None] * axes]
        )
        last = Projection(np.zeros(left.shape[1]), np.vstack([right, back]), x.origin)
        return DiagonalPlusLowRank(
            Chain(Projection(y.origin, left), last), y.origin, (1 + s) * gains
        )


def _contrast(view: View) -> Array:
    """K = (m - Sxx)(m + Sxx)⁻¹, in the view's coordinates."""
    scatter = view.scatter / view.scatter.trace()
    middle = np.vdot(scatter, scatter)
    if view.span:  # which is on its principal axes
        return np.diag(2 * middle / (middle + scatter.diagonal()) - 1)
    return with_ridge(2 * middle * np.linalg.inv(with_ridge(scatter, middle)), -1.0)


def _feature_products(plain: Regression) -> tuple[Array, Array, Array]:
    """The diagonals of Sxx, Sxy and Syy in the features, for views of one width."""
    views = plain.measured, plain.reference
    if not (views[0].span or views[1].span):
        return views[1].scatter.diagonal(), plain.cross.diagonal(), views[0].scatter.diagonal()
    assert plain.sample
    y, x = (
        np.asarray(rows) - view.origin for rows, view in zip(plain.sample.views, views, strict=True)
    )
    if plain.sample.weights is not None:
        y, x = (rows * np.sqrt(plain.sample.weights)[:, None] for rows in (y, x))
    return np.vecdot(x.T, x.T), np.vecdot(x.T, y.T), np.vecdot(y.T, y.T)
