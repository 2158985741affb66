"""A banded regression: feature j of x from the features j - b to j + b of y.

The 2b + 1 coefficients of a feature are its *taps*. One set of taps is first fitted to all the
features together: a gain, a shift and a blur are each such a convolution, and even a few pairs
give it thousands of equations. A ridge then shrinks each feature's own taps toward those.
Beyond its ends, a row repeats its first and its last feature.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastcross.data.arrays import Array
from fastcross.data.finite import check_result
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.tolerances import LEAST_KEPT, LEAST_KEPT_BY_FEATURE, NOISE
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.memory import check_memory

BANDS = (0, 1, 2, 4, 8)  # that "auto" tries
_RIDGES = np.array([np.inf, 10, 1, 0.1, 0.01, 0.001])  # of a feature's mean scatter
# Smooth rows leave the shared taps ill determined, so this share of the scatter holds them to α.
# On spectra, 1e-7 gives errors within 4% of these.
_SHARED_RIDGE = 1e-4
_JUDGED_TAPS, _JUDGED_ROWS = 1024, 128  # are enough to choose between so few candidates


def windows(rows: Array, band: int) -> Array:
    """Each feature with its ``band`` neighbours on either side: (rows, features, taps), as a view."""
    padded = np.pad(rows, ((0, 0), (band, band)), "edge") if band else rows
    return sliding_window_view(padded, 2 * band + 1, axis=1)


def banded(rows: Array, taps: Array | float) -> Array:
    """The banded map of the rows. ``taps`` is one gain, (features, taps), or that for each row."""
    if not isinstance(taps, np.ndarray):
        return rows * taps
    return np.einsum("...k,...k->...", windows(rows, taps.shape[-1] // 2), taps)


def transposed(rows: Array, taps: Array | float) -> Array:
    """`banded` by the transposed matrix."""
    if not isinstance(taps, np.ndarray):
        return rows * taps
    band, width = taps.shape[-1] // 2, rows.shape[1]
    padded = np.zeros((len(rows), width + 2 * band))
    for tap in range(2 * band + 1):
        padded[:, tap : tap + width] += rows * taps[..., tap]
    padded[:, band] += padded[:, :band].sum(axis=1)
    padded[:, band + width - 1] += padded[:, band + width :].sum(axis=1)
    return padded[:, band : band + width]


class BandMoments(NamedTuple):
    """For each feature: the scatter of its window in y, and that window's products with its x."""

    scatter: Array  # (features, taps, taps)
    cross: Array  # (features, taps)

    @classmethod
    def of_windows(cls, y: Array, x: Array) -> "BandMoments":
        check_memory(3 * y[0].size * y.shape[2], "the band's moments", "use a narrower band")
        by_feature = y.transpose(1, 0, 2)
        return cls(by_feature.mT @ by_feature, np.einsum("ijk,ij->jk", y, x))

    @classmethod
    def of_scatter(cls, syy: Array, syx: Array, band: int) -> "BandMoments":
        features = np.arange(len(syy))
        near = windows(features[None], band)[0]
        return cls(syy[near[:, :, None], near[:, None]], syx[near, features[:, None]])

    def shared(self) -> Array:
        return _shared(self.scatter.sum(axis=0), self.cross.sum(axis=0))

    def taps(self, ridge: float) -> Array:
        shared = self.shared()
        if ridge == np.inf:
            return np.tile(shared, (len(self.cross), 1))
        left = self.cross - self.scatter @ shared
        return shared + np.linalg.solve(with_ridge(self.scatter, ridge), left[..., None])[..., 0]


def _shared(scatter: Array, cross: Array) -> Array:
    """The taps of all features together, from their summed moments, or a stack of those."""
    band = cross.shape[-1] // 2
    ridged, pulled = scatter.copy(), cross.copy()
    np.einsum("...ii->...i", ridged)[...] += _SHARED_RIDGE * scatter[..., band, band, None]
    pulled[..., band] *= 1 + _SHARED_RIDGE  # the ridge times α
    return np.linalg.solve(ridged, pulled[..., None])[..., 0]


