from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import LinearSVC

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import COMBINATIONS, SHAPES, assert_close, cross, naive_probabilities


@pytest.mark.parametrize("shape", SHAPES)
def test_every_combination_matches_the_formulas(backend, shape):
    n, q, p = SHAPES[shape]
    measured, y, reference = two_views(n + 6, q, p)
    train = measured[6:], y[6:]
    for combination in COMBINATIONS:
        model = cross(*combination).fit(*train, reference=reference[6:])
        expected = naive_probabilities(model.resolved(), measured[:6], *train, reference[6:])
        found = model.predict_proba(measured[:6])
        np.testing.assert_allclose(found, expected, atol=1e-8, err_msg=str(combination))
        assert (model.predict(measured[:6]) == found.argmax(axis=1)).all()


def test_the_thesis_iris_errors(backend):
    X, y = (part[50:] for part in load_iris(return_X_y=True))
    sepal, petal, textbook = X[:, :2], X[:, 2:], fc.QuadraticClassifier(ridge=0)
    scores = [textbook.fit(view, y).score(view, y) for view in (sepal, petal)]
    for rule in ("refit", "estimate"):
        model = fc.CrossClassifier(fc.LMMSE(ridge=0), textbook, rule)
        scores.append(model.fit(petal, y, reference=sepal).score(petal, y))
    assert 1 - np.array(scores) == pytest.approx([0.29, 0.03, 0.03, 0.15])


def test_the_channel_beats_ridge_into_qda_on_mfeat(dataset):
    pytest.importorskip("sklearn", "1.8")  # the baseline needs QDA with shrinkage
    data, scores = dataset("mfeat"), []
    labels, qda = data["labels"], QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    known, paired, tested = np.split(np.random.default_rng(0).permutation(len(labels)), [600, 1000])
    for x, y in permutations([data[view] for view in ("kar", "zer", "mor", "fou")], 2):
        ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(scale(y)[paired], scale(x)[paired])
        theirs = qda.fit(scale(x)[known], labels[known]).score(
            ridge.predict(scale(y)[tested]), labels[tested]
        )
        model = fc.CrossClassifier(rule="channel")
        model.fit(y[paired], reference=x[paired], labelled=(x[known], labels[known]))
        scores.append([theirs, model.score(y[tested], labels[tested])])
    baseline, channel = 1 - np.mean(scores, axis=0)
    assert channel <= 0.62 * baseline


@pytest.mark.parametrize("frozen", [False, True])
def test_the_channel_keeps_the_small_features_of_a_view_best_classified_in_one_unit(rng, frozen):
    y = np.arange(900) % 2
    reference = np.c_[rng.normal(size=(900, 3)) + y[:, None], 1e-3 * rng.normal(size=(900, 60))]
    measured = np.c_[reference[:, :3], rng.normal(size=900)]
    measured[:, :3] += 300 * reference[:, 3:6]
    labelled = reference[:60], y[:60]
    known = fc.QuadraticClassifier().fit(*labelled)
    assert isinstance(known.ridge_, float)
    model = fc.CrossClassifier(fc.LMMSE(0), FrozenEstimator(known) if frozen else known, "channel")
    model.fit(measured[:500], reference=reference[:500], labelled=labelled)
    sure = model.predict_proba(measured[500:]).max(axis=1).mean()
    assert model.score(measured[500:], y[500:]) > 0.72 < sure


def test_orl_thumbnails_against_full_images(dataset):
    data = dataset("orl_faces")
    images, y, train = data["images"], data["labels"], data["shot"] < 5
    small = images[:, 2:110, 1:91].reshape(400, 6, 18, 3, 30).mean(axis=(2, 4))
    model = fc.CrossClassifier().fit(small[train], y[train], reference=images[train])
    assert model.score(small[~train], y[~train]) > 0.8


@pytest.mark.parametrize("bridge", [fc.LMMSE, fc.CCA])
def test_with_plenty_of_rows_the_default_channel_is_the_textbook_method(bridge):
    measured, y, reference = two_views(20_000, 4, 6)  # the noise is white, which invites shrinkage
    textbook = fc.CrossClassifier(bridge(ridge=0), fc.QuadraticClassifier(0))
    found, expected = (
        m.fit(measured, y, reference=reference).predict_proba(measured)
        for m in (fc.CrossClassifier(bridge(), fc.QuadraticClassifier(0)), textbook)
    )
    assert_close(found, expected, 0.01)


def test_refitting_in_a_larger_space_does_not_favour_large_classes(rng):
    y = np.repeat([0, 1, 0, 1], [15, 200, 100, 100])
    measured = rng.standard_normal((415, 3)) + 3 * y[:, None]
    reference = measured @ rng.standard_normal((3, 60)) + rng.standard_normal((415, 60))
    model = fc.CrossClassifier(rule="refit").fit(measured[:215], y[:215], reference=reference[:215])
    assert model.score(measured[215:], y[215:]) > 0.95


