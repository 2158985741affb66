"""LMMSE for embeddings, whose estimate is a query for an index of reference rows.

Two models of one ancestry share some of their axes. A *gain* α shrinks the regression toward αy
instead of toward 0: x̂ = αy plus the ridge regression of x - αy on y.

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

from fastcross.bridges.grid import Stretch
from fastcross.bridges.regression import Regression
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.tolerances import FOLD_ERROR
from fastcross.linalg.views import View

Amount = float | Literal["auto"]

_NARROWEST_EMBEDDING = 32
_LENGTH_ERROR = 0.01  # rounding to bfloat16 leaves less
# The squared errors of embeddings vary by about this share of their mean, from row to row.
_ERROR_SPREAD = 1 / 3
_MOST_SHARPENING = 0.5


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
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    unit_length = (
        np.mean(np.abs(lengths - 1) < _LENGTH_ERROR) > 0.9
    )  # an index may hold some blanks
    return bool(unit_length and 2 * np.count_nonzero(rows) > rows.size)


@dataclass(frozen=True, eq=False)
class Sharpened(Regression):
    """A regression without PCA. Its ``channel`` and its error covariance are those of the plain one."""

    saved: ClassVar = (*Regression.saved, "gain", "sharpening")

    contrast: Array  # K, in the reference's coordinates; outside them it is 1
    gain: float = 0.0
    sharpening: float = 0.0

    @classmethod
    def of(cls, plain: Regression, gain: Amount, sharpening: Amount) -> "Sharpened":
        """An "auto" gain is that of generalised least squares. An "auto" sharpening adds about one
        standard error to the held-out squared error: as much as the pairs cannot tell from none.
        """
        xx, xy, yy, free = _unexplained(plain)
        if isinstance(gain, str):
            gain = xy / yy if yy > FOLD_ERROR**2 * plain.measured.scatter.trace() else 0.0
        contrast = _contrast(plain.reference)
        if isinstance(sharpening, str):
            scatter, count = plain.reference.scatter, plain.measured.count
            error = (xx - 2 * gain * xy + gain**2 * yy) / free * (count - 1) / scatter.trace()
            cost = (1 - error) * np.vdot(contrast @ scatter, contrast) / scatter.trace()  # of s = 1
            allowed = max(error, 0) * _ERROR_SPREAD / np.sqrt(count)
            sharpening = min(np.sqrt(allowed / cost), _MOST_SHARPENING) if cost > 0 else 0.0
        views = plain.measured, plain.reference, plain.cross
        return cls(*views, contrast, float(gain), float(sharpening), sample=plain.sample)

    @cached_property
    def rank(self) -> int:
        return len(self.reference.origin) if self.gain else self.factors[0].shape[1]

    @cached_property
    def estimate(self) -> Map:  # type: ignore[override]
        y, x, gain, s = self.measured, self.reference, self.gain, self.sharpening
        weights, directions = self.factors
        left = y.weights(weights)
        if not gain:
            return Chain(y.encoder(weights), x.decoder(directions + s * self.contrast @ directions))
        right = (x.directions(directions) - gain * y.directions(y.scatter @ weights)).T
        if not x.span:
            matrix = with_ridge(left @ right, gain)
            return Chain(Projection(y.origin, matrix + s * matrix @ self.contrast, x.origin))
        axes = x.directions(np.eye(len(x.scatter)))
        back = s * (self.contrast.diagonal() - 1)[:, None] * axes.T  # 1 + sK = 1 + s + axes @ back
        left, right = np.hstack([left, axes]), [(1 + s) * right + right @ axes @ back, gain * back]
        estimate = Stretch(y.origin, gain * (1 + s), left, np.vstack(right))
        estimate.offset = x.origin
        return estimate


def _contrast(view: View) -> Array:
    scatter = view.scatter / view.scatter.trace()
    middle = np.vdot(scatter, scatter)
    if view.span:  # which is on its principal axes
        return np.diag(2 * middle / (middle + scatter.diagonal()) - 1)
    return with_ridge(2 * middle * np.linalg.inv(with_ridge(scatter, middle)), -1.0)


def _unexplained(plain: Regression) -> tuple[float, float, float, float]:
    """The traces of XᵀMX, XᵀMY, YᵀMY and M, where M takes targets to their residuals.

    For D = X - αY, tr DᵀMD / tr M estimates a held-out row's squared error. XᵀMY needs views of one
    width, and is otherwise 0.
    """
    y, x, (weights, directions) = plain.measured, plain.reference, plain.factors
    own, xy = y.scatter @ weights, 0.0
    free = max(y.count - 1 - np.vdot(weights, own), FOLD_ERROR)
    total = y.scatter.trace()
    if y.span and x.span:
        assert plain.sample
        centred = plain.sample.views[0] - y.origin
        own, total = y.directions(own), np.vdot(centred, centred)
    if len(y.origin) == len(x.origin):
        whole = np.vdot(centred, x.span.rows) if x.span else plain.cross.trace()
        xy = whole - np.vdot(own, x.directions(directions))
    return x.scatter.trace() - np.vdot(directions, directions), xy, total - np.vdot(own, own), free
