"""One of everything that can be stored."""

import inspect

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator

import fastcross as fc
from tests.naive.models import two_views

TALL, WIDE = two_views(40, 5, 5), two_views(16, 30, 30)
METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "transform"
REQUIRED = {
    "n_features": 2,
    "n_components": 2,
    "selector": fc.FisherSelector(2),
    "estimator": fc.LinearClassifier(),
    "param_grid": {"ridge": [1, 2]},
}


def public_estimators():
    """Each with its defaults, so that a new one is tested without an edit here."""
    for name in fc.__all__:
        cls = getattr(fc, name)
        if isinstance(cls, type) and issubclass(cls, BaseEstimator):
            parameters = inspect.signature(cls).parameters.values()
            yield cls(**{p.name: REQUIRED[p.name] for p in parameters if p.default is p.empty})


def fit(model, measured, y, reference):
    if isinstance(model, fc.CrossMatcher):
        return model.fit(measured, reference).enroll(reference + 1, y)
    if "reference" not in inspect.signature(model.fit).parameters or hasattr(model, "param_grid"):
        return model.fit(measured, y)
    return model.fit(measured, y, reference=reference)


def fitted(measured, y, reference):
    frozen_bridge = FrozenEstimator(fc.CCA(2, 1.0).fit(measured, reference))
    frozen_classifier = FrozenEstimator(fc.LinearClassifier().fit(reference, y))
    for model in (
        *public_estimators(),
        fc.CCA(2, pca=3),
        fc.QuadraticClassifier(
            1.0, pooling=5, scales=dict.fromkeys(y.tolist(), 2), degrees_of_freedom=4
        ),
        fc.CrossClassifier(fc.LMMSE(), fc.NeighborsClassifier()),
        fc.CrossClassifier(fc.LMMSE(), fc.LinearClassifier(), "refit"),
        fc.CrossClassifier(fc.CCA(2), fc.NearestMeanClassifier()),
        fc.CrossClassifier(frozen_bridge, frozen_classifier),
        fc.CrossMatcher(fc.LMMSE()),
        fc.CrossMatcher(fc.GridBridge()),
        fc.CrossMatcher(frozen_bridge),
    ):
        yield fit(model, measured, y, reference)


def results(measured, y, reference):
    paired, gaussian = {"y": y, "reference": reference}, fc.Gaussian.of(measured)
    cross = fc.CrossClassifier(fc.LMMSE())
    identification = fc.evaluate_identification(fc.CrossMatcher(), measured, reference, cv=2)
    return [
        fc.leave_one_out(cross, measured, **paired),
        fc.error_curves(measured, **paired),
        fc.permutation_test(fc.LinearClassifier(), measured, y, n_permutations=3),
        identification,
        identification.verification,
        fc.forecast(cross.fit(measured, **paired)),
        fc.estimate_moments(measured, **paired),
        fc.compare_selectors({"a": fc.FisherSelector(2)}, {"b": (measured, y)}, cv=2),
        fc.CCA().fit(measured, reference).significance(),
        fc.Moments.of(measured, y),
        gaussian,
        fc.bhattacharyya_terms(gaussian, gaussian),
        fc.jensen_shannon(gaussian, gaussian),
    ]


def answers(model, rows):
    found = {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
    if isinstance(model, fc.CrossMatcher):
        found["search"] = model.search(rows, 2)
    if is_classifier(model):
        found["classes"] = model.classes_
    assert found
    return found


def assert_same_answers(model, expected, rows):
    assert type(model) is type(expected)
    np.testing.assert_equal(answers(model, rows), answers(expected, rows), repr(expected))
