"""The grid bridge in many folds at once, each of which leaves two pairs out.

The held-out estimates come from the hat matrix. The scatter of d = x - αy is quadratic in the
fold's own α; on axes that make its constant and linear terms diagonal, a short series inverts it,
and Woodbury's identity takes the two rows out.
"""

import numpy as np
from scipy.linalg import eigh

from fastcross.data.arrays import Array
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.whitening import spectrum

_CANCELLED = 1e-4  # a share of a sum that is too small to be left by a subtraction
_SLOWEST_SERIES = 0.25
_ROUNDING = 1e-15


class GridFolds:
    """The folds of ``GridBridge(ridges)``."""

    def __init__(self, views: tuple[Array, Array], ridges: tuple[float, float], score: str) -> None:
        y, x = (rows - rows.mean(axis=0) for rows in views)
        self.rows, self.score, self.count = np.stack([y, x], axis=1), score, len(y)
        self.sums = np.einsum("ivk,iwk->vw", self.rows, self.rows)
        self.gain = self.sums[0, 1] / self.sums[0, 0]
        syy, d = y.T @ y, x - self.gain * y
        values, vectors = spectrum(syy)
        self.hat_factor = y @ (vectors / np.sqrt(values + ridges[0]))
        residuals = [rows - self.hat_factor @ (self.hat_factor.T @ rows) for rows in (y, x)]
        self.weight = 1 / ridges[1] if score in ("likelihood", "cosine") else 0.0
        linear = -(y.T @ d + d.T @ y) * self.weight
        self.linear, axes = eigh(linear, with_ridge(d.T @ d * self.weight, 1.0))
        self.quadratic = axes.T @ syy @ axes * self.weight
        self.quadratic_norm = np.linalg.norm(self.quadratic)
        self.points = np.stack([rows @ axes for rows in (y, x, *residuals)], axis=1)

    @staticmethod
    def suit(views: tuple[Array, Array], ridges: tuple[float, float]) -> bool:
        """Whether the whitening ridge keeps the scatter well away from singular."""
        return 1e8 * ridges[1] > len(views[1]) * views[1].var(axis=0).sum()

    def distances(self, pairs: Array) -> tuple[Array, Array]:
        """Squared distances, (folds, 2, 2), between the two pairs of each fold; and the doubtful."""
        n, spread = self.count, np.eye(2) + 1 / (self.count - 2)

        # α, from the sums of products of y and x less those of the two pairs.
        rows = self.rows[pairs]
        flat = rows.swapaxes(1, 2).reshape(len(pairs), 2, -1)
        sums = self.sums - flat @ (spread @ rows.swapaxes(1, 2)).reshape(flat.shape).mT
        doubtful = (sums.diagonal(0, 1, 2) <= _CANCELLED * self.sums.diagonal()).any(axis=1)
        gain = np.where(doubtful, self.gain, sums[:, 0, 1] / np.where(doubtful, 1, sums[:, 0, 0]))

        # Two estimates, two entries and the two rows of d that the fold loses.
        hat = self.hat_factor[pairs]
        release, singular = _inverse(np.eye(2) - 1 / n - hat @ hat.mT)
        y, x, y_residual, x_residual = np.moveaxis(self.points[pairs], 2, 0)
        alpha, entries = gain[:, None, None], spread @ x
        estimates = entries - release @ (x_residual - alpha * y_residual)
        vectors = np.concatenate([estimates, entries, x - alpha * y], axis=1)

        # Their products under the whole scatter of d, then without those two rows.
        products, slow = self._products(vectors, gain - self.gain)
        lost, cancelled = _inverse(np.linalg.inv(spread) - self.weight * products[:, 4:, 4:])
        across = products[:, :4, 4:]
        products = products[:, :4, :4] + self.weight * across @ lost @ across.mT
        squares = products.diagonal(0, 1, 2)
        doubtful |= singular | slow | cancelled
        doubtful |= squares.min(axis=1) <= 1e-12 * squares.max(axis=1)
        across = products[:, :2, 2:]
        if self.score == "cosine":
            scales = 1 / np.sqrt(np.where(doubtful[:, None], 1, squares))
            across, squares = across * scales[:, :2, None] * scales[:, None, 2:], np.ones((1, 4))
        lengths = squares[:, :2, None] + squares[:, None, 2:]
        out = lengths - 2 * across
        # A small distance is rough, which matters only if its rival is small too.
        return out, ~(doubtful | (out < _CANCELLED * lengths).all(axis=2).any(axis=1))

    def _products(self, vectors: Array, change: Array) -> tuple[Array, Array]:
        """Inner products under (1 + δ·linear + δ²·quadratic)⁻¹, and where the series is too slow."""
        diagonal = 1 + change[:, None] * self.linear
        least = diagonal.min(axis=1)
        ratio = change**2 * self.quadratic_norm / np.maximum(least, _CANCELLED)
        slow = (ratio > _SLOWEST_SERIES) | (least < _SLOWEST_SERIES)
        diagonal[slow], ratio[slow] = 1, 0
        factor = np.where(slow, 0, -(change**2))[:, None, None]
        term = vectors / diagonal[:, None]
        products, remainder = vectors @ term.mT, ratio.max()
        while remainder > _ROUNDING:  # each product with the matrix gives two terms
            pushed = (term.reshape(-1, term.shape[2]) @ self.quadratic).reshape(term.shape)
            pushed *= factor
            products += pushed @ term.mT
            term = pushed / diagonal[:, None]
            products += pushed @ term.mT
            remainder *= ratio.max() ** 2
        return products, slow


def _inverse(matrices: Array) -> tuple[Array, Array]:
    """The inverses of symmetric 2 × 2 matrices that are at most 1, and which are near singular."""
    a, b, d = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    singular = ~((a + d) / 2 - np.hypot((a - d) / 2, b) > _CANCELLED**1.5)
    return np.linalg.inv(np.where(singular[:, None, None], np.eye(2), matrices)), singular
