import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import fastcross as fc
from tests.spoilt import generated
from tests.twins import assert_close

PAIRS, KNOWN = generated(80, 20, tests=120)
NAMES = np.array(list("dcba"))
GIVEN = {"reference": PAIRS.reference, "labelled": (KNOWN.reference, NAMES[KNOWN.labels])}


@pytest.mark.parametrize(
    "classifier", [SVC(), LogisticRegression(), fc.LinearClassifier()], ids=repr
)
def test_it_is_the_recipe(classifier):
    model = fc.CrossClassifier(classifier=classifier, rule="pseudo-label").fit(
        PAIRS.measured, **GIVEN
    )
    guesses = clone(classifier).fit(*GIVEN["labelled"]).predict(PAIRS.reference)
    student = clone(classifier).fit(PAIRS.measured, guesses)
    assert (model.predict(KNOWN.measured) == student.predict(KNOWN.measured)).all()
    assert_close(model.decision_function(KNOWN.measured), student.decision_function(KNOWN.measured))
    assert hasattr(model, "predict_proba") == hasattr(classifier, "predict_proba")


def test_kernel_ridge_learns_a_frozen_teachers_probabilities():
    teacher = LogisticRegression().fit(*GIVEN["labelled"])
    model = fc.CrossClassifier(classifier=FrozenEstimator(teacher), rule="pseudo-label")
    model.fit(PAIRS.measured, reference=PAIRS.reference)
    student = fc.KernelRidgeClassifier().fit(PAIRS.measured, teacher.predict_proba(PAIRS.reference))
    assert_close(model.predict_proba(KNOWN.measured), student.predict_proba(KNOWN.measured))
    assert model.score(KNOWN.measured, NAMES[KNOWN.labels]) > 0.6
    again = model.resolved().fit(PAIRS.measured, reference=PAIRS.reference)
    assert_close(again.predict_proba(KNOWN.measured), student.predict_proba(KNOWN.measured))


def test_a_class_that_no_pair_was_given_has_no_probability():
    rows = np.vstack([KNOWN.reference, KNOWN.reference[:30] + 30])
    labelled = rows, np.append(KNOWN.labels, np.full(30, -1))
    model = fc.CrossClassifier(classifier=fc.LinearClassifier(), rule="pseudo-label")
    model.fit(PAIRS.measured, reference=PAIRS.reference, labelled=labelled)
    assert model.classes_.tolist() == [-1, 0, 1, 2, 3]
    assert not model.predict_proba(KNOWN.measured)[:, 0].any()
    assert model.score(KNOWN.measured, KNOWN.labels) > 0.6


@pytest.mark.parametrize(
    "student", [None, fc.QuadraticClassifier(), fc.NeighborsClassifier(3)], ids=repr
)
def test_leave_one_out_equals_a_refit(student):
    y, model = NAMES[PAIRS.labels], fc.CrossClassifier(rule="pseudo-label", student=student)
    result = fc.leave_one_out(model, PAIRS.measured, y, **GIVEN)
    folds = fc.leave_out(model, PAIRS.measured, y, cv=[(np.arange(1, 80), np.array([0]))], **GIVEN)
    refit = clone(result.estimator).fit(
        PAIRS.measured[1:], y[1:], reference=PAIRS.reference[1:], labelled=GIVEN["labelled"]
    )
    assert result.path == "rank-one"
    for found in result, folds:
        assert_close(found.probabilities[:1], refit.predict_proba(PAIRS.measured[:1]))


def test_nested_parameters_reach_its_own_default_parts():
    model = fc.CrossClassifier().set_params(
        rule="pseudo-label", classifier__gamma=0.1, student__ridge=2.0
    )
    model.fit(PAIRS.measured, **GIVEN)
    assert (model.classifier_.gamma_, model.student_.ridge_) == (0.1, 2.0)
    teacher = LogisticRegression()
    model = fc.CrossClassifier(classifier=teacher, rule="pseudo-label").set_params(student__C=3)
    assert (teacher.C, model.student.C) == (1, 3)


def test_an_attribute_of_another_rule_names_that_rule():
    model = fc.CrossClassifier().fit(PAIRS.measured, PAIRS.labels, reference=PAIRS.reference)
    for name, rule in ("bridge_", "channel"), ("student_", "pseudo-label"):
        with pytest.raises(AttributeError, match=f"no {name}: fit one with rule='{rule}'"):
            getattr(model, name)


def test_the_student_is_given_the_groups():
    groups = np.arange(80) // 4
    model = fc.CrossClassifier(rule="pseudo-label").fit(PAIRS.measured, PAIRS.labels, groups=groups)
    student = fc.KernelRidgeClassifier().fit(PAIRS.measured, PAIRS.labels, groups=groups)
    assert_close(model.predict_proba(KNOWN.measured), student.predict_proba(KNOWN.measured))


def test_gaps_are_filled_though_nothing_is_screened():
    measured, y = PAIRS.measured.copy(), PAIRS.labels
    measured[::7, 2] = np.nan
    model = fc.CrossClassifier(classifier=fc.LinearClassifier(1.0), rule="pseudo-label")
    with fc.options(backend="c"):
        result = fc.leave_one_out(model, measured, y, reference=PAIRS.reference)
        fold = clone(result.estimator).fit(measured[1:], y[1:], reference=PAIRS.reference[1:])
        assert_close(result.probabilities[:1], fold.predict_proba(measured[:1]))


def test_a_class_that_no_grouped_pair_has_is_scored_too(rng):
    y = np.arange(240) % 3
    reference = rng.normal(size=(240, 4)) + 5 * np.eye(4)[y]
    measured, paired = reference + 0.3 * rng.normal(size=(240, 4)), np.flatnonzero(y[:120] < 2)
    model = fc.CrossClassifier(rule="pseudo-label").fit(
        measured[paired], y[paired], reference=reference[paired], groups=paired // 6,
        labelled=(reference[120:180], y[120:180]),
    )  # fmt: skip
    assert (model.decision_function(measured[180:]).argmax(axis=1) == y[180:]).mean() > 0.9
