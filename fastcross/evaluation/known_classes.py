"""What a fitted `CrossClassifier` knows of its classes, in variables that its pairs also have."""

from dataclasses import dataclass

import numpy as np

from fastcross.bridges.regression import Canonical, Regression
from fastcross.classifiers.class_models import GaussianModel
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.neighbors import Neighbors
from fastcross.cross.bridged import BridgedModel
from fastcross.data.arrays import Array
from fastcross.evaluation.new_rows import Variables
from fastcross.kernels.projection import Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample
from fastcross.linalg.whitening import unit_scales


@dataclass(frozen=True, eq=False)
class KnownClasses:
    """Class moments of ``weights``ᵀx, or if ``estimated`` of ``weights``ᵀx̂, with x centred.

    A single covariance stands for all classes.
    """

    labels: Array
    counts: Array
    means: Array
    covariances: Array
    weights: Array  # on the reference view's coordinates
    estimated: bool

    @classmethod
    def of(
        cls,
        sample: Sample,
        bridge: Regression,
        to_known: Projection | None,
        weights: Array,
        estimated: bool,
    ) -> "KnownClasses":
        """From labelled rows, which ``to_known`` takes to the variables if they are not in them."""
        moments = sample.moments
        if moments is None:
            rows = to_known(sample.views[0]) if to_known else sample.views[0]
            moments, to_known = Moments.of_views([rows], sample.labels, sample.form), None
        means = to_known(moments.means) if to_known else moments.means
        if moments.form == "diagonal":
            variables = Variables.of(bridge, weights, estimated)
            total = variables.scatter_with(variables, bridge) / (bridge.reference.count - 1)
            covariances = _within(total, means, moments.counts)[None]
            if moments.degrees_of_freedom.all() and (not to_known or _is_shift(to_known)):
                stretch = np.sqrt(moments.covariances) * unit_scales(covariances[0].diagonal())
                covariances = covariances * stretch[:, None] * stretch[:, :, None]
        else:
            freedom = moments.degrees_of_freedom[:, None, None]
            pooled = moments.scatter.sum(axis=0) / max(freedom.sum(), 1)
            covariances = np.where(freedom > 0, moments.scatter / freedom.clip(1), pooled)
            if to_known and not _is_shift(to_known):
                covariances = to_known.matrix.T @ covariances @ to_known.matrix
        assert moments.labels is not None
        return cls(moments.labels, moments.counts, means, covariances, weights, estimated)

    @classmethod
    def of_reference(cls, sample: Sample, bridge: Regression) -> "KnownClasses":
        same = np.eye(len(bridge.reference.scatter))
        return cls.of(sample, bridge, bridge.reference.encoder(same), same, estimated=False)


def known_classes(
    model: BridgedModel, bridge: Regression, canonical_weights: Array
) -> KnownClasses | None:
    """The classes that the model's classifier was trained on, if it has kept their moments.

    ``canonical_weights`` see all that an estimate of the reference row can vary in.
    """
    sample, refit = _training_sample(model.classifier), model.rule.trains_on_estimates
    if sample is None:
        return None
    if model.rule.canonical and isinstance(bridge, Canonical):
        return KnownClasses.of(sample, bridge, None, bridge.reference_weights, refit)
    if refit:
        to_known = bridge.reference.encoder(canonical_weights)
        return KnownClasses.of(sample, bridge, to_known, canonical_weights, refit)
    return KnownClasses.of_reference(sample, bridge)


def _training_sample(classifier: ClassifierModel) -> Sample | None:
    if isinstance(classifier, GaussianModel):
        return classifier.sample
    if isinstance(classifier, Neighbors):
        return Sample.of([classifier.gallery], classifier.classes[classifier.codes])
    return None


def _is_shift(projection: Projection) -> bool:
    return np.array_equal(projection.matrix, np.eye(projection.matrix.shape[1]))


def _within(total: Array, means: Array, counts: Array) -> Array:
    """For a classifier that keeps no covariance: what the pairs vary in, beyond the class means."""
    offsets = means - counts @ means / counts.sum()
    between = (offsets.T * counts) @ offsets / max(counts.sum() - 1, 1)
    scales = unit_scales(total.diagonal())
    values, vectors = np.linalg.eigh((total - between) * scales * scales[:, None])
    root = np.sqrt(total.diagonal().clip(0))[:, None] * vectors * np.sqrt(values.clip(0))
    return root @ root.T
