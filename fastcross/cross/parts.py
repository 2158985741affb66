"""The classifier and the channel of a `CrossClassifier`, once its bridge is fitted."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.regression import Canonical, fit_channel
from fastcross.cross.plan import Labelled, Plan, ReferenceView
from fastcross.data.finite import check_result
from fastcross.data.labels import join_labels
from fastcross.data.stacks import check_same_images
from fastcross.data.tables import check_same_columns, framed
from fastcross.estimator import Classifier
from fastcross.kernels.projection import Chain
from fastcross.linalg.ridge import as_ridge, per_view
from fastcross.linalg.sample import Sample


def trained(
    plan: Plan, bridge: Any, front: Chain, classes: Sample | Labelled, view: ReferenceView
) -> Any:
    """The classifier, fitted in its space. ``front`` takes measured rows there."""
    classifier, refit = clone(plan.classifier), plan.rule == "refit"
    to_space = front if refit else Chain(bridge._solution.to_u) if plan.canonical else Chain()
    if isinstance(classes, Sample):
        mapped = classes.mapped(to_space, classifier._form) if to_space.steps else classes
        return classifier._solve(mapped, plan.canonical, bridge._solution.rank if refit else None)
    rows = np.concatenate([check_result(np.asarray(to_space(part))) for part, _ in classes])
    labels = reduce(join_labels, (labels for _, labels in classes))
    by_name = not (plan.canonical or isinstance(classifier, Classifier))
    return classifier.fit(framed(rows, view.names if by_name else None), labels)


def checked_frozen(plan: Plan, bridge: Any, view: ReferenceView) -> Any:
    """The frozen classifier, if it was fitted on the features of its space."""
    classifier, source = plan.classifier, "the frozen classifier"
    check_is_fitted(classifier)
    width = bridge.n_components_ if plan.canonical else bridge.n_reference_features_
    if (found := getattr(classifier, "n_features_in_", width)) != width:
        raise ValueError(f"the {plan.space} space has {width} features, but {source} has {found}")
    if hasattr(classifier, "feature_names_in_") and not plan.canonical:
        check_same_columns(view.names, "reference", list(classifier.feature_names_in_), source)
    if isinstance(classifier, Classifier) and not plan.canonical:
        check_same_images(view.images, "reference", classifier._image_shape, source)
    return classifier


def channel_of(bridge: Any, ridges: Any) -> tuple[Canonical, tuple[Any, Any] | None]:
    """The channel and its ridges. A CCA is its own channel, and has none besides its own."""
    if isinstance(bridge._solution, Canonical):
        return bridge._solution, None
    given = zip(per_view(ridges, "channel_ridge"), bridge._pairs.widths, strict=True)
    noise, gain = (as_ridge(ridge, width, "channel_ridge") for ridge, width in given)
    if not isinstance(bridge.ridge, str):
        noise = bridge.ridge_ if isinstance(noise, str) else noise
        gain = bridge.ridge_ if isinstance(gain, str) and np.ndim(bridge.ridge_) == 0 else gain
    channel = fit_channel(bridge._solution, bridge._pairs, (noise, gain), bridge._pca())
    return channel, (channel.measured.ridge, channel.reference.ridge)
