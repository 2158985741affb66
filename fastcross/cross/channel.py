"""The channel rule: each Gaussian class is carried into the measured view.

With the regression y ≈ Hx + b and its residual covariance R, the class N(μ, P) becomes
N(Hμ + b, HPHᵀ + R). In canonical variates that is v = ρu + noise of variance 1 - ρ². The directions
of y that v leaves out are the same for every class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastcross.bridges.downdates import Base
from fastcross.bridges.held_out import is_plain_regression
from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Canonical, Regression
from fastcross.classifiers.class_folds import Counts, GainChange, GaussianFolds
from fastcross.classifiers.class_models import GaussianModel
from fastcross.classifiers.discriminants import DiscriminantModel, gaussian_discriminant
from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.bridged import ALL_FROZEN, BridgedModel, BridgedRule, BridgedSample
from fastcross.cross.calibration import tempered
from fastcross.cross.canonical_folds import (
    canonical_scorer,
    gaussian_classes,
    trains_gaussian_classes,
)
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.ridge import Requested, ridges_by_column, view_ridges
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError

# Of the ridge with which H predicts best. That ridge also draws the classes' means together, so that
# the priors outweigh a weak view, while an error in H moves all classes much alike. On the small tasks
# of benchmarks/accuracy the mean error is 0.452 with all of it, 0.441 with half and 0.438 with this.
_GAIN_SHARE = 0.25
_LEAST_SHRINKAGE = 0.01  # of what "auto" chose, which keeps every class regular


def _shrinkage_needed(rho: Array) -> float:
    """As a share of that which lets P be inverted alone, for here the noise is added to it first.

    A sampling error in P reaches a variate times ρ², so at most ρ⁴ of its variance is left.
    """
    return float(np.clip(rho.max(initial=0) ** 4, _LEAST_SHRINKAGE, 1))


def _to_u(channel: Canonical, canonical: bool) -> Projection:
    """From the classifier's space."""
    size = len(channel.correlations)
    return Projection(np.zeros(size), np.eye(size)) if canonical else channel.to_u


def _with_frozen_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    channel, classes = model.channel, gaussian_classes(model)
    assert channel
    rho = channel.correlations
    in_u = classes.scatter_along(_to_u(channel, model.rule.canonical))
    folds = GaussianFolds(Counts(classes), in_u, np.diag(rho), np.diag(1 - rho**2))

    def score(rows: slice) -> FoldScores:
        v, u = channel.to_v(batch.measured[rows]), channel.to_u(batch.reference[rows])
        return FoldScores.of(*folds.scores(v, u, batch.codes(rows, model.classes)))

    return _refusing_singular_classes(model, batch, Scorer(score, len(rho) + 2 * len(in_u.means)))


def _with_changing_gain(model: BridgedModel, batch: Batch) -> Scorer:
    """The regression of y on x loses a pair. Both views are whitened, so H is their cross scatter."""
    channel, classes = model.channel, gaussian_classes(model)
    assert channel
    if batch.count < 3:
        raise NoDowndateError
    n, freedom = channel.measured.size, channel.measured.freedom(1)
    measured = Base(channel.measured, batch.measured)
    reference = Base(channel.reference, batch.reference)
    gain = measured.weights.T @ channel.cross @ reference.weights
    noise = (np.eye(len(gain)) - gain @ gain.T) / freedom
    whitened = classes.scatter_along(channel.reference.encoder(reference.weights))
    folds = GaussianFolds(Counts(classes), whitened, gain, noise, gain_changes=True)

    def score(rows: slice) -> FoldScores:
        y, x = measured[rows], reference[rows]
        free, explained = reference.free_share(x), x @ gain.T
        error = (y - explained) / free[:, None]
        # y less the fold's intercept, as both of the fold's means move by -1 / (n - 1) of the pair
        points = measured.c * y - (explained - error * np.vecdot(x, x)[:, None]) / (n - 1)
        stable = np.minimum(free, measured.free_share(y)) > LEAST_KEPT
        points[~stable] = error[~stable] = 0
        change = GainChange(error, x, free / freedom)
        scores, kept = folds.scores(points, x, batch.codes(rows, model.classes), change)
        return FoldScores.of(scores, stable & kept)

    return _refusing_singular_classes(model, batch, Scorer(score, folds.items))


def components_scorer(
    model: BridgedModel, batch: Batch, sizes: Sequence[int] | None = None
) -> Scorer:
    """`canonical_scorer`, for any rule and space that it covers."""
    if model.channel and gaussian_classes(model).spherical:
        raise NoDowndateError
    scorer = canonical_scorer(model, batch, sizes)
    return scorer if model.rule.canonical else _refusing_singular_classes(model, batch, scorer)


