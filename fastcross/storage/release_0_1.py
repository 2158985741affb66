"""Pickles of 0.1.0 and 0.1.1, which held each object's attributes as they were.

What was solved is carried over and never solved again, so that a model answers as it did. `pickle`
finishes an object's parts before the object, so each function here gets parts of today's classes.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from fastcross.bridges.base import Bridge
from fastcross.bridges.grid import Grid, Stretch
from fastcross.bridges.linear import LMMSE, pca_of
from fastcross.bridges.part import BridgePart
from fastcross.bridges.regression import Regression
from fastcross.classifiers.base import Classifier
from fastcross.classifiers.class_models import GaussianModel
from fastcross.classifiers.discriminants import DiscriminantModel
from fastcross.classifiers.gaussian import GaussianClassifier, QuadraticClassifier
from fastcross.classifiers.lvq import LVQClassifier, Prototypes
from fastcross.classifiers.neighbors import Neighbors, NeighborsClassifier
from fastcross.classifiers.part import ClassifierPart, model_of
from fastcross.cross.bridged import BridgedModel, BridgedSample
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.rules import RULES
from fastcross.data.schema import Schema
from fastcross.estimator import Estimator
from fastcross.identification.matcher import CrossMatcher
from fastcross.kernels.projection import Chain
from fastcross.runtime.registry import CLASSES, Reader, State

Old = dict[str, Any]

# Of each class, the attributes that have another name today, or None if they are gone.
RENAMED: dict[str, dict[str, str | None]] = {
    "CrossMatcher": {"score": "metric", "score_": None, "_space": "model_", "_gallery": "gallery_"},
    "Gaussian": {"_names": "names", "_noise": "noise", "_regular": None},
    "Grid": {"ridges": "ridge", "origin": "reference_mean", "estimate": "centred_estimate"},
    "Projection": {"_panels": None},
    "Space": {"score": "metric"},
    "Trial": {"score": "metric", "places": "indices"},
    "Span": {"_centred": "rows", "_coefficients": "coefficients", "_blocks": None},
}


class ReferenceView(tuple[Any, ...]):
    """It was a named tuple, which `pickle` rebuilds from its items."""

    def __new__(cls, *items: Any) -> "ReferenceView":
        return super().__new__(cls, items)


def old_class(name: str) -> object:
    """What stands for a class of a module that is gone."""
    if name == "ReferenceView":
        return ReferenceView
    Reader.find(name)
    return CLASSES[name]


def upgraded(cls: type, old: Old) -> State:
    """``cls`` may be a user's subclass, whose own attributes stay."""
    for base in cls.__mro__:
        for before, after in RENAMED.get(base.__name__, {}).items():
            if before in old:
                value = old.pop(before)
                old |= {after: value} if after else {}
    if is_dataclass(cls):
        known = {field.name for field in fields(cls)}.union(getattr(cls, "saved", None) or ())
        old = {name: value for name, value in old.items() if name in known}  # the rest were caches
    if issubclass(cls, Estimator):
        if "n_features_in_" not in old:
            return old
        _read_schema(old)
    for kind, upgrade in UPGRADES.items():
        if issubclass(cls, kind):
            upgrade(old)
            # What were fitted attributes are now read from the model.
            old = {k: v for k, v in old.items() if not isinstance(getattr(cls, k, None), property)}
    return old


def _read_schema(old: Old) -> None:
    images = old.pop("_image_shape", None)
    if "_images" in old:  # 0.1.0 had no other record of them
        images = old["_images"][0] if "gallery_" in old else old.pop("_images")
    names = old["feature_names_in_"].tolist() if "feature_names_in_" in old else None
    old["schema_"] = Schema(old["n_features_in_"], names, images)


def _bridge(old: Old) -> None:
    pairs, model = old.pop("_pairs", None), old.pop("_solution", None)
    width = pairs.widths[1] if pairs else old["n_reference_features_"]
    names, images = old.pop("_reference_names", None), old.pop("_reference_images", None)
    old["reference_schema_"] = Schema(width, names, images)
    if pairs:
        old["sample_"] = pairs
    if old.get("_unsolved"):
        return
    old["model_"] = model
    if isinstance(model, Regression):  # changed in place, as other estimators may share it
        vars(model)["sample"] = pairs
        views = model.measured, model.reference
        for view, pca, hidden in zip(views, pca_of(old["pca"]), pairs.hidden, strict=True):
            vars(view).update(pca=None if view.axes is None else pca, hidden=hidden)


