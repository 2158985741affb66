"""The exact held-out losses of a ridge regression, at any ridge, from one eigendecomposition.

Let the centred inputs be U √s Vᵀ. The residuals of targets T are MT, where
M = 1 - 11ᵀ/m - U diag(s / (s + λ)) Uᵀ. Those of a group of rows I, from the regression without it,
are M_II⁻¹ (MT)_I.
"""

from functools import cached_property

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.tolerances import ROUNDING
from fastcross.runtime.products import gram, product


class RidgePath:
    """The ridge regressions on one set of inputs, given as their ``coordinates`` U √s.

    ``squares`` is s. Rows that share a code in ``groups`` are held out together. The methods take
    targets as the ``inside`` and ``outside`` of `split`.
    """

    def __init__(self, coordinates: Array, squares: Array, groups: Array) -> None:
        self.squares, self.basis, self.groups = squares, coordinates / np.sqrt(squares), groups
        self._weights = self.basis**2
        self._bases: dict[int, Array] = {
            8: self.basis,
            4: self.basis.astype(np.float32),
        }  # by the targets' item size

    @cached_property
    def _blocks(self) -> list[tuple[Array, Array, Array]]:
        """For the groups of each size: their rows, their rows of U, and M_II at λ = 0."""
        sizes, blocks = np.bincount(self.groups)[self.groups], []
        order = np.lexsort((self.groups, sizes))
        for size in np.unique(sizes).tolist():
            rows = order[sizes[order] == size].reshape(-1, size)
            basis = self.basis[rows] if size > 1 else self.basis[:0]  # lone rows need no copy
            fitted = basis @ basis.mT if size > 1 else self._weights.sum(axis=1)[rows, None]
            # The floor keeps M_II regular where the rows are fitted exactly.
            unfitted = np.eye(size) * (1 + ROUNDING) - 1 / len(sizes) - fitted
            blocks.append((rows, basis, unfitted))
        return blocks

    def _shrinkage(self, ridge: float) -> Array:
        return ridge / (self.squares + ridge)

    def _diagonal(self, ridge: float) -> list[tuple[Array, Array]]:
        """For the groups of each size, their rows and M_II. Nothing cancels, however small λ is."""
        shrinkage, blocks = self._shrinkage(ridge), []
        for rows, basis, unfitted in self._blocks:
            if rows.shape[1] == 1:
                blocks.append((rows, unfitted + (self._weights @ shrinkage)[rows, None]))
            else:
                blocks.append((rows, unfitted + (basis * shrinkage) @ basis.mT))
        return blocks

    def split(self, targets: Array) -> tuple[Array, Array]:
        """Centred targets as UᵀT, and the part that no ridge explains."""
        basis = self._bases[targets.itemsize]
        inside = product(basis.T, targets)
        return inside, targets - product(basis, inside)

    def residuals(self, ridge: float, inside: Array, outside: Array) -> Array:
        """The residuals MT of the regression on all the rows."""
        shrinkage = self._shrinkage(ridge).astype(inside.dtype)
        residuals = product(self._bases[inside.itemsize], inside * shrinkage[:, None])
        residuals += outside
        return residuals

    def squared_errors(self, ridge: float, inside: Array, outside: Array) -> Array:
        """The squared length of each row's residual, when its group is held out."""
        residuals, errors = self.residuals(ridge, inside, outside), np.empty(len(outside))
        for rows, block in self._diagonal(ridge):
            if rows.shape[1] == 1:
                errors[rows] = np.vecdot(residuals, residuals)[rows] / block[:, 0] ** 2
            else:
                held_out = np.linalg.inv(block) @ residuals[rows]
                errors[rows] = np.vecdot(held_out, held_out)
        return errors

    def held_out(self, ridge: float, inside: Array, outside: Array) -> Array:
        """The residuals of each row, when its group is held out."""
        residuals = self.residuals(ridge, inside, outside)
        for rows, block in self._diagonal(ridge):
            residuals[rows] = np.linalg.solve(block, residuals[rows])
        return residuals

    def summed_errors(self, ridges: Array, inside: Array, outside: Array) -> Array:
        """The sum of `squared_errors` at each ridge, for a few targets."""
        if self.groups.max() + 1 < len(self.groups):
            return np.array([self.squared_errors(ridge, inside, outside).sum() for ridge in ridges])
        shrinkages = ridges / (self.squares[:, None] + ridges)
        free = 1 + ROUNDING - 1 / len(outside) - self._weights.sum(axis=1, keepdims=True)
        shrunk = (shrinkages[:, :, None] * inside[:, None]).reshape(len(inside), -1)
        residuals = (self.basis @ shrunk).reshape(len(outside), len(ridges), -1) + outside[:, None]
        squares = np.einsum("irt,irt->ir", residuals, residuals)
        return np.asarray((squares / (free + self._weights @ shrinkages) ** 2).sum(axis=0))

    def surprises(self, ridge: float, targets: Array, width: int, noises: Array) -> Array:
        """-2 log density of each held-out residual, (noises, rows), up to a constant.

        The density is Gaussian in ``width`` dimensions. Its scatter is R + ν for each of the
        ``noises`` ν, with R = TᵀMT, less Eᵀ M_II⁻¹ E for the group's own residuals E. With
        A = E (R + ν)⁻¹ Eᵀ, Woodbury's identity gives the quadratic forms as the diagonal of
        (M_II - A)⁻¹ - M_II⁻¹, and the determinant shrinks by |M_II - A| / |M_II|.
        """
        inside, outside = self.split(targets)
        shrunk = inside * np.sqrt(self._shrinkage(ridge))[:, None]
        values, vectors = np.linalg.eigh(gram(outside) + gram(shrunk))
        residuals = product(self.residuals(ridge, inside, outside), vectors)
        totals = np.maximum(values, 0) + noises[:, None]
        volumes = np.log(totals).sum(axis=1) + (width - len(values)) * np.log(noises)
        losses = np.empty((len(noises), len(targets)))
        for rows, block in self._diagonal(ridge):
            own, size = residuals[rows], rows.shape[1]
            if size == 1:
                left = block[:, 0, 0] - (1 / totals) @ (own[:, 0] ** 2).T
                logs = np.log(left / block[:, 0, 0])
                forms = (1 / left - 1 / block[:, 0, 0])[..., None]
            else:
                left = np.array([block - (own / total) @ own.mT for total in totals])
                logs = np.linalg.slogdet(left)[1] - np.linalg.slogdet(block)[1]
                forms = (np.linalg.inv(left) - np.linalg.inv(block)).diagonal(0, -2, -1)
            degrees = max(len(targets) - size - 1, 1)
            losses[:, rows] = (volumes[:, None] + logs)[..., None] + degrees * forms
        return losses
