"""The criterion that is the leave-one-out error of cross classification, by the channel rule.

The channel is the regression y ≈ Hx of the centred candidates y on the centred reference view x.
x is whitened so that its ridged scatter is 1, which makes the gain H = Σ y xᵀ. A class N(μ, P) of x
is N(Hμ, HPHᵀ + R) in y, where R is the residual scatter Σ y yᵀ - HHᵀ over its degrees of freedom.
On a subset of the features, the class is the marginal of that Gaussian.
"""

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.layout import aligned_zeros
from fastcross.kernels.subset_errors import HeldOutRows
from fastcross.linalg.ridge import as_ridge
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.memory import check_memory
from fastcross.selection.error_criteria import HeldOutError
from fastcross.selection.feature_sets import Subset
from fastcross.selection.subset_classes import Candidates, FoldCounts
from fastcross.selection.subset_factors import Models, RootScatters


class CrossError(HeldOutError):
    """``ridges`` is the ``channel_ridge`` of `CrossClassifier`. A pilot fit resolves each "auto"."""

    def __init__(
        self, data: Candidates, reference: Rows, classifier: QuadraticClassifier,
        ridges: tuple[ArrayLike, ArrayLike],
    ) -> None:  # fmt: skip
        if data.count < 3:
            raise ValueError(f"cross classification needs at least 3 pairs, not {data.count}")
        noise = as_ridge(ridges[0], data.width, "channel_ridge")
        ridges = noise[data.pilot_features] if isinstance(noise, np.ndarray) else noise, ridges[1]
        pilot = CrossClassifier(
            classifier=classifier, rule="channel", channel_ridge=ridges, outliers=()
        )
        columns, units = data.columns(data.pilot_features), np.ones(1)
        if isinstance(noise, str):  # chosen in standard units, so that no candidate's own matter
            units = data.total.squares[0, data.pilot_features]
            columns = (columns - columns[0]) * unit_scales(units)
        pilot.fit(columns, data.labels, reference=reference)
        model = pilot.model_
        assert isinstance(model, BridgedModel) and model.channel
        view, classes = model.channel.reference, pilot.classifier_.model_.statistics
        priors = None if classes.priors_are_shares else classes.priors
        self.data, self.folds = data, FoldCounts(data, classes.ridge_rows, priors)
        self.reference, self.trained = reference, pilot.classifier_

        whiten = view.encoder(view.whitener)
        x, y = np.zeros((whiten.matrix.shape[1], data.length)), data.centred.copy()
        x[:, data.positions] = whiten(reference).T
        for segment, mean in zip(data.segments, data.moments.means, strict=True):
            y[:, segment] += ((mean - data.total.means[0]) * data.varies)[:, None]
        self.gain = y @ x.T
        if isinstance(noise, str):
            residuals = data.total.squares[0] - np.einsum("ij,ij->i", self.gain, self.gain)
            noise = data.extended(model.channel.measured.ridge * units, np.maximum(residuals, 0))
        self.noise_ridge, self.gain_ridge = np.full(data.width, noise), view.ridge

        means, scatters, ridge = classes.scatter_along(whiten)
        scatters = scatters + ridge
        vectors, unmoved = self._vectors(x, y, means, scatters), np.zeros((len(means), data.width))
        self.held_out = HeldOutRows(vectors, self.folds.segments, unmoved, self.folds.downdates)
        super().__init__(data, self._models(y, scatters))

    def classifier(self, subset: Subset) -> CrossClassifier:
        ridges = self.noise_ridge[list(subset)], self.gain_ridge
        return CrossClassifier(classifier=self.trained.resolved(), channel_ridge=ridges)

    def _models(self, y: Array, scatters: Array) -> Models:
        """HPHᵀ + R, as mixtures of each class's H scatter Hᵀ, of Σ y yᵀ and of HHᵀ."""
        count, (values, axes) = len(scatters), np.linalg.eigh(scatters)
        roots = self.gain @ (axes * np.sqrt(np.maximum(values, 0))[:, None])
        mix = np.zeros((2 * count + 1, count + 2))
        mix[:-1, :count], mix[-1, count] = self.folds.mix, 1
        mix[:-1, count:] = np.array([1, -1]) / (self.data.count - 2)  # R, with a pair left out
        ridges = np.outer(mix[:, count], self.noise_ridge)
        return Models(RootScatters([*roots, y, self.gain]), mix, ridges, self.data.classes)

    def _vectors(self, x: Array, y: Array, means: Array, scatters: Array) -> Array:
        """For each pair (x, y), the vectors by which leaving it out moves the classes.

        With the leverage h = 1/n + xᵀx, the pair's held-out residual is e = (y - Hx) / (1 - h). By
        Sherman and Morrison's formula, H becomes H - e xᵀ and the residual scatter loses
        (1 - h) e eᵀ. Multiplying out, y lies at e + g from the mean of a class, whose covariance
        gains e sᵀ + s eᵀ, where

            g = H (x - μ) - e xᵀ(x - μ)
            s = e (xᵀPx - (1 - h) / (n - 2)) / 2 - HPx

        Returns e, and then g and s of each class: (1 + 2 classes, features, positions).
        """
        data, count, divisors = self.data, len(means), self.folds.divisors
        shape = (1 + 2 * count, data.width, data.length)
        check_memory(int(np.prod(shape)), "the held-out channels", "use fewer rows or features")
        vectors, estimates = aligned_zeros(*shape), self.gain @ x
        kept = 1 - 1 / data.count - np.einsum("ij,ij->j", x, x)  # 1 - h
        kept[kept < 1e-7] = np.nan  # half the digits have cancelled, so the fold is refitted
        e = np.divide(y - estimates, kept, out=vectors[0])
        for c, (mean, scatter) in enumerate(zip(means, scatters, strict=True)):
            divisor = np.full(data.length, divisors[c])
            divisor[data.segments[c]] = divisors[count + c]
            px = scatter @ x / divisor
            along = np.einsum("ij,ij->j", x, x - mean[:, None])
            vectors[2 * c + 1] = estimates - (self.gain @ mean)[:, None] - e * along
            weight = np.einsum("ij,ij->j", x, px) - kept / (data.count - 2)
            vectors[2 * c + 2] = e * (weight / 2) - self.gain @ px
        return vectors
