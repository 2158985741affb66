"""Features of a view, and their principal axes.

In principal coordinates z the scatter is the diagonal s, so every ridge λ costs only a division by
s + λ, and a training row's leverage is 1/n + Σ z²/(s + λ).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from fastcross.classifiers.blend.examples import (
    Examples,
    Source,
    Stream,
    Sums,
    all_rows,
    all_weights,
)
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import SparseRows, as_array
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.projection import Map, Projection
from fastcross.kernels.radial import RadialMap, gaussian
from fastcross.linalg.tolerances import NOISE
from fastcross.runtime.memory import check_memory
from fastcross.runtime.products import gram, product
from fastcross.runtime.records import Record

# Added to the landmarks' kernel matrix, whose inverse multiplies the rounding of a scatter.
_JITTER = 1e-4


@dataclass(frozen=True, eq=False)
class Clip(Map):
    """Each feature held between two ``bounds``, (2, features), or left alone if there are none."""

    bounds: Array | None = None

    def __call__(self, rows: Rows) -> Array:
        if self.bounds is None:
            return rows  # type: ignore[return-value]
        return np.clip(check_result(as_array(rows)), *self.bounds)


@dataclass(frozen=True, eq=False)
class LinearFeatures(Record):
    """(row - origin) * scales, of the clipped rows of one view."""

    view: int
    origin: Array
    scales: Array
    clip: Clip

    @property
    def width(self) -> int:
        return len(self.origin)

    def scaled(self, rows: Array) -> Array:
        return (self.clip(rows) - self.origin) * self.scales

    def __call__(self, examples: Examples) -> Array:
        return examples.once(self, lambda: self.scaled(examples.views[self.view]))

    def map(self, coefficients: Array, offset: Array) -> Map:
        """Clipped rows to ``features @ coefficients + offset``."""
        return Projection(self.origin, self.scales[:, None] * coefficients, offset)


@dataclass(frozen=True, eq=False)
class RadialFeatures(Record):
    """exp(-|x - landmark|²) for each landmark, where x is a row's ``linear`` features."""

    linear: LinearFeatures
    landmarks: Array

    @property
    def width(self) -> int:
        return len(self.landmarks)

    def kernel(self, points: Array) -> Array:
        origin = np.zeros(points.shape[1])
        return gaussian(distance_matrix(points, self.landmarks, squared=True, origin=origin))

    def __call__(self, examples: Examples) -> Array:
        return examples.once(self, lambda: self.kernel(self.linear(examples)))

    def map(self, coefficients: Array, offset: Array) -> Map:
        linear = self.linear
        return RadialMap(linear.origin, linear.scales, self.landmarks, coefficients, offset)


