"""The matcher with other libraries' regressors, subclasses, pipelines and indexed frames."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR

from fastcross import CCA, LMMSE, CrossMatcher, evaluate_gallery, evaluate_identification
from tests.identification.test_identification import assert_literal, refitting
from tests.naive import identification as naive


class Bent(LMMSE):
    def predict(self, measured):
        return np.tanh(super().predict(measured))


class OnHalf(CCA):
    def fit(self, measured, y=None):
        return super().fit(measured[::2], y[::2])


def by_predictions(bridge, metric):
    def scores(y, x, probes, gallery):
        estimates, mean = clone(bridge).fit(y, x).predict(probes), x.mean(axis=0)
        return cdist(estimates - mean, gallery - mean, metric)

    return scores


# Scaling each feature makes a fit on coordinates differ from one on the features.
REGRESSORS = [PLSRegression(2), make_pipeline(StandardScaler(), Ridge(20.0)), Bent(1.0)]


@pytest.mark.parametrize("bridge", REGRESSORS, ids=["PLS", "pipeline", "subclass"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_regressor_is_fitted_on_the_features_and_asked_to_predict(rng, bridge, metric):
    y, x = naive.pairs(rng, 9, 30, 20)
    y *= np.logspace(-2, 2, 30)
    scorer, matcher = by_predictions(bridge, metric), CrossMatcher(bridge, metric)
    expected = scorer(y[:6], x[:6], y, x)
    np.testing.assert_allclose(refitting(matcher)(y[:6], x[:6], y, x), expected, atol=1e-10)
    frozen = CrossMatcher(FrozenEstimator(clone(bridge).fit(y[:6], x[:6])), metric)
    np.testing.assert_allclose(refitting(frozen)(y[:6], x[:6], y, x), expected, atol=1e-10)
    assert_literal(matcher, scorer, y, x)


def test_a_subclass_that_fits_in_its_own_way_keeps_every_metric(rng):
    y, x = naive.pairs(rng, 12, 3, 3)

    def scorer(y, x, probes, gallery):
        return naive.cca_scores(y[::2], x[::2], probes, gallery, "likelihood", 1.0)

    assert_literal(CrossMatcher(OnHalf(ridge=1.0), "likelihood"), scorer, y, x)


def test_a_regressor_has_no_likelihood(rng):
    y, x = naive.pairs(rng, 15, 4, 3, noise=0.1)
    for bridge in (LinearSVR(max_iter=10**5), KNeighborsRegressor(12)):  # more than a fold has
        matcher = pickle.loads(pickle.dumps(CrossMatcher(bridge).fit(y, x).enroll(x)))
        assert matcher.metric_ in ("estimate", "cosine")
        assert matcher.resolved().metric == matcher.metric_
        assert matcher.search(y)[1].shape == (15, 1)
        with pytest.raises(ValueError, match="use 'estimate' or 'cosine'"):
            CrossMatcher(bridge, "likelihood").fit(y, x)


def test_a_pipeline_sees_the_names_of_the_columns(rng):
    y, x = naive.pairs(rng, 20, 3, 3)
    bridge = make_pipeline(make_column_transformer(("passthrough", ["c", "a"])), Ridge())
    found = evaluate_identification(CrossMatcher(bridge), pd.DataFrame(y, columns=list("abc")), x)
    expected = evaluate_identification(CrossMatcher(Ridge()), y[:, [2, 0]], x)
    np.testing.assert_array_equal(found.ranks, expected.ranks)


def test_scoring_in_a_routed_pipeline(rng):
    pytest.importorskip(
        "sklearn", minversion="1.8"
    )  # before, a scorer routes nothing to a pipeline
    y, x = naive.pairs(rng, 30, 4, 3, noise=0.3)
    pipeline = make_pipeline(StandardScaler(), CrossMatcher(CCA(ridge=0), "likelihood"))
    expected = cross_val_score(pipeline[-1], y, x, cv=3)
    with config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(cross_val_score(pipeline, y, x, cv=3), expected)
        routed = cross_val_score(pipeline, y, cv=3, params={"reference": x})
    np.testing.assert_array_equal(routed, expected)
    matcher = pipeline[-1].fit(y, x)
    first = evaluate_gallery(matcher, y, x).ranks == 1
    assert matcher.score(y, x, sample_weight=first) == 1 > matcher.score(y, x)


def test_frames_pair_by_their_ids(rng):
    index = [f"p{i}" for i in range(24)]
    y, x = (pd.DataFrame(view, index) for view in naive.pairs(rng, 24, 4, 3, noise=0.5))
    ids, labels = pd.Series(np.arange(24) // 2, index), pd.Series(np.arange(24) // 8, index)

    def answers(mix):
        matcher = CrossMatcher().fit(y, mix(x), ids=mix(ids)).enroll(x, mix(ids))
        results = [
            evaluate_identification(matcher, y, mix(x), ids=mix(ids), labels=mix(labels), cv=2),
            evaluate_gallery(matcher, y, mix(x), labels=mix(labels)),
            evaluate_gallery(matcher, y, mix(x), gallery_ids=mix(ids)),
            evaluate_gallery(matcher, y, mix(x[4:]), ids=mix(ids), gallery_ids=mix(ids[4:])),
            evaluate_gallery(matcher, y, ids=mix(ids)),
        ]
        found = [part for result in results for part in (result.ranks, result.average_precisions)]
        return np.r_[matcher.score(y, mix(x)), *np.ravel(matcher.search(y)), *found]

    shuffled = answers(lambda frame: frame.iloc[rng.permutation(len(frame))])
    np.testing.assert_allclose(shuffled, answers(lambda frame: frame))