def test_labelled_rows_join_the_labelled_pairs():
    measured, y, reference = two_views(90, 4, 5)
    model, pairs = fc.CrossClassifier(), {"measured": measured[:40], "reference": reference[:40]}
    joined = model.fit(y=y[:40], labelled=(reference[40:], y[40:]), **pairs).predict_proba(measured)
    assert_close(joined, model.fit(labelled=(reference, y), **pairs).predict_proba(measured))


def test_without_a_reference_the_views_are_the_same():
    X, y, _ = two_views(90, 4, 5)
    assert_close(
        fc.CrossClassifier(rule="channel").fit(X, y).predict_proba(X),
        fc.QuadraticClassifier().fit(X, y).predict_proba(X),
        1e-6,
    )


def test_a_frozen_classifier_needs_no_labels_and_gets_its_columns_by_name():
    measured, y, reference = two_views(90, 4, 3)
    frame = pd.DataFrame(reference, columns=list("abc"))
    theirs = make_pipeline(
        make_column_transformer((StandardScaler(), ["c", "a"])), LogisticRegression()
    ).fit(frame, y)
    model = fc.CrossClassifier(classifier=FrozenEstimator(theirs)).fit(measured, reference=frame)
    assert model.score(measured, y) > 0.6
    model.set_params(rule="estimate").fit(measured, reference=frame)
    estimates = pd.DataFrame(fc.LMMSE().fit(measured, frame).predict(measured), columns=list("abc"))
    assert_close(model.predict_proba(measured), theirs.predict_proba(estimates))
    with pytest.raises(ValueError, match="another order"):
        model.fit(measured, reference=frame[list("cab")])


def test_a_frozen_gaussian_classifier_gets_the_channel():
    measured, y, reference = two_views(90, 4, 3)
    frozen = FrozenEstimator(fc.LinearClassifier().fit(reference, y))
    model = fc.CrossClassifier(fc.CCA(), frozen).fit(measured, reference=reference)
    assert (model.rule_, model.space_) == ("channel", "reference")
    trained = fc.CrossClassifier(fc.CCA(), fc.LinearClassifier(), space="reference")
    assert_close(
        model.predict_proba(measured),
        trained.fit(measured, y, reference=reference).predict_proba(measured),
    )


def test_frozen_parts_are_kept_as_they_were_and_need_reference_rows():
    measured, y, reference = two_views(90, 3, 3)
    bridge, classifier = (
        fc.LMMSE().fit(measured, reference),
        fc.NearestMeanClassifier().fit(reference, y),
    )
    with pytest.raises(ValueError, match="learns from reference rows"):
        fc.CrossClassifier(FrozenEstimator(bridge)).fit(measured, y)
    model = fc.CrossClassifier(FrozenEstimator(bridge), FrozenEstimator(classifier)).fit(measured)
    before = model.predict_proba(measured)
    bridge.fit(measured, -reference), classifier.fit(-reference, y)
    assert_close(model.predict_proba(measured), before, 0)


def test_a_classifier_without_probabilities():
    measured, y, reference = two_views(90, 4, 3)
    model = fc.CrossClassifier(classifier=LinearSVC()).fit(measured, y, reference=reference)
    assert not hasattr(model, "predict_proba")
    assert (
        model.predict(measured)
        == LinearSVC().fit(reference, y).predict(model.bridge_.predict(measured))
    ).all()


def test_grid_search_slices_the_reference_and_reaches_the_default_parts():
    measured, y, reference = two_views(90, 4, 5)
    search = GridSearchCV(fc.CrossClassifier(), {"bridge__ridge": [0.1, 1e5]}, cv=3)
    assert search.fit(measured, y, reference=reference).best_params_ == {"bridge__ridge": 0.1}


@pytest.mark.parametrize(
    "steps", [(StandardScaler(), fc.CrossClassifier()), (fc.CCA(2), fc.LinearClassifier())]
)
def test_pipelines_route_the_reference(steps):
    measured, y, reference = two_views(120, 4, 5)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            make_pipeline(*steps), measured, y, params={"reference": reference}, cv=3
        )
    assert scores.mean() > 0.55


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rule": "best"}, "rule must be one of"),
        ({"space": "canonical"}, "needs a CCA"),
        ({"bridge": StandardScaler()}, "or a scikit-learn regressor"),
        ({"bridge": RidgeCV(), "rule": "channel"}, "needs an LMMSE or a CCA"),
        ({"classifier": "qda"}, "scikit-learn classifier"),
        ({"classifier": LinearSVC(), "rule": "channel"}, "needs a Gaussian"),
        ({"classifier": FrozenEstimator(LinearSVC()), "rule": "refit"}, "frozen"),
        ({"classifier": FrozenEstimator(LinearSVC())}, "not fitted"),
        ({"channel_ridge": -1}, "channel_ridge must be"),
    ],
)
def test_bad_parameters(parameters, message):
    measured, y, reference = two_views(30, 4, 5)
    with pytest.raises(ValueError, match=message):
        fc.CrossClassifier(**parameters).fit(measured, y, reference=reference)


