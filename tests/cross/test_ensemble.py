import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastcross as fc
from fastcross.classifiers.blend import examples, judge, one_view, pooling
from fastcross.cross.ensemble import sample
from tests.naive import ensemble as naive
from tests.spoilt import Pairs, balanced, generated, repeated
from tests.twins import assert_close

SHAPES = {"tall": (50, 5, 7), "wide": (24, 40, 30), "one grid": (30, 12, 12)}


def problem(shape, seed=0):
    """Labelled pairs of three classes, further labelled rows, and measured rows to ask about."""
    (n, q, p), rng = shape, np.random.default_rng(seed)
    y = np.arange(n + 90) % 3
    latent = rng.normal(size=(3, 4))[y] + rng.normal(size=(len(y), 4))
    x, measured = (latent @ rng.normal(size=(4, w)) + rng.normal(size=(len(y), w)) for w in (p, q))
    measured = x + 0.2 * rng.normal(size=x.shape) if p == q else measured * rng.uniform(1, 30, q)
    return measured[:n], y[:n], x[:n], (x[n:], y[n:]), measured[-10:]


def with_every_member(model):
    """Resolved, with a weight for those that had none, so that all of them are tested."""
    resolved = model.resolved()
    resolved.settings |= {"spreads: variance and dimensions": (0.7, 4.0), "spreads: softening": 9.0}
    weights = resolved.settings["weights"] | {"spreads": 0}
    resolved.settings["weights"] = {name: weight or 0.3 for name, weight in weights.items()}
    return resolved


@pytest.fixture
def few_landmarks(monkeypatch):
    """So that a small problem is streamed, and judged on a subset."""
    monkeypatch.setattr(one_view, "LANDMARKS", 15)
    monkeypatch.setattr(judge, "JUDGED_ROWS", 11)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_equals_the_naive_blend(backend, request, shape, streamed):
    if streamed:
        request.getfixturevalue("few_landmarks")
    measured, y, reference, labelled, queries = problem(SHAPES[shape])
    teacher, views = (
        LogisticRegression().fit(*labelled),
        {"reference": reference, "labelled": labelled},
    )
    model = fc.CrossClassifier(classifier=FrozenEstimator(teacher)).fit(measured, y, **views)
    model = with_every_member(model)
    if shape == "one grid":
        model.settings["estimate: gain and ridge"] = 0.9, 0.5
    model.fit(measured, y, **views)
    expected = naive.probabilities(
        model.settings, measured, y, reference, labelled, queries, teacher
    )
    assert_close(
        model.predict_proba(queries), expected, 1e-6
    )  # the naive covariances are near singular
    assert_close(np.exp(model.predict_log_proba(queries)), model.predict_proba(queries))
    assert (model.decision_function(queries).argmax(axis=1) == model.predict(queries)).all()


@pytest.mark.parametrize(
    "given", ["one view", "pairs", "labelled", "frozen", "teacher", "streamed"]
)
@pytest.mark.parametrize("shape", SHAPES)
def test_leave_one_out_equals_a_refit(request, shape, given):
    measured, y, reference, labelled, _ = problem(SHAPES[shape])
    y[0] = 3  # a class that its fold lacks
    if given == "streamed":
        request.getfixturevalue("few_landmarks")
    classifier = {"frozen": FrozenEstimator(SVC().fit(*labelled)), "teacher": LogisticRegression()}
    views = {} if given == "one view" else {"reference": reference}
    more = {} if given in ("one view", "pairs") else {"labelled": labelled}
    model = fc.CrossClassifier(classifier=classifier.get(given), rule="ensemble")
    model = with_every_member(model.fit(measured, y, **views, **more))
    result = fc.leave_one_out(model, measured, y, **views, **more)
    assert (result.path, result.recomputed) == ("rank-one", 0)
    for row in range(3):
        rest = np.arange(len(y)) != row
        others = {name: view[rest] for name, view in views.items()}
        refit = clone(result.estimator).fit(measured[rest], y[rest], **others, **more)
        shares = result.probabilities[row, refit.classes_]
        assert_close(shares, refit.predict_proba(measured[[row]])[0])