def _refusing_singular_classes(model: BridgedModel, batch: Batch, scorer: Scorer) -> Scorer:
    """Without a ridge a class can turn singular. A refit refuses it, but R would hide it here."""
    if np.all(gaussian_classes(model).ridge):
        return scorer
    to_space = model.rule.to_space(model.bridge)
    classes = own_rows_scorer(model.classifier, batch, lambda rows: to_space(batch.reference[rows]))
    return scorer._replace(
        score=lambda rows: scorer.score(rows).only_where(classes.score(rows).stable)
    )


def _trains_covariances(model: BridgedModel) -> bool:
    """Not so the nearest mean, whose one variance a fold changes in every direction."""
    return trains_gaussian_classes(model) and not gaussian_classes(model).spherical


@dataclass(frozen=True, eq=False)
class ChannelRule(BridgedRule):
    name = "channel"
    routes = (
        ALL_FROZEN,
        Route(
            "A frozen bridge, and a quadratic or linear classifier",
            "The row's own class changes by rank one",
            lambda model: model.rule.bridge.frozen and _trains_covariances(model),
            _with_frozen_bridge,
        ),
        Route(
            "`LMMSE` without PCA, and those classifiers",
            "H changes by rank one, so each class's covariance changes by rank two, and the row's own "
            "by three",
            lambda model: is_plain_regression(model.bridge) and _trains_covariances(model),
            _with_changing_gain,
        ),
        Route(
            "`CCA` or PCA, and those classifiers",
            "Secular equations give the fold's variates, in which each class is solved",
            _trains_covariances,
            components_scorer,
        ),
    )

    temperature: float = 1.0

    def solve(self, sample: BridgedSample) -> BridgedModel:
        return tempered(super().solve(sample), self.temperature)

    def check(self) -> None:
        if not self.classifier.gaussian:
            raise ValueError(
                "rule='channel' needs a Gaussian classifier of fastcross, not "
                f"{self.classifier.estimator!r}: use rule='estimate'"
            )
        if not (self.bridge.is_a(LMMSE) or self.bridge.is_a(CCA)):
            raise ValueError(
                f"rule='channel' needs an LMMSE or a CCA as they are, not {self.bridge.estimator!r}: "
                "use rule='estimate'"
            )

    def _solve_with(self, bridge: BridgeModel, sample: BridgedSample) -> BridgedModel:
        assert isinstance(bridge, Regression)
        channel, ridges = bridge, None
        if not isinstance(channel, Canonical):  # a CCA is its own channel
            channel = bridge.channel(*self._ridges(bridge, sample), _GAIN_SHARE)
            ridges = channel.ridge
        rho, estimator = channel.correlations, self.classifier.estimator
        schema = self.space_schema(bridge, sample)
        strength = _shrinkage_needed(rho)
        if rows := self._classes_in_space(bridge, sample):
            classifier = estimator.for_columns(schema).solve_for_channel(
                rows, self.canonical, strength
            )
        else:
            classifier = self.classifier.frozen_model(schema, self.space)
        assert isinstance(classifier, GaussianModel)
        classes = classifier.statistics
        if self.classifier.frozen and estimator.automatic:
            # as `solve_for_channel` would have them
            size = None if classes.pooled else classes.moments.degrees_of_freedom.mean()
            classes = classes.in_own_units()
            classes = replace(classes, **vars(classes.shrinkage.weakened(strength, size)))
        means, covariances = classes.along(_to_u(channel, self.canonical))
        covariances = covariances * np.outer(rho, rho) + np.diag(1 - rho**2)
        discriminant = gaussian_discriminant(
            means * rho,
            covariances,
            classes.log_priors,
            classes.labels,
            Chain(channel.to_v),
            classes.ridged,
        )
        head = DiscriminantModel(classes.labels, replace(discriminant, front=Chain()))
        return BridgedModel(
            classes.labels,
            discriminant.front,
            head,
            self,
            sample,
            bridge,
            classifier,
            channel,
            ridges,
        )

    def _ridges(self, bridge: Regression, sample: BridgedSample) -> tuple[Requested, Requested]:
        """For R and for H. Those left to "auto" follow the bridge's ridge, if that was given."""
        ordered = ridges_by_column(self.channel_ridge, sample.schemas, "channel_ridge")
        noise, gain = view_ridges(ordered, [view.width for view in sample.schemas], "channel_ridge")
        if isinstance(self.bridge.estimator.ridge, str):
            return noise, gain
        given = bridge.measured.ridge
        return (
            given if isinstance(noise, str) else noise,
            given if isinstance(gain, str) and np.ndim(given) == 0 else gain,
        )