@dataclass(frozen=True, eq=False)
class Spectrum(Record):
    """Over the ``count`` training rows, z = (features - mean) @ axes has the scatter diag(values)."""

    features: LinearFeatures | RadialFeatures
    count: int
    mean: Array
    axes: Array
    values: Array
    mass: float  # the sum of their weights

    @classmethod
    def linear(cls, source: Source, features: LinearFeatures) -> "Spectrum":
        count, width = source.count, len(features.origin)
        lazy = count <= width and isinstance(source.parts[0][0][features.view], SparseRows)
        items = 6 * count**2 if lazy else 3 * min(count, width) * width
        check_memory(items, "the principal axes", "use fewer features")
        weights, mass = _weights(source)
        if count > width:
            mean, scatter = _moments(source, features, mass)
            return cls(features, count, mean, *principal_axes(scatter), mass)
        rows = features.scaled(all_rows(source, features.view))
        rows -= (mean := rows.mean(axis=0) if weights is None else weights @ rows / mass)
        shares, points, values = _gram_axes(rows @ rows.T, weights)
        spectrum = cls(features, count, mean, rows.T @ shares, values, mass)
        return spectrum._knowing(source, points)

    @classmethod
    def radial(cls, source: Source, linear: LinearFeatures, landmarks: Array | None) -> "Spectrum":
        """Kernel PCA: exact, or on the span of some landmark rows (Williams and Seeger, 2001)."""
        size = source.count if landmarks is None else len(landmarks)
        check_memory(3 * size**2, "the kernel matrix and its axes", "use fewer landmarks")
        rows = all_rows(source, linear.view) if landmarks is None else landmarks
        features = RadialFeatures(linear, linear.scaled(rows))
        kernel = features.kernel(features.landmarks)
        weights, mass = _weights(source)
        if landmarks is None:
            mean = np.average(kernel, 0, weights)
            centred = kernel - mean - mean[:, None] + np.average(mean, 0, weights)
            shares, points, values = _gram_axes(centred, weights, mass)
            # They sum to 0 but for rounding.
            shares -= (
                shares.mean(axis=0)
                if weights is None
                else np.outer(weights / mass, shares.sum(axis=0))
            )
            spectrum = cls(features, len(kernel), mean, shares, values, mass)
            return spectrum._knowing(source, points)
        whitener = lapack.dtrtri(
            np.linalg.cholesky(kernel + _JITTER * np.eye(len(kernel))), lower=True
        )[0]
        mean, scatter = _moments(source, features, mass, kernel.mean(axis=0), [features, linear])
        vectors, values = principal_axes(product(product(whitener, scatter), whitener.T))
        return cls(features, source.count, mean, product(whitener.T, vectors), values, mass)

    def _knowing(self, source: Source, points: Array) -> "Spectrum":
        """Cache the training rows' coordinates, which the Gram matrix's eigenvectors already gave."""
        if isinstance(source, Examples):
            source.once(self, lambda: points)
        return self

    @property
    def mean_value(self) -> float:
        """The mean eigenvalue, which is the unit of a ridge."""
        linear = isinstance(self.features, LinearFeatures)  # a kernel's rank depends on rounding
        size = len(self.values) if linear else min(self.count, len(self.mean))
        return float(self.values.sum() / max(size, 1)) or 1.0

    def coordinates(self, examples: Examples) -> Array:
        return examples.once(self, lambda: product(self.features(examples) - self.mean, self.axes))

    def turns_sums(self, source: Source) -> bool:
        """Whether to rotate sums onto the axes instead of rows, which is quicker for many rows."""
        return isinstance(source, Stream) and self.count > len(self.mean)

    def _turned(self, totals: Array, products: Array) -> Array:
        return product(self.axes.T, products - np.outer(self.mean, totals))

    def cross(
        self, source: Source, outputs: "Callable[[Examples], Array] | Spectrum"
    ) -> tuple[Array, Array]:
        """Σ t and Σ zᵀt over the training rows.

        t is what ``outputs`` gives for each row, or if that is a spectrum the row's coordinates in
        it.
        """
        if isinstance(outputs, Spectrum):
            if not (isinstance(source, Stream) and outputs.turns_sums(source)):
                return self.cross(source, outputs.coordinates)
            if (outputs, self) in source.known:
                return np.zeros(len(outputs.values)), source.known[outputs, self][1].T
            if (self, outputs) not in source.known:
                cross = product(self.cross(source, outputs.features)[1], outputs.axes)
                source.known[self, outputs] = Sums((np.zeros(cross.shape[1]), cross))
            totals, cross = source.known[self, outputs]
            return totals, cross
        turns = self.turns_sums(source)

        def sums(examples: Examples) -> Sums:
            values = examples.weighted(outputs(examples))
            inputs = self.features(examples) if turns else self.coordinates(examples)
            return Sums((values.sum(axis=0), product(inputs.T, values)))

        totals, products = source.summed(sums)
        return totals, self._turned(totals, products) if turns else products

    def _class_sums(self, source: Source) -> tuple[Array, Array, Array]:
        if not (isinstance(source, Stream) and self.turns_sums(source)):
            totals, sums, squares = source.summed(partial(_class_sums, self.coordinates), True)
            return totals, sums.T, squares
        if self.features not in source.known:
            source.known[self.features] = source.summed(partial(_class_sums, self.features), True)
        totals, sums, squares = source.known[self.features]
        squares = squares - 2 * sums @ self.mean + totals * (self.mean @ self.mean)
        return totals, self._turned(totals, sums.T), squares

    def class_sums(self, source: Source) -> tuple[Array, Array]:
        """Σ t and Σ zᵀt over the training rows, for their targets t."""
        return self._class_sums(source)[:2]

    def class_squares(self, source: Source) -> Array:
        """Σ t |z|² over the training rows, for their targets t."""
        return self._class_sums(source)[2]

    def map(self, coefficients: Array, offset: Array) -> Map:
        """Clipped rows to ``z @ coefficients + offset``."""
        coefficients = product(self.axes, coefficients)
        return self.features.map(coefficients, offset - self.mean @ coefficients)


def principal_axes(scatter: Array, size: float = 0) -> tuple[Array, Array]:
    """The eigenvectors and eigenvalues that stand above the rounding of sums of this ``size``."""
    values, vectors = np.linalg.eigh(check_result(scatter))
    kept = values > NOISE * max(values[-1], size / 100)
    return vectors[:, kept], values[kept]


def _weights(source: Source) -> tuple[Array | None, float]:
    weights = all_weights(source)
    return weights, source.count if weights is None else float(weights.sum())


def _gram_axes(gram: Array, weights: Array | None, size: float = 0) -> tuple[Array, Array, Array]:
    """The principal axes of centred rows, from their Gram matrix.

    It returns the axes as mixtures of the rows, the rows' coordinates on them, and the eigenvalues.
    """
    roots = np.ones((len(gram), 1)) if weights is None else np.sqrt(weights)[:, None]
    vectors, values = principal_axes(gram if weights is None else gram * roots * roots.T, size)
    return vectors * (roots / np.sqrt(values)), vectors * (np.sqrt(values) / roots), values


def _class_sums(features: Callable[[Examples], Array], examples: Examples) -> Sums:
    """Σ t, Σ tᵀx and Σ t |x|², for the targets t."""
    rows, targets = features(examples), examples.weighted(examples.targets)
    return Sums((targets.sum(axis=0), examples.by_class(rows), np.vecdot(rows, rows) @ targets))


def _moments(
    source: Source, features: Callable[[Examples], Array], mass: float, near: Array | float = 0.0,
    by_class: Sequence[LinearFeatures | RadialFeatures] = (),
) -> tuple[Array, Array]:  # fmt: skip
    """The mean and scatter of features whose mean is ``near`` a given point, so nothing cancels.

    A kernel and a teacher are slow, so the same pass leaves a stream the sums ``by_class``.
    """
    known = source.known if isinstance(source, Stream) else {}
    by_class = [f for f in by_class if isinstance(source, Stream) and source.count > f.width]

    def sums(examples: Examples) -> Sums:
        rows = np.asarray(features(examples) - near)
        rooted = rows if examples.weights is None else rows * np.sqrt(examples.each)
        more = (part for each in by_class for part in _class_sums(each, examples))
        return Sums((examples.weighted(rows).sum(axis=0), gram(rooted), *more))

    totals, products, *more = source.summed(sums, taught=bool(by_class))
    known.update({each: Sums(more[3 * i : 3 * i + 3]) for i, each in enumerate(by_class)})
    shift = totals / mass
    return near + shift, products - np.outer(shift, totals)
