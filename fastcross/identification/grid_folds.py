"""The scores of the grid bridge in many folds at once, each of which leaves two pairs out.

For the two centred rows Z of n, and Q = 1 + 11ᵀ / (n - 2): a scatter loses ZᵀQZ, and the rows lie
at QZ from their fold's mean. With the 2 × 2 block H of the hat matrix, a regression's residuals E
become (1 - H)⁻¹E once their rows are held out.

The whitening is harder, as each fold has its own gain α + δ, and so its own d = x - (α + δ) y. Over
all the rows, the ridged scatter of that d is A + δB + δ²C. On axes that make A the identity and B
diagonal, a short series in δ²C inverts it. Woodbury's identity then takes the two rows out.
"""

import numpy as np
from scipy.linalg import eigh

from fastcross.data.arrays import Array
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.tolerances import (
    LEAST_KEPT,
    LEAST_KEPT_TWICE,
    NOISE,
    ROUNDING,
    NoDowndateError,
)
from fastcross.linalg.whitening import spectrum

_MOST_RATIO = 0.25  # of one term of the series to the last; a slower one costs more than a refit
_LEAST_RIDGE = 1e-8  # of the trace, so that A is far from singular


class GridFolds:
    """The folds of ``GridBridge(ridges)``."""

    def __init__(self, measured: Array, reference: Array, ridges: Array, metric: str) -> None:
        y, x = measured - measured.mean(axis=0), reference - reference.mean(axis=0)
        self.rows, self.metric, self.count = np.stack([y, x], axis=1), metric, len(y)
        self.sums = np.einsum("ivk,iwk->vw", self.rows, self.rows)  # [[Σyᵀy, Σyᵀx], [Σxᵀy, Σxᵀx]]
        if not ridges[1] > _LEAST_RIDGE * self.sums[1, 1]:
            raise NoDowndateError
        self.gain, self.items = self.sums[0, 1] / self.sums[0, 0], 48 * y.shape[1]
        syy, d = y.T @ y, x - self.gain * y
        values, vectors = spectrum(syy)
        self.hat_factor = y @ (vectors / np.sqrt(values + ridges[0]))
        residuals = [rows - self.hat_factor @ (self.hat_factor.T @ rows) for rows in (y, x)]
        # Scatters are divided by the ridge, so that a weight of 0 stands for no whitening.
        self.weight = 1 / ridges[1] if metric in ("likelihood", "cosine") else 0.0
        linear = -(y.T @ d + d.T @ y) * self.weight
        self.linear, axes = eigh(linear, with_ridge(d.T @ d * self.weight, 1.0))  # B
        self.quadratic = axes.T @ syy @ axes * self.weight  # C
        self.quadratic_norm = np.linalg.norm(self.quadratic)
        self.points = np.stack([rows @ axes for rows in (y, x, *residuals)], axis=1)

    def pair_distances(self, pairs: Array) -> tuple[Array, Array]:
        """Squared distances, (folds, 2 probes, 2 entries), and which folds are stable."""
        n, q = self.count, np.eye(2) + 1 / (self.count - 2)

        # Each fold's gain, from the sums of products less those of its two pairs.
        rows = self.rows[pairs].swapaxes(1, 2)
        flat = rows.reshape(len(pairs), 2, -1)
        sums = self.sums - flat @ (q @ rows).reshape(flat.shape).mT
        stable = (sums.diagonal(0, 1, 2) > LEAST_KEPT * self.sums.diagonal()).all(axis=1)
        gain = np.where(stable, sums[:, 0, 1] / sums[:, 0, 0], self.gain)

        # Six vectors: two estimates, two entries, and the two rows of d that the fold loses.
        hat = self.hat_factor[pairs]
        holding_out, regular = _inverse(np.eye(2) - 1 / n - hat @ hat.mT)
        y, x, y_residual, x_residual = np.moveaxis(self.points[pairs], 2, 0)
        alpha, entries = gain[:, None, None], q @ x
        estimates = entries - holding_out @ (x_residual - alpha * y_residual)
        vectors = np.concatenate([estimates, entries, x - alpha * y], axis=1)

        # Their products under the inverse scatter of all the rows, then of the fold's (Woodbury).
        products, converged = self._products(vectors, gain - self.gain)
        tested, lost = slice(4), slice(4, None)
        middle, kept = _inverse(np.linalg.inv(q) - self.weight * products[:, lost, lost])
        with_lost = products[:, tested, lost]
        products = products[:, tested, tested] + self.weight * with_lost @ middle @ with_lost.mT
        squares, across = products.diagonal(0, 1, 2), products[:, :2, 2:]
        stable &= regular & converged & kept
        stable &= squares.min(axis=1) > 10 * NOISE * squares.max(axis=1)  # no row is at the mean

        if self.metric == "cosine":
            across = across / np.sqrt(squares[:, :2, None] * squares[:, None, 2:])
            squares = np.ones((1, 4))
        lengths = squares[:, :2, None] + squares[:, None, 2:]
        distances = lengths - 2 * across
        # A small distance has cancelled, which matters only if its rival is small too.
        return distances, stable & (distances > LEAST_KEPT_TWICE * lengths).any(axis=2).all(axis=1)

    def _products(self, vectors: Array, delta: Array) -> tuple[Array, Array]:
        """Inner products under (D + δ²C)⁻¹ = Σₖ D⁻¹(-δ²C D⁻¹)ᵏ, where D = 1 + δB is diagonal.

        Also the folds in which the series converges quickly.
        """
        diagonal = 1 + delta[:, None] * self.linear
        least = diagonal.min(axis=1)
        ratio = delta**2 * self.quadratic_norm / least
        quick = (ratio <= _MOST_RATIO) & (least >= _MOST_RATIO)
        diagonal[~quick], ratio[~quick] = 1, 0
        factor = np.where(quick, -(delta**2), 0)[:, None, None]
        term = vectors / diagonal[:, None]
        products, remainder = vectors @ term.mT, ratio.max()
        while remainder > ROUNDING:  # by symmetry, each product with C gives two terms
            pushed = (term.reshape(-1, term.shape[2]) @ self.quadratic).reshape(term.shape)
            pushed *= factor
            products += pushed @ term.mT
            term = pushed / diagonal[:, None]
            products += pushed @ term.mT
            remainder *= ratio.max() ** 2
        return products, quick


def _inverse(matrices: Array) -> tuple[Array, Array]:
    """The inverses of symmetric 2 × 2 matrices that are 1 less something, and which have not cancelled."""
    a, b, d = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    kept = (a + d) / 2 - np.hypot((a - d) / 2, b) > LEAST_KEPT  # the lesser eigenvalue
    return np.linalg.inv(np.where(kept[:, None, None], matrices, np.eye(2))), kept
