"""Wide rows, through their Gram matrix. For centred rows Z and ZZᵀ = V diag(s) Vᵀ, the principal
axes are ZᵀV / √s, and the rows' coordinates on them are V √s.
"""

from collections.abc import Callable

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import SparseRows, as_array
from fastcross.linalg.tolerances import ROUNDING
from fastcross.linalg.whitening import (
    UnsolvableError,
    graded_axes,
    is_graded,
    is_steep,
    spectrum,
    unit_scales,
)
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.products import product
from fastcross.runtime.records import Record
from fastcross.runtime.threads import equal_parts, run_tasks

_MOST_TASKS, _LEAST_TASK_ITEMS = 8, 2**17


def _tasks(count: int, width: int) -> list[slice]:
    """Equal parts of the features, for the threads. Their Gram matrices take less room than the rows."""
    wanted = min(max(width // max(count, _LEAST_TASK_ITEMS // count), 1), _MOST_TASKS)
    return equal_parts(width, wanted)


def gram_matrix(
    columns: Callable[[slice], Array], count: int, width: int, most: int | None = None
) -> Array:
    """ZZᵀ, in float64. ``columns(part)`` gives some columns of Z, ``most`` at a time."""

    def over(task: slice) -> Array:
        gram, step = np.zeros((count, count)), most or width
        with np.errstate(all="ignore"):
            for start in range(task.start, task.stop, step):
                block = columns(slice(start, min(start + step, task.stop)))
                gram += block @ block.T
        return gram

    with serial_blas(), np.errstate(all="ignore"):
        gram, *others = run_tasks(over, _tasks(count, width))
        for other in others:
            gram += other
    check_result(gram.diagonal())
    return gram


def centre(rows: Array, out: Array) -> Array:
    """Write the centred rows to ``out``, and return their mean. A constant becomes exactly 0."""
    first = rows[0].copy()
    np.subtract(rows, first, out=out, dtype=np.float64)
    shift = out.mean(axis=0)
    out -= shift
    return first + shift


def centred_rows(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The mean, and the rows less it. Sparse rows stay so."""
    if weights is None and not isinstance(rows, SparseRows):
        return centre(rows, out := np.empty(rows.shape)), out
    first = rows[0].astype(np.float64)
    rows = rows - first
    shift = rows.mean(axis=0) if weights is None else weights @ rows / weights.sum()
    return first + shift, rows - shift


def centred_gram(rows: Rows, units: Array | None = None) -> tuple[Array, Array, Array]:
    """The mean, the centred rows in ``units``, and their Gram matrix, in one pass."""
    if isinstance(rows, SparseRows):
        with np.errstate(all="ignore"):
            mean, centred = centred_rows(as_array(rows))
            centred = centred if units is None else centred / units
            return mean, centred, check_result(centred @ centred.T)
    mean, centred = np.empty(rows.shape[1]), np.empty(rows.shape)

    def columns(part: slice) -> Array:
        mean[part] = centre(rows[:, part], centred[:, part])
        if units is not None:
            centred[:, part] /= units[part]
        return centred[:, part]

    return mean, centred, gram_matrix(columns, *centred.shape)


class Span(Record):
    """The span of some centred rows, which may have weights, on their principal axes.

    A ridge that is the same for all features stays so in these coordinates. To make it so,
    features can first be divided by ``units``.

    Attributes
    ----------
    squares : the scatter along each axis, falling
    coordinates : (rows, axes)
    rows, coefficients : the axes are the columns of ``rows.T @ coefficients``; those are None where
        they are the coordinates over the squares
    """

    def __init__(
        self, rows: Rows, units: Array | None = None, weights: Array | None = None
    ) -> None:
        self.units, roots = units, 1.0 if weights is None else np.sqrt(weights)[:, None]
        if weights is None:
            self.origin, self.rows, gram = centred_gram(rows, units)
        else:
            with np.errstate(all="ignore"):
                self.origin, centred = centred_rows(as_array(rows), weights)
                self.rows = centred if units is None else centred / units
                gram = check_result(self.rows @ self.rows.T * roots * np.sqrt(weights))
        self.squares, vectors = spectrum(gram, overwrite=True)
        if not len(self.squares):
            raise UnsolvableError(f"no feature varies among the {len(gram)} sample(s)")
        self.coefficients: Array | None = None
        if weights is not None:
            self.coefficients = vectors / np.sqrt(self.squares) * roots
            vectors /= roots
        self.coordinates: Array = np.multiply(vectors, np.sqrt(self.squares), out=vectors)
        if is_steep(self.squares, len(gram) - 1):
            self._regrade(roots)

    def _regrade(self, roots: Array | float) -> None:
        """Recover the directions of small features, which large ones round out of the Gram matrix."""
        rows, squares = self.rows, np.einsum("ij,ij->j", self.rows, self.rows)
        if is_graded(self.squares, len(rows) - 1, squares):
            scaled = rows * unit_scales(squares)
            self.squares, axes = graded_axes(
                np.asarray(
                    rows.T @ (spectrum(scaled @ scaled.T * roots * np.transpose(roots))[1] * roots)
                )
            )
            self.coordinates = rows @ axes
            self.rows, self.coefficients = axes.T * (squares > 0), np.eye(len(self.squares))

    @property
    def feature_squares(self) -> Array:
        """Each feature's scatter, if the rows have no weights."""
        if len(self.rows) == len(self.coordinates):
            squares = np.einsum("ij,ij->j", self.rows, self.rows)
        else:  # the rows are the axes themselves
            squares = self.squares @ self.rows**2
        return np.asarray(squares if self.units is None else squares * self.units**2)

    def suits(self, ridge: float | Array) -> bool:
        """Whether this ridge on the features is the same in every coordinate."""
        if self.units is None or not np.ndim(ridge):
            return self.units is None and not np.ndim(ridge)
        inside = ridge / self.units**2
        return bool(np.ptp(inside) < 10 * ROUNDING * inside[0])

    def ridge_inside(self, ridge: float | Array) -> float:
        """The ridge on the coordinates that equals this ridge on the features, which it `suits`."""
        return float(np.ravel(ridge)[0] / (1 if self.units is None else self.units[0] ** 2))

    @property
    def varying(self) -> Array:
        return np.asarray(self.rows.any(axis=0))

    @property
    def _shares(self) -> Array:
        return self.coordinates / self.squares if self.coefficients is None else self.coefficients

    def _lift(self, vectors: Array, power: int) -> Array:
        """Columns in the coordinates as columns among the features, times ``units ** power``."""
        mixtures = product(self._shares, vectors).T
        if isinstance(self.rows, SparseRows):
            return (
                self.rows if self.units is None else self.rows * self.units**power
            ).T @ mixtures.T
        out = np.empty((*mixtures.shape[:-1], len(self.origin)))

        def fill(block: slice) -> None:
            np.matmul(mixtures, self.rows[:, block], out=out[..., block])

        with serial_blas():
            run_tasks(fill, _tasks(*self.rows.shape))
        if self.units is not None:
            out *= self.units**power
        return out.T

    def weights(self, vectors: Array) -> Array:
        """Columns of weights on the coordinates, as weights on the features.

        Of sparse rows, many such columns come as `Mixtures`.
        """
        return self._lift(vectors, -1)

    def directions(self, vectors: Array) -> Array:
        """Columns that are points in the coordinates, as centred points in the features."""
        return self._lift(vectors, 1)

    def restrict(self, weights: Array) -> Array:
        """Columns of weights on the features, as they act on points of the span."""
        scaled = weights if self.units is None else weights * self.units[:, None]
        return product(self._shares.T, product(self.rows, scaled))
