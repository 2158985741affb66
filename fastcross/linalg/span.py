"""Coordinates for a wide view: an orthonormal basis of its rows, from their Gram matrix."""

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.linalg.whitening import (
    UnsolvableError,
    graded_axes,
    is_graded,
    is_steep,
    spectrum,
    unit_scales,
)
from fastcross.runtime.threads import cut, run_tasks, serial_blas

_MOST_BLOCKS, _LEAST_BLOCK_ITEMS = 8, 2**17  # of features, for the threads


class Span:
    """The span of some centred rows, on their principal axes.

    A ridge that is the same for all features stays so in these coordinates. To make it so,
    features can first be divided by ``units``.
    """

    def __init__(self, rows: Rows, units: Array | None = None) -> None:
        n, width = rows.shape
        self._centred, self.origin, self.units = np.empty((n, width)), np.empty(width), units
        self._blocks = cut(width, max(-(-width // _MOST_BLOCKS), 2 * n, _LEAST_BLOCK_ITEMS // n))

        def products(block: slice) -> Array:
            with np.errstate(all="ignore"):
                first, centred = rows[0, block], self._centred[:, block]  # a constant becomes 0
                np.subtract(rows[:, block], first, out=centred, dtype=np.float64)
                shift = centred.mean(axis=0)
                centred -= shift
                self.origin[block] = first + shift
                if units is not None:
                    centred /= units[block]
                return centred @ centred.T

        with serial_blas():
            gram = np.sum(run_tasks(products, self._blocks), axis=0)
        check_result(gram.diagonal())
        self.squares, vectors = spectrum(gram)
        if not len(self.squares):
            raise UnsolvableError(f"no feature varies among the {len(rows)} sample(s)")
        self.coordinates: Array = vectors * np.sqrt(self.squares)
        self._coefficients = vectors / np.sqrt(self.squares)  # of the axes, on the rows of _centred
        if is_steep(self.squares, n - 1):
            self._regrade()

    def _regrade(self) -> None:
        """Recover the directions of small features, which large ones round out of the Gram matrix."""
        rows, squares = self._centred, np.einsum("ij,ij->j", self._centred, self._centred)
        if is_graded(self.squares, len(rows) - 1, squares):
            scaled = rows * unit_scales(squares)
            self.squares, axes = graded_axes(rows.T @ spectrum(scaled @ scaled.T)[1])
            self.coordinates = rows @ axes
            self._centred, self._coefficients = axes.T * (squares > 0), np.eye(len(self.squares))

    def ridge_inside(self, ridge: float | Array) -> float:
        """A ridge on the features, in proportion to the squared units, as one on the coordinates."""
        return float(np.ravel(ridge)[0] / (1 if self.units is None else self.units[0] ** 2))

    @property
    def varying(self) -> Array:
        return np.asarray(self._centred.any(axis=0))

    def _lift(self, vectors: Array, power: int) -> Array:
        """Columns that mix the axes, as columns of features times a power of their units."""
        mixtures = (self._coefficients @ vectors).T
        out = np.empty((*mixtures.shape[:-1], len(self.origin)))

        def fill(block: slice) -> None:
            np.matmul(mixtures, self._centred[:, block], out=out[..., block])

        with serial_blas():
            run_tasks(fill, self._blocks)
        if self.units is not None:
            out *= self.units**power
        return out.T

    def weights(self, vectors: Array) -> Array:
        """Columns of weights on the coordinates, as weights on the features."""
        return self._lift(vectors, -1)

    def directions(self, vectors: Array) -> Array:
        """Columns that are points in the coordinates, as centred points in the features."""
        return self._lift(vectors, 1)

    def restrict(self, weights: Array) -> Array:
        """Columns of weights on the features, as they act on points of the span."""
        scaled = weights if self.units is None else weights * self.units[:, None]
        return self._coefficients.T @ (self._centred @ scaled)