def _grid(old: Old) -> None:
    """A wide one held its training rows, which `save` must not write."""
    estimate = old["centred_estimate"]
    if isinstance(estimate, Stretch) and estimate.steps:
        rows, coefficients = (step.matrix for step in estimate.steps)
        axes = np.linalg.eigh(rows.T @ rows)[1]
        turned = Stretch(estimate.origin, estimate.gain, rows @ axes, axes.T @ coefficients)
        estimate.steps = turned.steps  # a matcher's space shares the map


def _gaussian_classifier(old: Old) -> None:
    old["sample_"] = sample = old.pop("_sample")
    classes, discriminant = old.pop("_model", None), old.pop("_discriminant", None)
    if not old.get("_unsolved"):
        classes = replace(classes, priors_are_shares=old.get("priors", ()) is None)
        old["model_"] = GaussianModel(
            classes.labels, discriminant, classes, sample, classes.priors, classes.ridge,
            classes.ridge_rows,
        )  # fmt: skip


def _neighbors(old: Old) -> None:
    old["model_"] = Neighbors(old["classes_"], old.pop("_codes"), old.pop("_gallery"), old["k_"])


def _lvq(old: Old) -> None:
    names = "_origin", "_scales", "_prototypes", "_owners", "_variance"
    old["model_"] = Prototypes(old["classes_"], *map(old.pop, names))


def _cross_classifier(old: Old) -> None:
    refit, space, _, frozen = old.pop("_reading")
    front, channel, discriminant = (
        old.pop(k, None) for k in ("_front", "_channel", "_discriminant")
    )
    if solved := not old.get("_unsolved"):  # the parameters may have been changed since
        name, parts = old["rule_"], [old["bridge_"], old["classifier_"]]
        parts = [FrozenEstimator(p) if f else p for p, f in zip(parts, frozen, strict=True)]
    else:  # the rule only says what is kept of the rows, which is the same for all but "refit"
        name, parts = "refit" if refit else "estimate", [old["bridge"], old["classifier"]]
    if old["rule"] == "auto":  # which may now mean the ensemble, or a calibrated channel
        old["rule"] = _former_rule(old["classifier"])
    rule: Any = RULES[name](
        BridgePart.of(LMMSE() if parts[0] is None else parts[0]),
        ClassifierPart.of(QuadraticClassifier() if parts[1] is None else parts[1]),
        space,
        old["channel_ridge"],
    )
    old["sample_"] = sample = BridgedSample(
        rule, (old["schema_"], Schema(*old.pop("_view"))), old.pop("_one_view"), old.pop("_pairs"),
        old.pop("_classes"), old.pop("_pair_means", None),
    )  # fmt: skip
    if not solved:
        return
    fitted, classes = old["classifier_"], old["classes_"]
    head = classifier = fitted.model_ if isinstance(fitted, Classifier) else model_of(fitted)
    if discriminant:
        front = discriminant.front
        head = DiscriminantModel(classes, replace(discriminant, front=Chain()))
    old["model_"] = BridgedModel(
        classes, front, head, rule, sample, old["bridge_"].model_, classifier, channel,
        old["channel_ridge_"],
    )  # fmt: skip


def _former_rule(classifier: object) -> str:
    part = ClassifierPart.of(QuadraticClassifier() if classifier is None else classifier)
    return "channel" if part.form in ("full", "pooled") else "estimate"


def _matcher(old: Old) -> None:
    width, images = old["bridge_"].n_reference_features_, old.pop("_images")[1]
    old["reference_schema_"] = Schema(width, old.pop("_reference_names"), images)


UPGRADES = {
    Bridge: _bridge,
    Grid: _grid,
    GaussianClassifier: _gaussian_classifier,
    NeighborsClassifier: _neighbors,
    LVQClassifier: _lvq,
    CrossClassifier: _cross_classifier,
    CrossMatcher: _matcher,
}
