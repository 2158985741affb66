"""Scorers for a classifier whose space is the same in all folds: it judges held-out points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcross.bridges.downdates import RegressionFolds, along, canonical_folds
from fastcross.classifiers.class_folds import GaussianFolds, SphericalFolds
from fastcross.classifiers.neighbors import NeighborsClassifier, vote
from fastcross.cross.classifier import CrossClassifier, is_native
from fastcross.data.arrays import Array, Rows
from fastcross.data.tables import framed
from fastcross.evaluation.literal import predicted
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.held import Held, Scorer, counts_of
from fastcross.kernels.projection import Chain
from fastcross.kernels.search import top_k

Points = Callable[[slice], tuple[Array, Array]]  # held-out points, and which are stable
Sources = Callable[[slice], Rows]  # the rows that the classifier was trained on
Judge = Callable[[slice, Array], Held]  # of the points of some folds


def on_own_rows(problem: Problem, classifier: Any, sources: Sources) -> Scorer:
    """The classifier judges each row that it loses."""
    judge = _judge(problem, classifier, None)
    items = classifier.n_features_in_ + 2 * len(classifier.classes_)
    return Scorer(lambda rows: judge(rows, np.asarray(sources(rows))), items)


def on_estimates(
    problem: Problem, classifier: Any, points: Points, sources: Sources | None
) -> Scorer:
    """The classifier judges ``points``. It loses the rows ``sources``; without them it is frozen."""
    judge = _frozen_judge(classifier) if sources is None else _judge(problem, classifier, sources)

    def score(rows: slice) -> Held:
        tested, stable = points(rows)
        tested[~stable] = 0
        return judge(rows, tested).only_where(stable)

    width = getattr(classifier, "n_features_in_", problem.reference.shape[1])
    return Scorer(score, width + 2 * len(classifier.classes_), _threads_for(classifier))


def _threads_for(classifier: Any) -> int | None:
    return None if is_native(classifier) else 1  # another library may not be thread-safe


def _frozen_judge(classifier: Any) -> Judge:
    def judge(_: slice, points: Array) -> Held:
        if is_native(classifier):
            shares = classifier._probabilities(points)
            return Held.sure(shares, shares.argmax(axis=1))
        rows = framed(points, getattr(classifier, "feature_names_in_", None))
        predictions, probabilities, classes = predicted(classifier, rows)
        order = np.argsort(classes)
        return Held.sure(probabilities, order[np.searchsorted(classes, predictions, sorter=order)])

    return judge


def _judge(problem: Problem, classifier: Any, sources: Sources | None) -> Judge:
    """Without ``sources``, the points are themselves the rows that the classifier loses."""
    if isinstance(classifier, NeighborsClassifier):
        return _neighbours_judge(classifier)
    counts, model = counts_of(classifier), classifier._model
    folds: SphericalFolds | GaussianFolds
    if model.spherical:
        supported, front, folds = None, Chain(), SphericalFolds(counts, model.means)
    else:
        supported = model.in_support()
        front = supported.front
        folds = GaussianFolds(counts, supported.means, supported.covariances)

    def judge(rows: slice, points: Array) -> Held:
        codes, inside = problem.codes(rows), np.asarray(front(points), np.float64)
        left_out = inside if sources is None else np.asarray(front(sources(rows)))
        scores, stable = folds.scores(inside, left_out, codes)
        if supported and supported.remainder:
            scores += supported.remainder.scores(points, inside, counts.fold_divisors(codes))
        if supported and model.rank:
            scores -= model.empty_scores(supported.width, counts.fold_divisors(codes))
        return Held.of(scores, stable)

    return judge


def _neighbours_judge(classifier: NeighborsClassifier) -> Judge:
    """Find one neighbour more, and drop the row itself, or else the farthest."""
    k = classifier.k_
    if k >= len(classifier._gallery):
        raise NoShortcutError

    def judge(rows: slice, points: Array) -> Held:
        found = top_k(points, classifier._gallery, k + 1)[1]
        others = found != np.arange(rows.start, rows.stop)[:, None]
        others[others.all(axis=1), k] = False
        shares = vote(classifier._codes[found[others].reshape(-1, k)], len(classifier.classes_))
        return Held.sure(shares, shares.argmax(axis=1))

    return judge


def with_frozen_bridge(problem: Problem, fitted: CrossClassifier) -> Scorer:
    plan, measured, reference = fitted._plan(), problem.measured, problem.reference
    if plan.frozen_classifier:
        judge = _frozen_judge(fitted)
        items = measured.shape[1] + len(fitted.classes_)
        return Scorer(lambda rows: judge(rows, measured[rows]), items, _threads_for(fitted))

    def estimates(rows: slice) -> tuple[Array, Array]:
        return fitted._front(measured[rows]), np.ones(rows.stop - rows.start, bool)

    if plan.rule == "refit":
        return on_own_rows(problem, fitted.classifier_, lambda rows: estimates(rows)[0])
    if plan.rule == "estimate":
        to_space = fitted.bridge_._solution.to_u if plan.canonical else Chain()
        return on_estimates(
            problem, fitted.classifier_, estimates, lambda rows: to_space(reference[rows])
        )
    channel, model = fitted._channel, fitted.classifier_._model
    if channel is None or model.spherical:
        raise NoShortcutError
    rho = channel.correlations
    means, covariances = channel.classes_in_u(model, plan.canonical)
    counts = counts_of(fitted.classifier_)
    folds = GaussianFolds(counts, means, covariances, np.diag(rho), np.diag(1 - rho**2))

    def score(rows: slice) -> Held:
        v, u = channel.to_v(measured[rows]), channel.to_u(reference[rows])
        return Held.of(*folds.scores(v, u, problem.codes(rows)))

    return Scorer(score, len(rho) + 2 * len(means))


def regressed(problem: Problem, fitted: CrossClassifier) -> Points:
    """LMMSE without PCA: each fold's estimate."""
    solution = fitted.bridge_._solution
    folds = RegressionFolds(solution, problem.measured, problem.reference)
    decoder = solution.reference.decoder(solution.factors[1])

    def points(rows: slice) -> tuple[Array, Array]:
        y, _, free, stable = folds(rows)
        x = np.asarray(problem.reference[rows])
        return x - (x - decoder(y)) / free[:, None], stable

    return points


def decoded(problem: Problem, fitted: CrossClassifier) -> Points:
    """CCA, or LMMSE with PCA: each fold's estimate, mapped back to the reference view."""
    bridge = fitted.bridge_
    components = getattr(bridge, "n_components_", None)
    folds = canonical_folds(
        bridge._solution, problem.measured, problem.reference, components, bridge._pca()
    )
    decoder = folds.reference.view.decoder(folds.reference.directions)

    def points(rows: slice) -> tuple[Array, Array]:
        fold = folds(rows)
        centred = along(fold.estimate, fold.loadings().mT) if components else fold.regressed
        return decoder(centred - fold.x / (problem.count - 1)), fold.stable

    return points
