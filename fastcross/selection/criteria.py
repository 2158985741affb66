"""What a subset search maximises, for all the subsets one step from a given one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcross.estimators.cross import CrossClassifier
from fastcross.estimators.gaussian import QuadraticClassifier
from fastcross.kernels.subset_errors import LEAST_PROBABILITY, HeldOutRows
from fastcross.kernels.threads import cut
from fastcross.statistics.class_models import scatter_divisors
from fastcross.statistics.features.subset_classes import (
    Candidates,
    Channel,
    FoldCounts,
    Shrinkage,
    class_models,
    quadratic_folds,
)
from fastcross.statistics.features.subset_factors import Models, Steps, SubsetFactor
from fastcross.statistics.ridge import as_ridge, per_view
from fastcross.statistics.whitening import UnsolvableError
from fastcross.validation import Array, Rows, check_memory

DISTANCES = ("bhattacharyya", "jeffries-matusita")
_BLOCK_ITEMS = 2**17  # the weights of one block of steps stay in the cache

Subset = tuple[int, ...]  # features, in rising order


class Merits(NamedTuple):
    """Of some steps. Higher is better, and a step to a singular model has the value -infinity."""

    values: Array
    tiebreaks: Array
    idle: Array  # the step's features add nothing to the others

    @classmethod
    def unusable(cls, count: int) -> "Merits":
        return cls(np.full(count, -np.inf), np.zeros(count), np.zeros(count, bool))


class Criterion:
    """A subclass scores the `Steps` of a factor; a removal that it scores NaN is factored afresh.

    Attributes
    ----------
    problem : why the last unusable step was unusable
    """

    def __init__(self, data: Candidates, models: Models) -> None:
        self.data, self.models = data, models
        self.problem: UnsolvableError | None = None
        self._last: tuple[Subset, SubsetFactor] | None = None

    def _score(
        self, factor: SubsetFactor, steps: Steps, reached: Callable[[int], Subset]
    ) -> tuple[Array, Array]:
        raise NotImplementedError

    def factor(self, subset: Subset) -> SubsetFactor:
        if self._last is None or self._last[0] != subset:
            self._last = subset, SubsetFactor(self.models, subset)
        return self._last[1]

    def of(self, subset: Subset) -> tuple[float, float]:
        """The value and the tiebreak of one subset."""
        factor = self.factor(subset)
        values, tiebreaks = self._score(factor, factor.staying, lambda _: subset)
        if self.problem and values[0] == -np.inf:
            raise self.problem
        return float(values[0]), float(tiebreaks[0])

    def stepping(self, subset: Subset, groups: Array, adding: bool) -> Merits:
        """The merits of adding, or removing, each row of ``groups``."""
        factor = self.factor(subset)
        if not adding and factor.has_spares:
            return self._removing_afresh(subset, groups)
        items = len(factor.factors) * groups.shape[1] * (len(subset) + groups.shape[1])
        blocks = cut(len(groups), max(_BLOCK_ITEMS // items, 16))
        merits = [self._block(subset, groups[block], adding) for block in blocks]
        return Merits(*map(np.concatenate, zip(*merits, strict=True))) if merits[1:] else merits[0]

    def _block(self, subset: Subset, groups: Array, adding: bool) -> Merits:
        def reached(step: int) -> Subset:
            return toggled(subset, groups[step].tolist())

        factor = self.factor(subset)
        steps = factor.adding(groups) if adding else factor.removing(groups)
        if (singular := steps.singular.any(axis=0)).any():
            model = int(steps.singular.sum(axis=1).argmax())
            self.problem = self.models.singular(model, len(subset) + groups.shape[1])
        values, tiebreaks = self._score(factor, steps, reached)
        values[singular] = -np.inf
        if (lost := np.isnan(values)).any() and not adding:
            values[lost], tiebreaks[lost], _ = self._removing_afresh(subset, groups[lost])
        return Merits(values, tiebreaks, steps.idle | ~self.data.varies[groups].any(axis=1))

    def _removing_afresh(self, subset: Subset, groups: Array) -> Merits:
        rank = len(self.factor(subset).basis)
        merits = Merits.unusable(len(groups))
        for step, group in enumerate(groups.tolist()):
            smaller = toggled(subset, group)
            try:
                merits.values[step], merits.tiebreaks[step] = self.of(smaller)
                merits.idle[step] = len(self.factor(smaller).basis) == rank
            except UnsolvableError as problem:
                self.problem = problem
        return merits


def toggled(subset: Subset, features: Sequence[int]) -> Subset:
    return tuple(sorted(set(subset).symmetric_difference(features)))


class Separation(Criterion):
    """The mean over the pairs of classes of the Bhattacharyya distance B, or of 2 (1 - exp(-B))."""

    def __init__(self, data: Candidates, shrinkage: Shrinkage, saturate: bool) -> None:
        count, means = len(data.classes), data.moments.means
        items = count**2 * (count + data.width)
        check_memory(items, "the pairs of classes", "use fewer classes, or criterion='loo'")
        self.first, self.second = np.triu_indices(count, 1)
        self.gaps, self.saturate = (means[self.first] - means[self.second]) * data.varies, saturate
        mix = np.diag(1 / scatter_divisors(data.moments.freedom, shrinkage.ridge_rows))
        mix = np.vstack([mix, (mix[self.first] + mix[self.second]) / 2])
        super().__init__(data, class_models(data, shrinkage, mix))

    def distances(self, factor: SubsetFactor, steps: Steps) -> Array:
        """B after each step, (pairs, steps)."""
        pairs, size = slice(len(self.data.classes), -1), len(factor.basis)
        gaps, weights, logs = (
            self.gaps[:, factor.basis],
            steps.weights[pairs],
            steps.log_determinants,
        )
        terms = np.einsum("pstl,pl->pst", weights[..., :size], gaps)
        terms += np.einsum("pstl,psl->pst", weights[..., size:], self.gaps[:, steps.added])
        squares = ((factor.factors[pairs] @ gaps[..., None]) ** 2).sum(axis=1)
        squares = squares + steps.sign * (terms**2).sum(axis=2)
        return np.maximum(
            squares / 8 + logs[pairs] / 2 - (logs[self.first] + logs[self.second]) / 4, 0
        )

    def _score(
        self, factor: SubsetFactor, steps: Steps, reached: Callable[[int], Subset]
    ) -> tuple[Array, Array]:
        distances = self.distances(factor, steps)
        values = -2 * np.expm1(-distances) if self.saturate else distances
        return values.mean(axis=0), distances.mean(axis=0)


class HeldOutError(Criterion):
    """Minus a classifier's leave-one-out error; the tiebreak is the mean held-out log-likelihood."""

    def __init__(
        self, data: Candidates, folds: FoldCounts, models: Models, held_out: HeldOutRows
    ) -> None:
        super().__init__(data, models)
        self.folds, self.held_out = folds, held_out

    def classifier(self, subset: Subset) -> Any:
        """The unfitted classifier whose error this is, for these columns."""
        raise NotImplementedError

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
    def __init__(self, data: Candidates, shrinkage: Shrinkage) -> None:
        self.shrinkage = shrinkage
        folds = FoldCounts(data, shrinkage.ridge_rows, shrinkage.priors)
        super().__init__(data, folds, *quadratic_folds(data, shrinkage, folds))

    def classifier(self, subset: Subset) -> QuadraticClassifier:
        return quadratic_classifier(self.data, self.shrinkage, subset)


def quadratic_classifier(
    data: Candidates, shrinkage: Shrinkage, subset: Subset
) -> QuadraticClassifier:
    priors = None
    if shrinkage.priors is not None:
        priors = dict(zip(data.classes.tolist(), shrinkage.priors.tolist(), strict=True))
    return QuadraticClassifier(
        shrinkage.ridge[list(subset)], priors, ridge_rows=shrinkage.ridge_rows
    )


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
