"""Models as plain arrays, and parameters that go by column name."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import assert_close

tall_and_wide = pytest.mark.parametrize("shape", [(40, 5, 5), (15, 20, 20)], ids=["tall", "wide"])


@tall_and_wide
@pytest.mark.parametrize(
    "bridge", [fc.LMMSE(), fc.LMMSE(pca=3), fc.CCA(2), fc.GridBridge()], ids=str
)
def test_a_linear_bridge_is_its_coefficients(shape, bridge):
    measured, _, reference = two_views(*shape)
    with pytest.raises(NotFittedError):
        _ = bridge.coef_
    bridge = clone(bridge).fit(measured, reference)
    assert_close(measured @ bridge.coef_.T + bridge.intercept_, bridge.predict(measured))
    if not isinstance(bridge, fc.CCA):
        assert_close(bridge.transform(measured=measured), bridge.predict(measured), 0)


@tall_and_wide
def test_cca_is_its_weights(shape):
    measured, _, reference = two_views(*shape)
    cca = fc.CCA(2)
    v = cca.fit_transform(measured=measured, reference=reference)
    assert_close((measured - cca.measured_mean_) @ cca.measured_weights_, v)
    assert_close(
        (reference - cca.reference_mean_) @ cca.reference_weights_,
        cca.transform_reference(reference),
    )
    assert_close(cca.set_output(transform="pandas").transform(measured=measured).to_numpy(), v, 0)


@tall_and_wide
@pytest.mark.parametrize(
    "classifier",
    [fc.QuadraticClassifier(2.0), fc.LinearClassifier(2.0), fc.NearestMeanClassifier()],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_gaussian_classifier_is_its_moments(shape, classifier, classes):
    X, y, _ = two_views(*shape, classes=classes)
    model, tests = clone(classifier).fit(X, y), X[:5] + 0.3
    parts = zip(model.means_, model.covariances_, model.priors_, strict=True)
    logs = log_softmax(
        [multivariate_normal(m, c).logpdf(tests) + np.log(p) for m, c, p in parts], axis=0
    )
    assert_close(model.decision_function(tests), logs.T if classes > 2 else logs[1] - logs[0], 1e-6)


def test_the_arrays_of_a_model_cannot_be_changed_through_its_attributes():
    X, y, reference = two_views(40, 5, 5)
    for attribute in (
        fc.LinearClassifier().fit(X, y).means_,
        fc.CCA().fit(X, reference).measured_weights_,
    ):
        with pytest.raises(ValueError, match="read-only"):
            attribute[0] = 0


@pytest.mark.parametrize(
    "make",
    [
        fc.LMMSE,
        lambda ridge: fc.CCA(2, (ridge, 1.0)),
        fc.QuadraticClassifier,
        lambda ridge: fc.CrossClassifier(fc.LMMSE(ridge), fc.LinearClassifier(1.0), "estimate"),
        lambda ridge: fc.CrossClassifier(fc.LMMSE(1.0), fc.LinearClassifier(ridge), "estimate"),
        lambda ridge: fc.CrossClassifier(fc.LMMSE(1.0), fc.LinearClassifier(ridge), "channel"),
        lambda ridge: fc.CrossClassifier(fc.LMMSE(1.0), channel_ridge=(ridge, ridge)),
    ],
)
def test_a_ridge_series_goes_by_its_names(make):
    *views, y = (two_views(40, 3, 3)[index] for index in (0, 2, 1))
    measured, reference = (pd.DataFrame(view, columns=list("abc")) for view in views)

    def answer(ridge):
        model = make(ridge)
        if isinstance(model, fc.LMMSE | fc.CCA):
            return model.fit(measured, reference).predict(measured)
        paired = {"reference": reference} if isinstance(model, fc.CrossClassifier) else {}
        return model.fit(measured, y, **paired).predict_proba(measured)

    assert_close(answer(pd.Series({"c": 900.0, "a": 0.1, "b": 7.0})), answer([0.1, 7.0, 900.0]), 0)


def test_a_notebook_can_show_a_model_too_wide_to_export(rng):
    measured, reference = rng.normal(size=(2, 4, 400_000))
    bridge = fc.LMMSE(1.0).fit(measured, reference)
    assert "LMMSE" in bridge._repr_html_()
    with pytest.raises(ValueError, match="the coefficients would take"):
        _ = bridge.coef_
