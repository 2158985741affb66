"""The channel rule: each Gaussian class is carried into the measured view.

With the regression y ≈ Hx + b and its residual covariance R, the class N(μ, P) becomes
N(Hμ + b, HPHᵀ + R). In canonical variates that is v = ρu + noise of variance 1 - ρ². The directions
of y that v leaves out are the same for every class.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Canonical, Regression
from fastcross.classifiers.class_models import ClassModel, GaussianModel
from fastcross.classifiers.discriminants import (
    Discriminant,
    DiscriminantModel,
    gaussian_discriminant,
)
from fastcross.classifiers.subspaces import direction_count
from fastcross.classifiers.thin_classes import ThinClasses, share_axes
from fastcross.cross.bridged import BridgedModel, BridgedRule, BridgedSample
from fastcross.cross.calibration import tempered
from fastcross.cross.channel_folds import CHANNEL_ROUTES, space_to_u
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.factored import Factored
from fastcross.linalg.ridge import Requested, ridges_by_column, view_ridges

# Of the ridge with which H predicts best. That ridge also draws the classes' means together, so that
# the priors outweigh a weak view, while an error in H moves all classes much alike. On the small tasks
# of benchmarks/accuracy the mean error is 0.452 with all of it, 0.441 with half and 0.438 with this.
_GAIN_SHARE = 0.25
_LEAST_SHRINKAGE = 0.01  # of what "auto" chose, which keeps every class regular


def _shrinkage_needed(rho: Array) -> float:
    """The share of a classifier's chosen shrinkage that its classes need behind this channel.

    That shrinkage lets P be inverted alone, but here the noise is added first. A sampling error in
    P reaches a variate times ρ², so at most ρ⁴ of its variance is left.
    """
    return float(np.clip(rho.max(initial=0) ** 4, _LEAST_SHRINKAGE, 1))


@dataclass(frozen=True, eq=False)
class ChannelRule(BridgedRule):
    name = "channel"
    routes = CHANNEL_ROUTES

    temperature: float = 1.0
    directions: int | str | None = None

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
            if isinstance(classifier.statistics.moments.scatter, Factored):
                classifier = replace(classifier, for_channel=True)
        else:
            classifier = self.classifier.frozen_model(schema, self.space)
        assert isinstance(classifier, GaussianModel)
        classes = classifier.statistics
        if self.classifier.frozen and estimator.automatic:
            # as `solve_for_channel` would have them
            size = None if classes.pooled else classes.moments.degrees_of_freedom.mean()
            classes = classes.in_own_units()
            classes = replace(classes, **vars(classes.shrinkage.weakened(strength, size)))
        most = self._kept_directions(classes, len(rho), sample)
        discriminant = self._carried(classes, channel, most)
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
            directions=most,
        )

    def _kept_directions(
        self, classes: ClassModel, width: int, sample: BridgedSample
    ) -> int | None:
        """How many a thin class is cut down to. None is all, as where a fold could change which lead."""
        folds_change_classes = not self.classifier.frozen and (
            self.bridge.frozen or sample.pair_means is not None
        )
        if folds_change_classes or not isinstance(classes.moments.scatter, Factored):
            return None
        if not isinstance(self.directions, str):
            return self.directions
        chooses = self.classifier.estimator.automatic
        return direction_count(len(classes.labels), width) if chooses else None

    def _carried(self, classes: ClassModel, channel: Canonical, most: int | None) -> Discriminant:
        rho, to_u = channel.correlations, space_to_u(channel, self.canonical)
        to_v = Projection(to_u.origin, to_u.matrix * rho, to_u.offset * rho)
        noise, front, thin = 1 - rho**2, Chain(channel.to_v), None
        covariances: Array | ThinClasses
        if classes.spherical:
            means, covariances = classes.along(to_v)
        else:
            means, scatter, ridge = classes.scatter_along(to_v)
            if isinstance(scatter, Factored) and (most or share_axes(classes.weights)):
                thin = ThinClasses.of(means, scatter, ridge, classes.weights, noise, most)
            covariances = thin or classes.weights.covariances(scatter, ridge)
        if isinstance(covariances, ThinClasses):
            front, covariances = (
                Chain(*front.steps, *covariances.axes.steps),
                covariances._replace(axes=Chain()),
            )
        else:
            covariances += np.diag(noise)
        return gaussian_discriminant(
            means, covariances, classes.log_priors, classes.labels, front, classes.ridged
        )

    def _ridges(self, bridge: Regression, sample: BridgedSample) -> tuple[Requested, Requested]:
        """The ridges of R and of H. One left to "auto" follows a given ridge of the bridge."""
        ordered = ridges_by_column(self.channel_ridge, sample.schemas, "channel_ridge")
        noise, gain = view_ridges(ordered, [view.width for view in sample.schemas], "channel_ridge")
        if isinstance(self.bridge.estimator.ridge, str):
            return noise, gain
        given = bridge.measured.ridge
        return (
            given if isinstance(noise, str) else noise,
            given if isinstance(gain, str) and np.ndim(given) == 0 else gain,
        )
