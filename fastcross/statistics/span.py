"""Coordinates for a wide view: an orthonormal basis of its rows, from their Gram matrix."""

import numpy as np

from fastcross.statistics.whitening import UnsolvableError, spectrum
from fastcross.validation import Array, NotFiniteError, Rows


class Span:
    """The span of some centred rows, on their principal axes.

    A ridge that is the same for all features stays so in these coordinates. To make it so,
    features can first be divided by ``units``.
    """

    def __init__(self, rows: Rows, units: Array | None = None) -> None:
        with np.errstate(all="ignore"):
            self._centred = np.subtract(rows, rows[0], dtype=np.float64, order="C")
            shift = self._centred.mean(axis=0)
            self._centred -= shift
            if units is not None:
                self._centred /= units
            gram = self._centred @ self._centred.T
        if not np.isfinite(gram.diagonal()).all():
            raise NotFiniteError
        self.origin: Array = rows[0] + shift
        self.units = units
        self.squares, vectors = spectrum(gram)
        if not len(self.squares):
            raise UnsolvableError(f"no feature varies among the {len(rows)} sample(s)")
        self.coordinates: Array = vectors * np.sqrt(self.squares)
        self._coefficients = vectors / np.sqrt(self.squares)

    @property
    def varying(self) -> Array:
        return self._centred.any(axis=0)

    def _lift(self, vectors: Array) -> Array:
        return self._centred.T @ (self._coefficients @ vectors)

    def weights(self, vectors: Array) -> Array:
        """Columns of weights on the coordinates, as weights on the features."""
        return (
            self._lift(vectors) if self.units is None else self._lift(vectors) / self.units[:, None]
        )

    def directions(self, vectors: Array) -> Array:
        """Columns that are points in the coordinates, as centred points in the features."""
        return (
            self._lift(vectors) if self.units is None else self._lift(vectors) * self.units[:, None]
        )

    def restrict(self, weights: Array) -> Array:
        """Columns of weights on the features, as they act on points of the span."""
        scaled = weights if self.units is None else weights * self.units[:, None]
        return self._coefficients.T @ (self._centred @ scaled)
