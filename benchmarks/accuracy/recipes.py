"""What a user of scikit-learn would write instead. Their errors are cached, as they take long."""

import warnings

import numpy as np
from joblib import Memory
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.accuracy.tasks import split

cached = Memory(".cache", verbose=0).cache


def learners(words):
    """TF-IDF is not standardised, and is too wide for LDA."""
    scaler = StandardScaler(with_std=not words)
    found = {
        "SVC": make_pipeline(scaler, SVC(C=10)),
        "logistic": make_pipeline(scaler, LogisticRegression(C=100 if words else 1, max_iter=300)),
        "extra trees": ExtraTreesClassifier(200, random_state=0),
    }
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return found if words else found | {"LDA": make_pipeline(scaler, lda)}


@cached
def recipe_errors(task, direction, seed):
    """By (way, learner). The way "oracle" has the true labels of the pairs."""
    given, words, errors = split(task, direction, seed), task.data == "sib200", {}
    bridge = make_pipeline(StandardScaler(with_std=not words), RidgeCV(np.logspace(-3, 4, 15)))
    estimates = bridge.fit(given.measured, given.reference).predict(given.tests)
    with warnings.catch_warnings(action="ignore"):
        for name, learner in learners(words).items():
            teacher = clone(learner).fit(*given.labelled)
            errors["regress", name] = 1 - teacher.score(estimates, given.test_labels)
            for way, labels in (
                ("pseudo-label", teacher.predict(given.reference)),
                ("oracle", given.pair_labels),
            ):
                learnable = 1 < len(np.unique(labels)) < len(labels)
                student = clone(learner).fit(given.measured, labels) if learnable else None
                errors[way, name] = (
                    1 - student.score(given.tests, given.test_labels) if student else 1.0
                )
    return errors
