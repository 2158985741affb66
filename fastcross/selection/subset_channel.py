"""The channel rule over many candidate features, whole and with one pair left out."""

import numpy as np

from fastcross.classifiers.class_models import ClassModel
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.layout import aligned_zeros
from fastcross.kernels.projection import Projection
from fastcross.kernels.subset_errors import HeldOutRows
from fastcross.runtime.memory import check_memory
from fastcross.selection.subset_classes import Candidates, FoldCounts
from fastcross.selection.subset_factors import Models, RootScatters


class Channel:
    """The regression y ≈ Hx of the centred candidates y on a centred reference view x.

    x is whitened so that its ridged scatter is 1, which makes the gain H = Σ y xᵀ. A class N(μ, P)
    of x is N(Hμ, HPHᵀ + R) in y, where R is the residual scatter Σ y yᵀ - HHᵀ over its degrees of
    freedom. On a subset of the features, the class is the marginal of that Gaussian.
    """

    def __init__(self, data: Candidates, reference: Rows, whiten: Projection) -> None:
        self.data, self.whiten = data, whiten
        self.reference = np.zeros((whiten.matrix.shape[1], data.length))
        self.reference[:, data.positions] = whiten(reference).T
        self.measured = data.centred.copy()
        for segment, mean in zip(data.segments, data.moments.means, strict=True):
            self.measured[:, segment] += ((mean - data.total.means[0]) * data.varies)[:, None]
        self.gain = self.measured @ self.reference.T
        explained = np.einsum("ij,ij->i", self.gain, self.gain)
        self.residual_squares = np.maximum(data.total.squares[0] - explained, 0)

    def folds(
        self, classes: ClassModel, noise_ridge: Array, folds: FoldCounts
    ) -> tuple[Models, HeldOutRows]:
        """The models HPHᵀ + R, as mixtures of each class's H scatter Hᵀ, of Σ y yᵀ and of HHᵀ."""
        data, count = self.data, len(self.data.classes)
        means, covariances = classes.along(self.whiten)
        scatters = covariances * classes.divisors[:, None, None]
        values, axes = np.linalg.eigh(scatters)
        roots = self.gain @ (axes * np.sqrt(np.maximum(values, 0))[:, None])
        mix = np.zeros((2 * count + 1, count + 2))
        mix[:-1, :count], mix[-1, count] = folds.mix, 1
        mix[:-1, count:] = np.array([1, -1]) / (data.count - 2)  # R, with a pair left out
        models = Models(
            RootScatters([*roots, self.measured, self.gain]),
            mix, np.outer(mix[:, count], noise_ridge), data.classes,
        )  # fmt: skip
        vectors = self._vectors(means, scatters, folds.divisors)
        unmoved = np.zeros((count, data.width))
        return models, HeldOutRows(vectors, folds.segments, unmoved, folds.downdates)

    def _vectors(self, means: Array, scatters: Array, divisors: Array) -> Array:
        """For each pair (x, y), the vectors by which leaving it out moves the classes.

        With the leverage h = 1/n + xᵀx, the pair's held-out residual is e = (y - Hx) / (1 - h). By
        Sherman and Morrison's formula, H becomes H - e xᵀ and the residual scatter loses
        (1 - h) e eᵀ. Multiplying out, y lies at e + g from the mean of a class, whose covariance
        gains e sᵀ + s eᵀ, where

            g = H (x - μ) - e xᵀ(x - μ)
            s = e (xᵀPx - (1 - h) / (n - 2)) / 2 - HPx

        Returns e, and then g and s of each class: (1 + 2 classes, features, positions).
        """
        data, count, x = self.data, len(means), self.reference
        shape = (1 + 2 * count, data.width, data.length)
        check_memory(int(np.prod(shape)), "the held-out channels", "use fewer rows or features")
        vectors, estimates = aligned_zeros(*shape), self.gain @ x
        kept = 1 - 1 / data.count - np.einsum("ij,ij->j", x, x)  # 1 - h
        kept[kept < 1e-7] = np.nan  # half the digits have cancelled, so the fold is refitted
        e = np.divide(self.measured - estimates, kept, out=vectors[0])
        for c, (mean, scatter) in enumerate(zip(means, scatters, strict=True)):
            divisor = np.full(data.length, divisors[c])
            divisor[data.segments[c]] = divisors[count + c]
            px = scatter @ x / divisor
            along = np.einsum("ij,ij->j", x, x - mean[:, None])
            vectors[2 * c + 1] = estimates - (self.gain @ mean)[:, None] - e * along
            weight = np.einsum("ij,ij->j", x, px) - kept / (data.count - 2)
            vectors[2 * c + 2] = e * (weight / 2) - self.gain @ px
        return vectors