@pytest.mark.parametrize(("signal", "runs"), [(0, 60), (0.3, 30)])
def test_leave_one_out_is_honest_on_noise_and_weak_signal(signal, runs):
    """The held-out pairs of a fit are its leave-one-out."""
    misses, y = [], np.arange(1100) % 2
    for seed in range(runs):
        views = np.random.default_rng(seed).normal(size=(2, 1100, 2)) + signal * y[:, None]
        model = fc.CrossClassifier().fit(views[0, :100], y[:100], reference=views[1, :100])
        held_out = model.model_.held_out
        right = held_out.probabilities.argmax(axis=1) == held_out.targets.argmax(axis=1)
        misses.append(right.mean() - model.score(views[0, 100:], y[100:]))
    assert abs(np.mean(misses)) < 0.02
    result = fc.leave_one_out(model, views[0, :100], y[:100], reference=views[1, :100])
    assert result.error == pytest.approx(1 - right.mean())


def test_what_should_not_matter_does_not(rng):
    measured, _, reference, (rows, labels), queries = problem(SHAPES["tall"])
    model = fc.CrossClassifier().fit(measured, reference=reference, labelled=(rows, labels))
    expected = model.predict_proba(queries)
    again = model.resolved().fit(measured, reference=reference, labelled=(rows, labels))
    assert_close(again.predict_proba(queries), expected)

    padded = fc.CrossClassifier().fit(
        np.c_[measured, np.full(len(measured), 7)], reference=reference, labelled=(rows, labels)
    )
    assert_close(padded.predict_proba(np.c_[queries, np.full(10, 7)]), expected)

    order, columns, names = (
        rng.permutation(len(measured)),
        rng.permutation(5),
        np.array(list("cba")),
    )
    known = (rows / 1e6 - 3)[::-1, ::-1], names[labels][::-1]
    changed = fc.CrossClassifier().fit(
        1e3 * measured[order][:, columns] + 1e9,
        reference=(reference / 1e6 - 3)[order, ::-1],
        labelled=known,
    )
    new = 1e3 * queries[:, columns] + 1e9
    assert_close(changed.predict_proba(new)[:, ::-1], expected, 1e-6)
    assert_close(changed.score_samples(new), model.score_samples(queries), 1e-6)


def test_members_of_no_weight_are_not_kept():
    measured, _, reference, labelled, _ = problem(SHAPES["tall"])
    model = fc.CrossClassifier().fit(measured, reference=reference, labelled=labelled)
    assert sum(model.members_.values()) == pytest.approx(1)
    model = model.resolved()
    model.settings["weights"] = {"channel": 2.0}
    model.fit(measured, reference=reference, labelled=labelled)
    assert [name for name, share in model.members_.items() if share] == ["channel"]
    assert len(model.model_.blend.maps) == 1


def test_views_that_share_only_the_class_give_calibrated_probabilities(rng):
    """The teacher is right half of the time, and the measured view can do much better."""
    y = rng.integers(4, size=3300)
    reference = 1.1 * np.eye(4)[y] + rng.normal(size=(3300, 4))
    angles = y * np.pi / 2
    measured = 2.5 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(size=(3300, 2))
    model = fc.CrossClassifier().fit(
        measured[:700], reference=reference[:700], labelled=(reference[700:1300], y[700:1300])
    )
    accuracy = model.score(measured[1300:], y[1300:])
    assert accuracy > 0.88
    assert model.predict_proba(measured[1300:]).max(axis=1).mean() == pytest.approx(
        accuracy, abs=0.06
    )


