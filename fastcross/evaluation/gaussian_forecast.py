"""The error that a fitted `CrossClassifier` will have if its classes are Gaussian."""

from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from fastcross.bridges.regression import Regression
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.rule import CrossModel
from fastcross.data.arrays import Array, Rows
from fastcross.evaluation.known_classes import KnownClasses, known_classes
from fastcross.evaluation.new_rows import NewRows, Variables, expected_classes
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample
from fastcross.runtime.threads import cut
from fastcross.separation.noise_model import noisy_distances
from fastcross.separation.quasi_random import (
    REPLICATES,
    standard_normal,
    uniform_replicates,
)

_SAMPLES = 2**16  # of all classes together, by default
_SLAB_ITEMS = 2**21
_LEAST_SAMPLES = 256  # of each class


@dataclass(frozen=True, eq=False)
class GaussianClasses:
    """``known`` in the reference view, and perhaps ``seen`` in the measured one."""

    model: BridgedModel
    bridge: Regression
    new_rows: NewRows
    known: KnownClasses
    seen: KnownClasses | None

    @classmethod
    def of(
        cls, model: CrossModel, labelled: tuple[Rows, Array] | None,
        labelled_measured: tuple[Rows, Array] | None,
    ) -> "GaussianClasses | None":  # fmt: skip
        """None unless the model has one linear bridge, and something tells of the classes."""
        if not (isinstance(model, BridgedModel) and isinstance(bridge := model.bridge, Regression)):
            return None
        new_rows, seen = NewRows(model.channel or bridge), None
        weights = new_rows.canonical.reference_weights
        if labelled:
            known: KnownClasses | None = KnownClasses.of_reference(
                Sample.of(labelled[:1], labelled[1]), bridge
            )
        else:
            known = known_classes(model, bridge, weights)
        if labelled_measured:
            sample = Sample.of(labelled_measured[:1], labelled_measured[1])
            to_s = new_rows.canonical.to_estimated_u()
            seen = KnownClasses.of(sample, bridge, to_s, weights, estimated=True)
        known = known or seen
        return cls(model, bridge, new_rows, known, seen) if known else None

    @property
    def counts(self) -> Array:
        return (self.seen or self.known).counts

    def confusions(self, samples: int | None, seed: int) -> Array:
        """One confusion matrix for each replicate of quasi-random rows of each class."""
        model, known, seen = self.model, self.known, self.seen
        if seen:
            no_noise = np.zeros_like(seen.covariances[0])
            means, covariances = expected_classes(
                seen.counts, seen.means, seen.covariances, no_noise
            )
        else:
            variables = Variables.of(self.bridge, known.weights, known.estimated)
            pairs = _labelled_pairs(model, self.bridge)
            means, covariances = self.new_rows.carry(
                variables, known.counts, known.means, known.covariances, pairs
            )
        samples = samples or max(_SAMPLES >> (len(model.classes) - 1).bit_length(), _LEAST_SAMPLES)
        return _confusions(model, self.new_rows.as_measured(), means, covariances, samples, seed)

    def noise_model_distances(self) -> Array:
        known, bridge = self.known, self.bridge
        noise = (
            known.weights.T @ bridge.error_scatter() @ known.weights / (bridge.reference.count - 1)
        )
        # In this model an estimate is the row plus the noise, so classes of estimates have it already.
        return noisy_distances(known.means, known.covariances, noise * (not known.estimated))


def _labelled_pairs(model: BridgedModel, bridge: Regression) -> Moments | None:
    """The class means of the pairs, if every pair has a label and every class has some pairs."""
    means, classes = model.sample.pair_means, len(model.classes)
    if means is None or means.count != bridge.measured.count:
        return None
    return means if len(means.counts) == classes and means.count >= 2 * classes else None


def _confusions(
    model: BridgedModel,
    to_measured: Projection,
    means: Array,
    covariances: Array,
    samples: int,
    seed: int,
) -> Array:
    """For classes with these moments in the variables that ``to_measured`` takes to measured rows."""
    classes, width = means.shape
    points = standard_normal(uniform_replicates(samples, width, seed))
    each = len(points) // REPLICATES
    replicates = np.repeat(np.arange(REPLICATES) * classes, each)
    # The symmetric root does not hang on the signs or the order of eigenvectors.
    values, vectors = np.linalg.eigh(covariances)
    roots = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
    # The maps are merged, so that wide measured rows are never formed.
    assert isinstance(model.front, Chain)
    first, *others = model.front.steps
    front, labels = (to_measured.then(first), *others), np.sort(model.classes)
    slabs = cut(len(points), max(_SLAB_ITEMS // model.working_width, 256))
    confusions = np.empty((REPLICATES, classes, classes))
    for c, (mean, root) in enumerate(zip(means, cycle(roots))):  # one root may serve all
        rule = replace(model, front=Chain(Projection(np.zeros(width), root, mean), *front))
        predictions = np.concatenate([rule.predictions(points[slab]) for slab in slabs])
        counts = np.bincount(
            replicates + np.searchsorted(labels, predictions), minlength=REPLICATES * classes
        )
        confusions[:, c] = counts.reshape(REPLICATES, classes) / each
    return confusions
