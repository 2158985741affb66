"""Any regressor as the bridge, and parts whose own methods must be honoured."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import assert_close


class Halved(fc.LMMSE):
    def predict(self, measured):
        return super().predict(measured) / 2


class Reversed(fc.LMMSE):
    def fit(self, measured, y=None, *, reference=None):
        return super().fit(measured, y[::-1])


BRIDGES = [
    PLSRegression(2),
    make_pipeline(StandardScaler(), Ridge()),
    fc.GridBridge(2.0),
    Halved(1.0),
    Reversed(1.0),
]


@pytest.mark.parametrize("bridge", BRIDGES, ids=lambda bridge: type(bridge).__name__)
@pytest.mark.parametrize("rule", ["estimate", "refit"])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("shape", [(24, 4, 4), (12, 15, 15)], ids=["tall", "wide"])
def test_any_regressor_is_a_bridge(bridge, rule, frozen, shape):
    measured, y, reference = two_views(*shape)
    classifier = fc.LinearClassifier(1.0)

    def by_hand(train):
        pairs = slice(None) if frozen else train
        estimates = clone(bridge).fit(measured[pairs], reference[pairs]).predict(measured)
        known = estimates if rule == "refit" else reference
        return clone(classifier).fit(known[train], y[train]).predict_proba(estimates)

    given = FrozenEstimator(clone(bridge).fit(measured, reference)) if frozen else bridge
    model = fc.CrossClassifier(given, classifier, rule)
    assert_close(
        model.fit(measured, y, reference=reference).predict_proba(measured), by_hand(slice(None))
    )
    result = fc.leave_one_out(model, measured, y, reference=reference)
    for row in (0, 7):
        assert_close(result.probabilities[row], by_hand(np.arange(len(y)) != row)[row])
    ours = type(bridge) is fc.GridBridge
    downdated = frozen or (ours and (rule == "estimate" or shape[0] > shape[1]))
    assert result.path == ("rank-one" if downdated else "moments" if ours else "refit")


def test_a_regressor_of_one_target_is_fitted_for_each_feature():
    measured, y, reference = two_views(40, 3, 2)
    model = fc.CrossClassifier(SVR()).fit(measured, y, reference=reference)
    expected = MultiOutputRegressor(SVR()).fit(measured, reference).predict(measured)
    assert model.rule_ == "estimate"
    assert_close(model.predict_proba(measured), model.classifier_.predict_proba(expected))


def test_a_pipeline_as_the_bridge_gets_its_columns_by_name():
    measured, y, reference = two_views(40, 3, 2)
    frame = pd.DataFrame(measured, columns=list("abc"))
    bridge = make_pipeline(make_column_transformer(("passthrough", ["c", "a"])), Ridge())
    found = fc.CrossClassifier(bridge).fit(frame, y, reference=reference).predict_proba(frame)
    picked = measured[:, [2, 0]]
    assert_close(
        found, fc.CrossClassifier(Ridge()).fit(picked, y, reference=reference).predict_proba(picked)
    )
    with pytest.raises(ValueError, match="another order"):
        frozen = FrozenEstimator(bridge.fit(frame, reference))
        fc.CrossClassifier(frozen).fit(frame[list("bca")], labelled=(reference, y))


def test_a_subclass_of_a_classifier_keeps_its_own_methods():
    class Contrary(fc.LinearClassifier):
        def predict(self, X):
            return self.classes_[self.predict_proba(X).argmin(axis=1)]

    measured, y, reference = two_views(40, 3, 2)
    for part in Contrary(), FrozenEstimator(Contrary().fit(reference, y)):
        model = fc.CrossClassifier(fc.LMMSE(), part).fit(measured, y, reference=reference)
        assert (model.predict(measured) == model.predict_proba(measured).argmin(axis=1)).all()


def test_a_subclass_that_changes_only_its_defaults_is_still_ours():
    class Textbook(fc.LMMSE):
        def __init__(self, ridge=0, pca=None):
            super().__init__(ridge, pca)

    measured, y, reference = two_views(40, 3, 2)
    result = fc.leave_one_out(fc.CrossClassifier(Textbook()), measured, y, reference=reference)
    assert (result.estimator.rule, result.path) == ("channel", "rank-one")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_forgotten_reference_is_refused(method):
    measured, y, reference = two_views(40, 3, 3)
    frozen = FrozenEstimator(fc.LinearClassifier().fit(reference, y))
    for model, arguments in [
        (fc.CrossClassifier(), {"labelled": (reference, y)}),
        (fc.CrossClassifier(), {"y": y, "labelled": (reference, y)}),
        (fc.CrossClassifier(classifier=frozen), {}),
    ]:
        with pytest.raises(ValueError, match="reference is missing"):
            getattr(model, method)(measured, **arguments)


@pytest.mark.parametrize(
    "classifier", [SVC(), LogisticRegression(), fc.NeighborsClassifier(), None]
)
def test_roc_auc_scores_any_classifier(classifier):
    measured, y, reference = two_views(60, 4, 3, classes=2)
    model = fc.CrossClassifier(fc.LMMSE(), classifier, "estimate").fit(
        measured, y, reference=reference
    )
    inner, estimates = model.classifier_, model.bridge_.predict(measured)
    scores = (
        inner.decision_function(estimates)
        if isinstance(inner, SVC)
        else inner.predict_proba(estimates)[:, 1]
    )
    assert get_scorer("roc_auc")(model, measured, y) == pytest.approx(roc_auc_score(y, scores))