def test_a_classifier_in_the_place_of_the_bridge_is_pointed_to_its_own():
    with pytest.raises(ValueError, match="pass a classifier as classifier="):
        fc.CrossClassifier(LogisticRegression()).fit(*two_views(30, 4, 5)[:2])


def test_bad_training_data():
    measured, y, reference = two_views(30, 4, 5)
    for arguments, message in [
        ({"y": y, "reference": reference[1:]}, "measured has 30, reference has 29"),
        ({"reference": reference}, "no row has a label.*FrozenEstimator"),
        ({"y": reference}, "pass the other view as reference="),
        ({"reference": reference, "labelled": (measured, y)}, "has 4 features.*swapped"),
        ({"reference": reference, "labelled": (reference + np.inf, y)}, "labelled contains inf"),
        (
            {"y": y, "reference": reference, "labelled": (reference, y.astype(str))},
            "mix text and numbers",
        ),
        ({"y": y, "reference": 0 * reference}, "no feature of reference varies"),
    ]:
        with pytest.raises(ValueError, match=message):
            fc.CrossClassifier().fit(measured, **arguments)


@pytest.mark.parametrize("kind", [fc.CrossClassifier, fc.CrossRegressor])
def test_leaving_out_unlabelled_pairs_points_to_forecast(kind):
    measured, y, reference = two_views(30, 4, 5)
    with pytest.raises(ValueError, match=r"y is None.*forecast"):
        fc.leave_one_out(kind(), measured, None, reference=reference, labelled=(reference, y))


@pytest.mark.parametrize("shape", [(200, 12, 8), (60, 200, 100)])
def test_one_wild_measured_row_does_not_drown_the_channel(rng, shape):
    n, q, p = shape
    y = np.arange(n + 600) % 3
    reference = rng.normal(size=(len(y), p)) + rng.normal(size=(3, p))[y]
    measured = reference @ rng.normal(size=(p, q)) / p**0.5 + 0.3 * rng.normal(size=(len(y), q))
    scores = []
    for shift in (0, 1e5):
        measured[3] += shift
        model = fc.CrossClassifier().fit(measured[:n], y[:n], reference=reference[:n])
        scores.append(model.score(measured[n:], y[n:]))
    assert scores[1] > scores[0] - 0.1 > 0.6


@pytest.mark.parametrize("with_labels", [True, False])
def test_the_channel_under_auto_is_calibrated(rng, with_labels):
    y = np.arange(1500) % 5
    latent = rng.normal(size=(5, 40))[y] / 2 + rng.normal(size=(1500, 40))
    latent *= np.exp(rng.normal(size=(1500, 1)) / 2)  # so that the classes are not Gaussian
    measured, reference = latent @ rng.normal(size=(2, 40, 40)) + rng.normal(size=(2, 1500, 40))
    pairs = measured[:200], y[:200] if with_labels else None
    views = {"reference": reference[:200], "labelled": (reference[200:700], y[200:700])}
    model = fc.CrossClassifier(fc.LMMSE()).fit(*pairs, **views)
    plain = fc.CrossClassifier(rule="channel").fit(*pairs, **views)
    shares = model.predict_proba(measured[700:])
    assert (model.predict(measured) == plain.predict(measured)).all()
    accuracy = model.score(measured[700:], y[700:])
    assert shares.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05 if with_labels else 0.12)
    assert model.resolved().temperature != 1
    assert_close(model.resolved().fit(*pairs, **views).predict_proba(measured[700:]), shares)
    if with_labels:
        result = fc.leave_one_out(model, *pairs, **views)
        views["reference"] = reference[1:200]
        refit = result.estimator.fit(measured[1:200], y[1:200], **views)
        assert_close(result.probabilities[:1], refit.predict_proba(measured[:1]))


@pytest.mark.parametrize("bridge", [fc.LMMSE(), fc.CCA()], ids=repr)
def test_the_channel_hears_a_weakly_related_view(dataset, bridge):
    data = dataset("wikipedia_crossmodal")
    known, paired, tested = np.split(np.random.default_rng(0).permutation(2800), [800, 1600])
    images, texts, y = data["image"], data["text"], data["labels"]
    model = fc.CrossClassifier(bridge, rule="channel")
    model.fit(texts[paired], reference=images[paired], labelled=(images[known], y[known]))
    assert model.score(texts[tested], y[tested]) > 0.4  # the priors alone score 0.16
