"""The criteria that are a classifier's leave-one-out error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.subset_errors import LEAST_PROBABILITY, HeldOutRows
from fastcross.linalg.ridge import as_ridge, per_view
from fastcross.linalg.whitening import UnsolvableError
from fastcross.selection.criteria import Criterion, Subset
from fastcross.selection.subset_classes import (
    Candidates,
    Channel,
    FoldCounts,
    Shrinkage,
    quadratic_folds,
)
from fastcross.selection.subset_factors import Models, Steps, SubsetFactor


class HeldOutError(Criterion):
    """Minus a classifier's leave-one-out error; the tiebreak is the mean held-out log-likelihood."""

    def __init__(
        self, data: Candidates, folds: FoldCounts, models: Models, held_out: HeldOutRows
    ) -> None:
        super().__init__(data, models)
        self.folds, self.held_out = folds, held_out

    def _fit(self, subset: Subset, rows: Array, kept: Array) -> Any:
        return self.classifier(subset).fit(rows[kept], self.data.labels[kept])

    def _score(
        self, factor: SubsetFactor, steps: Steps, reached: Callable[[int], Subset]
    ) -> tuple[Array, Array]:
        offsets = self.folds.log_priors[:, None] - steps.log_determinants[:-1] / 2
        errors, likelihoods, fragile = self.held_out.errors(
            factor.basis, factor.factors[:-1], steps.added, steps.weights[:-1], steps.sign, offsets
        )
        likelihoods += self.folds.hopeless * np.log(LEAST_PROBABILITY)
        wrong = errors + float(self.folds.hopeless)
        for step, places in fragile.items():
            if steps.sign < 0:  # what cancels may be the removal, which needs no refit
                wrong[step] = np.nan
            elif not steps.singular[:, step].any():
                for place in places:
                    error, likelihood = self._refit(reached(step), place)
                    wrong[step] += error
                    likelihoods[step] += likelihood
                    if error == np.inf:
                        break
        return -wrong / self.data.count, likelihoods / self.data.count

    def _refit(self, subset: Subset, place: int) -> tuple[float, float]:
        """One fold from its rows, where the downdate would cancel."""
        data = self.data
        held, rows = data.row_places == place, data.columns(np.array(subset))
        try:
            fitted = self._fit(subset, rows, ~held)
        except UnsolvableError as problem:
            self.problem = UnsolvableError(f"without row {held.argmax()}, {problem}")
            return np.inf, 0.0
        shares = fitted.predict_proba(rows[held])[0]
        own = np.searchsorted(fitted.classes_, data.labels[held][0])
        return float(shares.argmax() != own), np.log(max(shares[own], LEAST_PROBABILITY))


class QuadraticError(HeldOutError):
    """For a `QuadraticClassifier`."""

    def __init__(self, data: Candidates, shrinkage: Shrinkage) -> None:
        folds = FoldCounts(data, shrinkage.ridge_rows, shrinkage.priors)
        super().__init__(data, folds, *quadratic_folds(data, shrinkage, folds))
        self.shrinkage = shrinkage


class CrossError(HeldOutError):
    """For a `CrossClassifier` of a quadratic classifier, by its default rule, the channel."""

    def __init__(
        self, data: Candidates, reference: Rows, classifier: QuadraticClassifier, channel_ridge: Any
    ) -> None:
        if data.count < 3:
            raise ValueError(f"cross classification needs at least 3 pairs, not {data.count}")
        noise, gain = per_view(channel_ridge, "channel_ridge")
        noise = as_ridge(noise, data.width, "channel_ridge")
        leading = noise[data.leaders] if isinstance(noise, np.ndarray) else noise
        pilot = CrossClassifier(classifier=classifier, channel_ridge=(leading, gain))
        pilot.fit(data.columns(data.leaders), data.labels, reference=reference)
        assert pilot._channel is not None
        view, classes = pilot._channel.reference, pilot.classifier_._model
        channel = Channel(data, reference, view.encoder(view.whitener))
        if isinstance(noise, str):
            noise = data.spread(pilot._channel.measured.ridge, channel.residual_squares)
        self.reference, self.trained = reference, pilot.classifier_
        self.noise_ridge, self.gain_ridge = np.full(data.width, noise), view.ridge
        priors = None if classifier.priors is None else classes.priors
        folds = FoldCounts(data, classes.ridge_rows, priors)
        super().__init__(data, folds, *channel.folds(classes, self.noise_ridge, folds))

    def classifier(self, subset: Subset) -> CrossClassifier:
        ridges = self.noise_ridge[list(subset)], self.gain_ridge
        return CrossClassifier(classifier=self.trained.resolved(), channel_ridge=ridges)

    def _fit(self, subset: Subset, rows: Array, kept: Array) -> Any:
        reference = np.asarray(self.reference)[kept]
        return self.classifier(subset).fit(rows[kept], self.data.labels[kept], reference=reference)