class BandFolds:
    """The taps in the folds that each leave out one of the centred pairs.

    A fold loses ``c`` times the outer products of its pair, which by default is n / (n - 1).
    """

    def __init__(
        self, y: Array, x: Array, band: int, features: slice = slice(None), c: Array | None = None
    ) -> None:
        self.y, self.x = windows(y, band)[:, features], x[:, features]
        self.c = np.full(len(y), len(y) / (len(y) - 1)) if c is None else c
        self.moments = BandMoments.of_windows(self.y, self.x)
        self.sums = self.moments.scatter.sum(axis=0), self.moments.cross.sum(axis=0)

    @cached_property
    def _spectra(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.moments.scatter)
        return values.clip(0), vectors

    def _shared(self, rows: slice) -> tuple[Array, Array]:
        """(folds, taps), and which folds are stable."""
        y, band, (whole, cross) = self.y[rows], self.y.shape[2] // 2, self.sums
        scatter = whole - self.c[rows, None, None] * (y.mT @ y)
        stable = scatter[:, band, band] > LEAST_KEPT_BY_FEATURE * whole[band, band]
        scatter[~stable] = np.eye(len(whole))
        return _shared(
            scatter, cross - self.c[rows, None] * np.einsum("ijk,ij->ik", y, self.x[rows])
        ), stable

    def taps(self, rows: slice, ridge: float) -> tuple[Array, Array]:
        """(folds, features, taps) by Sherman–Morrison, and which folds are stable."""
        return self._taps(rows, ridge, *self._shared(rows))

    def _taps(self, rows: slice, ridge: float, shared: Array, stable: Array) -> tuple[Array, Array]:
        if ridge == np.inf:
            return np.broadcast_to(shared[:, None], self.y[rows].shape), stable
        values, vectors = self._spectra
        inverse = vectors / (values + ridge)[:, None] @ vectors.mT
        y = self.y[rows].transpose(1, 0, 2)
        taps, pulled = (self.moments.cross[:, None] + ridge * shared) @ inverse, y @ inverse
        free = 1 - self.c[rows] * np.vecdot(y, pulled)
        taps -= pulled * (self.c[rows] * (self.x[rows].T - np.vecdot(y, taps)) / free)[..., None]
        return taps.transpose(1, 0, 2), stable & (free > LEAST_KEPT).all(axis=0)

    def losses(self, rows: slice, ridges: Sequence[float]) -> list[Array]:
        """Under each ridge, the squared held-out error of each of the rows."""
        y, x, shared = np.ascontiguousarray(self.y[rows]), self.x[rows], self._shared(rows)
        errors = (x - np.vecdot(y, self._taps(rows, ridge, *shared)[0]) for ridge in ridges)
        return [np.vecdot(error, error) for error in errors]


def choose_band(y: Array, x: Array, band: int | str, ridge: float | str) -> tuple[int, float]:
    """The band and its ridge that predict held-out pairs best, from independent centred pairs.

    The errors are summed as logarithms, so that one pair with a stray baseline cannot decide. A
    needless band costs little and a missing one much, so the narrower is preferred only in a tie.
    """
    count, width = y.shape
    unit = check_result(np.array(np.vdot(y, y))) / width
    if not unit > 0:
        raise UnsolvableError(f"no feature of a view varies among the {count} sample(s)")
    bands: Sequence[int] = [b for b in BANDS if b < width] if isinstance(band, str) else [band]
    ridges = (_RIDGES * unit).tolist() if isinstance(ridge, str) else [float(ridge)]
    tried = {size: ridges if size else [np.inf] for size in bands}
    candidates = [(size, pull) for size, pulls in tried.items() for pull in pulls]
    if count < 3 or len(candidates) == 1:
        return candidates[0]
    step = -(-width * (2 * bands[-1] + 1) // _JUDGED_TAPS)
    features, rows = slice(step // 2, None, step), slice(_JUDGED_ROWS)
    with np.errstate(all="ignore"):
        losses = [BandFolds(y, x, size, features).losses(rows, tried[size]) for size in bands]
    floor = NOISE * np.vdot(x, x) or 1.0
    return candidates[
        np.log(np.nan_to_num(np.vstack(losses)) + floor).sum(axis=1).round(6).argmin()
    ]
