"""Each class as its mean and a few directions, so that nothing of size classes × features² is formed."""

from dataclasses import dataclass

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import SparseRows, as_array
from fastcross.kernels.projection import Map, Projection
from fastcross.linalg.span import Span, centred_rows

# At most, of one class and of all: they are most of a model's size, and of its time to predict.
_DIRECTIONS, _ALL_DIRECTIONS = 16, 4096
# Of a class's covariance, beside the pooled one. On embeddings, shares from 0.5 to 0.8 err alike, and a
# third less than 0. Pairs cannot judge it: they favour whichever shape is most like the teacher's.
OWN_SHARE = 0.5


def class_directions(points: Array, codes: Array, classes: int) -> Array:
    """Each class's leading principal axes, times their standard deviations.

    That is F, (classes, directions, features), for which FᵀF is the best approximation of that rank
    to the class's covariance.
    """
    count = direction_count(classes, points.shape[1])
    directions = np.zeros((classes, count, points.shape[1]))
    for code in np.unique(codes):
        own = np.asarray(points[codes == code])
        own = (own - own.mean(axis=0)) / np.sqrt(max(len(own) - 1, 1))
        if len(own) > own.shape[1]:
            values, vectors = np.linalg.eigh(own.T @ own)
            leading = (vectors * np.sqrt(np.maximum(values, 0))).T[-count:]
        else:
            leading = np.linalg.eigh(own @ own.T)[1].T[-count:] @ own
        directions[code, : len(leading)] = leading
    return directions


def stacked_directions(points: Array, codes: Array, classes: int) -> Array:
    """`class_directions`, one class below another. Of wide sparse rows they stay mixtures of those."""
    if not isinstance(points, SparseRows) or len(points) > points.shape[1]:
        return class_directions(points, codes, classes).reshape(-1, points.shape[1])
    shares = np.zeros((classes, count := direction_count(classes, points.shape[1]), len(points)))
    for code in np.unique(codes):
        own = centred_rows(points[codes == code])[1]
        leading = np.linalg.eigh(own @ own.T)[1].T[-count:] / np.sqrt(max(len(own) - 1, 1))
        shares[code][: len(leading), codes == code] = leading - leading.mean(axis=1, keepdims=True)
    return (points.T @ shares.reshape(-1, len(points)).T).T


def direction_count(classes: int, width: int) -> int:
    return min(_DIRECTIONS, max(_ALL_DIRECTIONS // classes, 1), width)


def inverse_directions(directions: Array) -> tuple[Array, Array]:
    """J and ln|C| for covariances C = 1 + FᵀF, where C⁻¹ = 1 - (JF)ᵀJF by Woodbury's identity."""
    roots = np.linalg.cholesky(np.eye(directions.shape[1]) + directions @ directions.mT)
    return np.linalg.inv(roots), 2 * np.log(np.linalg.diagonal(roots)).sum(axis=1)


def subspace_form(means: Array, directions: Array, constants: Array | float) -> tuple[Array, Array]:
    """The affine map from which `SubspaceScores` scores a point z, as its matrix and offsets.

    For a class with the mean m and the directions G, the score is |z|² - |z - m|² + |G(z - m)|²
    plus its constant. The map gives the linear part of each class, and then every G(z - m).
    """
    classes, count, width = directions.shape
    matrix = np.vstack([2 * means, directions.reshape(classes * count, width)]).T
    along = np.vecdot(directions, means[:, None])
    return matrix, np.append(constants - np.vecdot(means, means), -along)


@dataclass(frozen=True, eq=False)
class SubspaceScores(Map):
    """Each class's linear term plus its squared terms, all from ``front``; see `subspace_form`."""

    front: Map
    classes: int

    def __call__(self, rows: Rows) -> Array:
        return added_terms(self.front(rows), self.classes)


def added_terms(terms: Array, classes: int) -> Array:
    along = terms[:, classes:].reshape(len(terms), classes, terms.shape[1] // classes - 1)
    return terms[:, :classes] + np.einsum("icr,icr->ic", along, along)


@dataclass(frozen=True, eq=False)
class Familiarity(Map):
    """-ln(1 + d²), for the Mahalanobis distance d to the nearest class.

    A class's covariance is FᵀF plus the mean variance within classes. To share more among the classes
    would hide how they differ, and so what none of them is like.
    """

    origin: Array
    scales: Array
    scores: SubspaceScores

    @classmethod
    def of(cls, rows: Array, labels: Array, scales: Array) -> "Familiarity":
        origin, codes = rows.mean(axis=0), np.unique(labels, return_inverse=True)[1]
        points, classes = (rows - origin) * scales, codes.max() + 1
        size = len(points) * max(int(np.count_nonzero(np.ptp(points, axis=0))), 1)
        span = None
        if isinstance(points, SparseRows):
            span = Span(points) if len(points) <= len(origin) and points.any() else None
            points = span.coordinates if span else np.asarray(points)
        means = np.array([points[codes == code].mean(axis=0) for code in range(classes)])
        spreads = np.linalg.norm([points - means[codes], points], axis=(1, 2)) / np.sqrt(size)
        spread = max(spreads[0], spreads[1] / 100) or 1.0  # classes of one row have none
        directions = class_directions(points / spread, codes, classes)
        directions, scales = inverse_directions(directions)[0] @ directions, scales / spread
        matrix, offsets = subspace_form(means / spread, directions, 0.0)
        front = Projection(
            origin, scales[:, None] * (span.weights(matrix) if span else matrix), offsets
        )
        return cls(origin, scales, SubspaceScores(front, int(classes)))

    def __call__(self, rows: Rows) -> Array:
        points = (as_array(rows) - self.origin) * self.scales
        squared = check_result(np.vecdot(points, points)) - self.scores(rows).max(axis=1)
        return -np.log1p(np.maximum(squared, 0))