def test_a_view_that_repeats_the_reference_is_no_second_witness(rng):
    y = rng.integers(4, size=3000)
    reference = 1.1 * np.eye(4)[y] + rng.normal(size=(3000, 4))
    measured = np.tanh(reference @ rng.normal(size=(4, 9)) / 4)
    model = fc.CrossClassifier().fit(
        measured[:300], reference=reference[:300], labelled=(reference[300:900], y[300:900])
    )
    confidence = model.predict_proba(measured[900:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(measured[900:], y[900:]), abs=0.05)


def test_rows_of_an_unseen_class_are_unfamiliar():
    pairs, tests = generated(300, 20)
    seen = pairs.at(pairs.labels > 0)
    model = fc.CrossClassifier().fit(seen.measured, seen.labels, reference=seen.reference)
    familiarity = roc_auc_score(tests.labels > 0, model.score_samples(tests.measured))
    assert familiarity > 0.75
    assert (
        model.score_samples(100 * tests.measured).max() < model.score_samples(tests.measured).min()
    )


def error(pairs, tests, labelled=None, **given):
    labels = None if labelled else pairs.labels
    model = fc.CrossClassifier().fit(
        pairs.measured, labels, reference=pairs.reference, labelled=labelled, **given
    )
    return 1 - model.score(tests.measured, tests.labels)


@pytest.mark.parametrize("with_labels", [True, False])
@pytest.mark.parametrize(
    "way", ["twice", "near copies", "bootstrap", "a gross row", "units", "indicators"]
)
def test_spoilt_rows_do_as_well_as_clean_ones(rng, way, with_labels):
    pairs, tests = generated(100, 90)
    units, columns = 10 ** rng.uniform(-2, 2, (2, 90)), 30 * (way == "indicators")

    def recorded(rows):
        views = [
            view * unit if way == "units" else view for view, unit in zip(rows, units, strict=False)
        ]
        rare = rng.random((2, len(rows.labels), columns)) < 0.004
        return Pairs(*map(np.hstack, zip(views, rare, strict=True)), rows.labels)

    drawn = rng.integers(100, size=100) if way == "bootstrap" else np.arange(100)
    spoilt = repeated(pairs.at(drawn), *{"twice": [2], "near copies": [5, 0.1]}.get(way, [1]))
    if way == "a gross row":
        spoilt.measured[7] = spoilt.reference[7] = -999
    known, tests = tests.at(slice(200)), tests.at(slice(200, None))
    clean = error(pairs.at(np.unique(drawn)), tests, None if with_labels else known[1:])
    found = error(recorded(spoilt), recorded(tests), None if with_labels else recorded(known)[1:])
    assert found < clean + 0.02


@pytest.mark.parametrize("way", ["repeated", "interpolated", "heavy tails"])
def test_it_keeps_up_with_logistic_regression(rng, way):
    if way == "heavy tails":
        pairs, tests = (
            Pairs(
                *(view / np.sqrt(rng.chisquare(3, (len(view), 1)) / 3) for view in rows[:2]),
                rows.labels,
            )
            for rows in generated(200, 300)
        )
    else:
        pairs, tests = generated(200, 190, shares=[0.7, 0.1, 0.1, 0.1])
        pairs = balanced(pairs, way == "interpolated")
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(pairs.measured, pairs.labels)
    assert error(pairs, tests) < 1 - rival.score(tests.measured, tests.labels) + 0.01


@pytest.mark.parametrize("rows", [1, 3])
def test_a_nearly_constant_column_decides_nothing(rng, rows):
    pairs, tests = generated(150, 10)
    units = 10 ** rng.uniform(-2, 2, 10)
    column = 1e-7 * (np.arange(150) < rows)
    spoilt = pairs._replace(measured=np.c_[pairs.measured * units, column])
    new = tests._replace(measured=np.c_[tests.measured * units, np.full(1500, 1e-5)])
    assert error(spoilt, new) < error(pairs, tests) + 0.03


def test_groups_are_held_out_whole(rng):
    """The class belongs to the subject, and the rows show only who that is."""
    subjects = np.arange(240) // 8
    measured = (rng.normal(size=(30, 20))[subjects] + rng.normal(size=(240, 20))) * np.arange(1, 21)
    model = fc.CrossClassifier().fit(measured, subjects % 2, groups=subjects)
    assert (
        model.predict_proba(rng.normal(size=(500, 20)) * np.arange(1, 21)).max(axis=1).mean() < 0.65
    )


def test_batches_beyond_the_kept_rows_stay_near_one_fit(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 0)
    monkeypatch.setattr(one_view, "LANDMARKS", 100)
    monkeypatch.setattr(judge, "JUDGED_ROWS", 300)
    pairs, tests = generated(4000, 8, tests=5000)
    model = fc.CrossClassifier()
    for rows in np.split(np.argsort(pairs.labels), 4):
        model.partial_fit(pairs.measured[rows], pairs.labels[rows], reference=pairs.reference[rows])
    assert model.sample_.kept["with_labels"].size < 2100
    assert abs(1 - model.score(tests.measured, tests.labels) - error(pairs, tests)) < 0.01


def test_pairs_with_and_without_labels_mix():
    pairs, tests = generated(330, 20)
    few, more = pairs.at(slice(30)), pairs.at(slice(30, None))
    model = fc.CrossClassifier().partial_fit(few.measured, few.labels, reference=few.reference)
    model.partial_fit(more.measured, reference=more.reference)
    assert model.score(tests.measured, tests.labels) > 0.65
    assert model.model_.held_out.known.sum() == 30


def test_bad_parameters():
    measured, y, reference, *_ = problem(SHAPES["tall"])
    resolved = fc.CrossClassifier().fit(measured, y, reference=reference).resolved()
    for model, rows, labels, message in [
        (fc.CrossClassifier(fc.LMMSE(), rule="ensemble"), measured, y, "no use for a bridge"),
        (fc.CrossClassifier(settings=3), measured, y, "settings must be 'auto' or"),
        (fc.CrossClassifier(settings={"scale": 1}), measured, y, "unknown key 'scale'.*'scales'"),
        (
            fc.CrossClassifier(settings={"weights": {"chanel": 1}}),
            measured,
            y,
            "'chanel'.*'channel'",
        ),
        (fc.CrossClassifier(settings={"weights": [1]}), measured, y, "must map members' names"),
        (resolved, measured[:, 1:], y, "for a view of 5 features, not 4"),
        (resolved, measured, y + 1, "chosen without the class 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows, labels, reference=reference)


@pytest.mark.parametrize("rule", ["ensemble", "channel"])
def test_a_teacher_that_knows_nothing_gives_no_confidence(rule):
    for seed in range(3):
        measured, reference, rows = np.random.default_rng(seed).normal(size=(3, 200, 6))
        model = fc.CrossClassifier(rule=rule)
        model.fit(measured, reference=reference, labelled=(rows, np.arange(200) % 2))
        assert model.predict_proba(measured).max(axis=1).mean() < 0.65
        assert fc.forecast(model).error > 0.4


def test_classes_that_differ_in_spread_do_as_well_as_with_a_quadratic_classifier(rng):
    y = np.arange(600) % 12
    x = rng.normal(size=(12, 60))[y] + np.geomspace(0.2, 10, 12)[y, None] * rng.normal(
        size=(600, 60)
    )
    measured = x + 0.1 * rng.normal(size=x.shape)
    model = fc.CrossClassifier().fit(measured[:240], y[:240], reference=x[:240])
    rival = fc.QuadraticClassifier().fit(measured[:240], y[:240])
    assert model.score(measured[240:], y[240:]) > rival.score(measured[240:], y[240:]) - 0.02


def four_classes(rng, y):
    centres, mixing = np.split(np.random.default_rng(0).normal(size=(10, 6)), [4])
    x = 2 * centres[y] + rng.normal(size=(len(y), 6))
    return x @ mixing + 0.3 * rng.normal(size=x.shape), x


@pytest.mark.parametrize("given", ["ensemble", "frozen", "pseudo-label"])
def test_a_class_that_no_labelled_pair_has_is_predicted(rng, given):
    y, labels = np.arange(90) % 3, np.arange(200) % 4
    (measured, reference), (_, rows), (queries, _) = (
        four_classes(rng, c) for c in (y, labels, labels)
    )
    if given == "frozen":
        model = fc.CrossClassifier(
            classifier=FrozenEstimator(LogisticRegression().fit(rows, labels))
        )
        model.fit(measured, y, reference=reference)
    else:
        model = fc.CrossClassifier(rule=given).fit(
            measured, y, reference=reference, labelled=(rows, labels)
        )
    right = model.predict(queries) == labels
    assert right[labels == 3].mean() > 0.75
    assert right.mean() > 0.85


@pytest.mark.parametrize("rule", ["ensemble", "pseudo-label"])
@pytest.mark.parametrize("first", [0, 3])
def test_folds_without_a_pair_of_some_class_equal_a_refit(rng, rule, first):
    y, labels = np.append(first, np.arange(24) % 3), np.arange(40) % 4
    (measured, reference), (_, rows) = four_classes(rng, y), four_classes(rng, labels)
    result = fc.leave_one_out(
        fc.CrossClassifier(rule=rule), measured, y, reference=reference, labelled=(rows, labels)
    )
    for row in range(2):
        rest = np.arange(len(y)) != row
        refit = clone(result.estimator).fit(
            measured[rest], y[rest], reference=reference[rest], labelled=(rows, labels)
        )
        assert_close(result.probabilities[row], refit.predict_proba(measured[[row]])[0])
    assert result.probabilities[0, 3] > 0.5 if first else result.error < 0.2


def test_many_classes_give_the_same_sums(monkeypatch, few_landmarks):
    measured, y, reference, labelled, queries = problem(SHAPES["tall"])
    given = {
        "reference": reference,
        "labelled": labelled,
        "sample_weight": 1.5 + np.sin(np.arange(50)),
    }
    model = with_every_member(fc.CrossClassifier().fit(measured, y, **given))
    expected = model.fit(measured, y, **given).predict_proba(queries)
    monkeypatch.setattr(examples, "_MANY_CLASSES", 2)
    assert_close(model.fit(measured, y, **given).predict_proba(queries), expected)


def test_landmarks_too_few_for_the_classes_leave_the_linear_members(
    rng, monkeypatch, few_landmarks
):
    y = np.arange(400) % 10
    x = 2 * rng.normal(size=(10, 9))[y] + rng.normal(size=(400, 9))
    measured = x + 0.3 * rng.normal(size=x.shape)
    given = {"reference": x[:100], "labelled": (x[100:300], y[100:300])}
    model = fc.CrossClassifier().fit(measured[:100], **given)
    assert not any("kernel" in name for name in model.members_)
    oracle = fc.LinearClassifier().fit(measured[:100], y[:100])
    assert model.score(measured[300:], y[300:]) > oracle.score(measured[300:], y[300:]) - 0.02
    expected = model.predict_proba(measured[300:])
    assert_close(
        model.resolved().fit(measured[:100], **given).predict_proba(measured[300:]), expected
    )


def test_the_quick_steps_for_many_classes_reach_the_same_weights(rng, monkeypatch):
    targets = np.eye(30)[np.arange(40) % 30]
    pool = pooling.Pool(
        2 * targets + rng.normal(size=(2, 40, 30)), targets, np.full(30, -np.log(30))
    )
    expected = pool.solve(0.0)
    monkeypatch.setattr(pooling, "_MANY_CLASSES", 2)
    assert_close(pool.solve(0.0).weights, expected.weights, 1e-3)


def test_a_fold_whose_teacher_gains_a_class():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    measured, reference = (1.0 * (rng.random((120, width)) < 0.2) for width in (30, 20))
    measured[2:4], reference[2:4] = measured[5], reference[5]
    labelled = reference[::2], y[::2]
    with fc.options(backend="c"):
        model = fc.CrossClassifier().fit(measured, y, reference=reference, labelled=labelled)
        fold = model.resolved().fit(measured[1:], y[1:], reference=reference[1:], labelled=labelled)
        np.testing.assert_allclose(fold.predict_proba(measured).sum(axis=1), 1)
    teachers = (fitted.model_.settings["teacher: offsets"][0] for fitted in (model, fold))
    assert [sorted(classes) for classes in teachers] == [[2], [0, 2]]
