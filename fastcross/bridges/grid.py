"""The bridge between views on one grid, where feature j means the same in both.

With x and y centred, α = Σxᵀy / Σyᵀy and d = x - αy. The estimate is x̂ = αy plus the ridge
regression of d on y, and the ridged covariance of d says which differences to overlook.
With a band, a banded regression takes the place of αy.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from fastcross.bridges.band import BandMoments, banded, choose_band, transposed, windows
from fastcross.bridges.model import BridgeModel
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.weights import (
    freedom_of,
)
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.choice import Judged
from fastcross.linalg.ridge_spectrum import RidgeSpectrum, centred, likeliest, ridges_for
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import gram_matrix
from fastcross.linalg.tolerances import NOISE
from fastcross.linalg.whitening import UnsolvableError, spectrum
from fastcross.runtime.threads import cut

Asked = float | str  # a ridge, or "auto"

_SLAB_ITEMS = 2**21
_TESTED = 256  # held-out pairs are enough to choose one ridge
_ROWS_PER_FEATURE = 10  # beyond so many, leverages are small and alike, and copies mislead little


class Stretch(Map):
    """With c = row - origin, the map gain · c + (c @ left) @ right + offset, with no square matrix.

    ``gain`` is a number, or the taps of a band.
    """

    offset: Array | float = 0.0

    def __init__(
        self,
        origin: Array,
        gain: Array | float,
        left: Array | None = None,
        right: Array | None = None,
    ) -> None:
        self.origin, self.gain = origin, gain
        self.steps = []
        if left is not None and right is not None:
            self.steps = [Projection(origin, left), Projection(np.zeros(len(right)), right)]

    def __call__(self, rows: Rows) -> Array:
        out = np.empty(rows.shape)
        for slab in cut(len(out), max(_SLAB_ITEMS // out.shape[1], 32)):
            block = np.asarray(rows[slab])
            with np.errstate(all="ignore"):
                np.subtract(block, self.origin, out=out[slab], dtype=np.float64)
                if np.ndim(self.gain):
                    out[slab] = banded(out[slab], self.gain)
                else:
                    out[slab] *= self.gain
                if self.steps:
                    out[slab] += self.steps[1](self.steps[0](block))
        return np.add(out, self.offset, out=out) if np.ndim(self.offset) else out

    def finite(self, rows: Rows) -> Array:
        return check_result(self(rows))

    def merged(self) -> Projection:
        width = len(self.origin)
        low_rank = Chain(*self.steps).merged().matrix if self.steps else np.zeros((width, width))
        matrix = low_rank + banded(np.eye(width), self.gain)
        return Projection(self.origin, matrix, np.zeros(width) + self.offset)

    def then(self, after: Projection) -> Projection:
        """This map followed by another, as one."""
        matrix = transposed(after.matrix.T, self.gain).T
        if self.steps:
            matrix = matrix + self.steps[0].matrix @ (self.steps[1].matrix @ after.matrix)
        offset = (self.offset - after.origin) @ after.matrix + after.offset
        return Projection(self.origin, matrix, offset)


@dataclass(frozen=True, eq=False)
class Grid(BridgeModel):
    saved = ("gain", "ridge", "reference_mean", "centred_estimate", "whiten", "band", "band_ridge")

    gain: float  # α
    ridge: tuple[float, float]  # of the regression, and of the covariance of d
    reference_mean: Array  # μx
    centred_estimate: Projection | Stretch  # y to x̂ - μx
    whiten: Projection | Stretch  # of centred reference rows
    sample: Sample | None = None
    band: int = 0
    band_ridge: float = np.inf

    @cached_property
    def estimate(self) -> Map:
        estimate = copy(self.centred_estimate)
        estimate.offset = self.reference_mean
        return estimate if isinstance(estimate, Stretch) else Chain(estimate)

    @classmethod
    def solve(
        cls, pairs: Sample, ridges: tuple[Asked, Asked], band: int | str = 0, band_ridge: Asked = np.inf,
        to_match: bool = False,
    ) -> "Grid":  # fmt: skip
        """Fit to the pairs, choosing each "auto" on held-out ones.

        With ``to_match``, the regression's "auto" ridge is the total variance of y instead: the
        ridge that predicts best blurs what tells identities apart.
        """
        if pairs.weighted and any(
            isinstance(a, str) for a in (ridges[0], band, band and band_ridge)
        ):
            drawn, weight = pairs.unweighted()
            scaled = [a if isinstance(a, str) else a / weight for a in (ridges[0], band_ridge)]
            chosen = cls.solve(drawn, (scaled[0], np.inf), band, scaled[1])
            ridges = (
                chosen.ridge[0] * weight if isinstance(ridges[0], str) else ridges[0],
                ridges[1],
            )
            band = chosen.band
            band_ridge = chosen.band_ridge * weight if isinstance(band_ridge, str) else band_ridge
        if band == 0 or not (isinstance(band, str) or isinstance(band_ridge, str)):
            size, pull = int(band), float(band_ridge if band else np.inf)
        else:
            y, x, copies = _independent(pairs.judged or _no_rows())
            size, pull = choose_band(y, x, band, band_ridge)
            pull *= copies if isinstance(band_ridge, str) else 1
        grid = (_from_moments if pairs.moments else _from_rows)(pairs, ridges, size, pull, to_match)
        return replace(grid, sample=pairs, band=size, band_ridge=pull)


def _no_rows() -> NoReturn:
    raise ValueError(
        "only the moments of the pairs are at hand: give band and band_ridge as numbers"
    )


def _independent(judged: Judged) -> tuple[Array, Array, float]:
    """One centred pair of each group, and how many pairs each stands for."""
    rows = judged.representatives
    y, x = (centred(view[rows])[1] for view in judged.views)
    return y, x, judged.size / len(rows)


def _gain(products: float, squares: float, count: int) -> float:
    """α = Σxᵀy / Σyᵀy, from those two sums."""
    if not check_result(np.array([squares, products]))[0] > 0:
        raise UnsolvableError(f"no feature of measured varies among the {count} sample(s)")
    return float(products / squares)


def _held_out_ridge(judged: Judged, gain: Array | float) -> float:
    """The ridge under which d is predicted best in held-out pairs."""
    judged = judged.thinned(_TESTED)
    if judged.codes.max() < 1:
        return np.inf
    y, x = (centred(view)[1] for view in judged.views)
    path = RidgeSpectrum(y, 1.0, None if judged.independent else judged.codes)
    d = x - banded(y, gain)
    if path.wide:  # the same lengths, in fewer columns
        values, vectors = spectrum(d @ d.T)
        d = vectors * np.sqrt(values)
    losses = path.squared_errors(d, slice(_TESTED)).sum(axis=1)
    return float(path.ridges[likeliest(losses, len(set(judged.codes[:_TESTED])))])


def _generalised_ridge(values: Array, cross: Array, squares: float, count: int) -> float:
    """`_held_out_ridge` by generalised cross-validation, from moments alone.

    ``values`` are the eigenvalues of Syy, ``cross`` is Syd on its axes, and ``squares`` is tr Sdd.
    """
    ridges, explained = ridges_for(values), np.vecdot(cross, cross) / values
    left = ridges[:, None] / (values + ridges[:, None])
    residual = max(squares - explained.sum(), 0) + left**2 @ explained
    losses = residual / (count - 1 - (1 - left).sum(axis=1)) ** 2
    return float(ridges[likeliest(losses, count)])


def _whitening_ridge(given: Asked, left: float, explained: float, freedom: float) -> float:
    """The ridge on the scatter of d, where ``left`` is Σd² and ``explained`` is Σ(αy)².

    "auto" is d's total variance. In a wide view that is the scatter's mean non-zero eigenvalue; in
    a tall one it fades as rows are added. Where d is mere rounding there is nothing to whiten.
    """
    noise = left / freedom if left > NOISE * explained else np.inf
    return float(noise if isinstance(given, str) else given)


def _singular() -> UnsolvableError:
    return UnsolvableError(
        "with ridge=0 the covariance of the difference between the views is singular: "
        "use ridge='auto', or more pairs"
    )


def _from_moments(
    pairs: Sample, given: tuple[Asked, Asked], band: int, band_ridge: float, to_match: bool
) -> Grid:
    moments = pairs.as_moments()
    n, width, freedom = moments.count, moments.width // 2, moments.degrees_of_freedom[0]
    measured_mean, origin = np.split(moments.means[0], 2)
    (syy, syx), (sxy, sxx) = moments.scatter[0].reshape(2, width, 2, width).swapaxes(1, 2)
    alpha = _gain(syx.trace(), syy.trace(), n)
    gain = BandMoments.of_scatter(syy, syx, band).taps(band_ridge) if band else alpha
    syd = syx - banded(syy, gain)
    sdd = sxx - banded(sxy, gain) - banded(syd.T, gain).T
    matrix, first = banded(np.eye(width), gain), given[0]
    if first != np.inf:
        values, vectors = spectrum(syy)
        cross = vectors.T @ syd
        if isinstance(first, str) and to_match:
            first = syy.trace() / (n - 1)
        elif isinstance(first, str):
            judged = pairs.judged if n <= _ROWS_PER_FEATURE * width else None
            first = (
                _held_out_ridge(judged, gain)
                if judged
                else _generalised_ridge(values, cross, sdd.trace(), n)
            )
        matrix += (vectors / (values + first)) @ cross
    second = _whitening_ridge(given[1], sdd.trace(), alpha**2 * syy.trace(), freedom)
    whiten: Projection | Stretch = Stretch(np.zeros(width), 1.0)
    if second < np.inf:
        values, vectors = np.linalg.eigh(sdd)
        noise = NOISE * max(values[-1], 0)
        if not (second or values[0] > noise):
            raise _singular()
        values = np.maximum(values, noise) + second
        whiten = Projection(np.zeros(width), vectors * np.sqrt(freedom / values))
    return Grid(alpha, (float(first), second), origin, Projection(measured_mean, matrix), whiten)


def _from_rows(
    pairs: Sample, given: tuple[Asked, Asked], band: int, band_ridge: float, to_match: bool
) -> Grid:
    (n, width), weights = pairs.views[0].shape, pairs.weights
    freedom = freedom_of(n if weights is None else weights.sum(), n)
    with np.errstate(all="ignore"):
        (measured_mean, y), (origin, d) = (centred(view, weights) for view in pairs.views)
        squares = float(np.vdot(y, y))
        alpha = _gain(float(np.vdot(d, y)), squares, n)
        gain = BandMoments.of_windows(windows(y, band), d).taps(band_ridge) if band else alpha
        d -= banded(y, gain)
        left = check_result(np.array(np.vdot(d, d)))
    first = given[0]
    if isinstance(first, str):
        first = squares / (n - 1) if to_match else _held_out_ridge(pairs.judged or _no_rows(), gain)
    second = _whitening_ridge(given[1], float(left), alpha**2 * squares, freedom)
    estimate, whiten = Stretch(measured_mean, gain), Stretch(np.zeros(width), 1.0)
    if first < np.inf:
        values, vectors = spectrum(gram_matrix(lambda part: y[:, part], n, width))
        # On the principal axes, so that the model does not hold the rows themselves.
        coefficients = (vectors / (values + first)).T @ d
        estimate = Stretch(measured_mean, gain, y.T @ vectors, coefficients)
    if not second:
        raise _singular()
    if second < np.inf:
        values, vectors = spectrum(gram_matrix(lambda part: d[:, part], n, width))
        outside = np.sqrt(freedom / second)
        axes = (vectors / np.sqrt(values)).T @ d
        change = np.sqrt(freedom / (values + second)) - outside
        whiten = Stretch(np.zeros(width), outside, axes.T, change[:, None] * axes)
    return Grid(alpha, (float(first), second), origin, estimate, whiten)
