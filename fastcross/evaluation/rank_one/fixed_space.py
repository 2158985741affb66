"""Scorers for a classifier whose space is the same in all folds: it judges held-out points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcross.estimators.base import Classifier
from fastcross.estimators.cross import CrossClassifier, framed
from fastcross.estimators.gaussian import GaussianClassifier
from fastcross.estimators.neighbors import NeighborsClassifier, vote
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import LEAST_KEPT, NoShortcutError
from fastcross.evaluation.rank_one.bridges import Base, along, canonical_folds
from fastcross.evaluation.rank_one.classes import GaussianFolds, SphericalFolds
from fastcross.evaluation.rank_one.held import Held, Scorer, counts_of
from fastcross.kernels.projection import Chain
from fastcross.kernels.search import top_k
from fastcross.validation import Array, Rows

Points = Callable[[slice], tuple[Array, Array]]  # held-out points, and which are certain


def in_fixed_space(
    problem: Problem,
    classifier: Any,
    points: Points | None,
    sources: Callable[[slice], Rows] | None,
) -> Scorer:
    """The classifier loses the rows ``sources``, unless it is frozen, and judges ``points``."""
    judge = _frozen_judge(classifier) if sources is None else _judge(classifier)

    def score(rows: slice) -> Held:
        left_out = None if sources is None else np.asarray(sources(rows))
        if points is None:
            return judge(left_out, left_out, problem.codes[rows], rows)
        tested, certain = points(rows)
        tested[~certain] = 0
        held = judge(tested, left_out, problem.codes[rows], rows)
        return held._replace(certain=held.certain & certain)

    width = (
        classifier.n_features_in_
        if isinstance(classifier, Classifier)
        else problem.reference.shape[1]
    )
    threads = None if isinstance(classifier, Classifier) else 1  # others may not be thread-safe
    return Scorer(score, width + 2 * len(classifier.classes_), threads)


def _frozen_judge(classifier: Any) -> Callable[..., Held]:
    def judge(points: Array, *_: Any) -> Held:
        rows = framed(points, getattr(classifier, "feature_names_in_", None))
        order = np.argsort(classifier.classes_)
        best = order[np.searchsorted(classifier.classes_, classifier.predict(rows), sorter=order)]
        shares = (
            classifier.predict_proba(rows)[None] if hasattr(classifier, "predict_proba") else None
        )
        return Held(shares, best[None], np.ones(len(best), bool))

    return judge


def _judge(classifier: Any) -> Callable[..., Held]:
    if isinstance(classifier, NeighborsClassifier):
        return _neighbours_judge(classifier)
    assert isinstance(classifier, GaussianClassifier)
    counts, model = counts_of(classifier), classifier._model
    if model.spherical:
        spherical = SphericalFolds(counts, model.means)
        return lambda points, sources, codes, _: Held.of(*spherical.scores(points, sources, codes))
    front, means, covariances, remainder = model.in_support()
    folds = GaussianFolds(counts, means, covariances)

    def judge(points: Array, sources: Array, codes: Array, _: slice) -> Held:
        inside = np.asarray(front(points), np.float64)
        scores, certain = folds.scores(
            inside, inside if points is sources else front(sources), codes
        )
        if remainder:
            scores += remainder.scores(points, inside, counts.fold_divisors(codes))
        if model.rank:
            width = inside.shape[1] + (remainder.features if remainder else 0)
            scores -= model.empty_scores(width, counts.fold_divisors(codes))
        return Held.of(scores, certain)

    return judge


def _neighbours_judge(classifier: NeighborsClassifier) -> Callable[..., Held]:
    k = classifier.k_
    if k >= len(classifier._gallery):
        raise NoShortcutError

    def judge(points: Array, _sources: Array, _codes: Array, rows: slice) -> Held:
        found = top_k(points, classifier._gallery, k + 1)[1]
        others = found != np.arange(rows.start, rows.stop)[:, None]
        others[others.all(axis=1), k] = False
        shares = vote(classifier._codes[found[others].reshape(-1, k)], len(classifier.classes_))
        return Held(shares[None], shares.argmax(axis=1)[None], np.ones(len(shares), bool))

    return judge


def with_frozen_bridge(problem: Problem, fitted: CrossClassifier) -> Scorer:
    plan, measured, reference = fitted._plan(), problem.measured, problem.reference
    if plan.frozen_classifier:
        judge = _frozen_judge(fitted)
        return Scorer(lambda rows: judge(measured[rows]), measured.shape[1], 1)
    if plan.rule == "refit":
        return in_fixed_space(
            problem, fitted.classifier_, None, lambda rows: fitted._front(measured[rows])
        )
    if plan.rule == "estimate":
        to_space = fitted.bridge_._solution.to_u if plan.canonical else Chain()
        return in_fixed_space(
            problem,
            fitted.classifier_,
            lambda rows: (fitted._front(measured[rows]), np.ones(rows.stop - rows.start, bool)),
            lambda rows: to_space(reference[rows]),
        )
    channel, model = fitted._channel, fitted.classifier_._model
    if channel is None or model.spherical:
        raise NoShortcutError
    rho = channel.correlations
    means, covariances = channel.classes_in_u(model, plan.canonical)
    folds = GaussianFolds(
        counts_of(fitted.classifier_), means, covariances, np.diag(rho), np.diag(1 - rho**2)
    )

    def score(rows: slice) -> Held:
        v, u = channel.to_v(measured[rows]), channel.to_u(reference[rows])
        return Held.of(*folds.scores(v, u, problem.codes[rows]))

    return Scorer(score, len(rho) + 2 * len(means))


def regressed(problem: Problem, fitted: CrossClassifier) -> Points:
    """LMMSE: with leverage h and residual e, the held-out estimate is x - e / (1 - h)."""
    solution = fitted.bridge_._solution
    base, view = Base(solution.measured, problem.measured), solution.reference
    decoder, squares = view.decoder(solution.factors[1]), view.scatter.diagonal()

    def points(rows: slice) -> tuple[Array, Array]:
        y, x = base[rows], np.asarray(problem.reference[rows])
        free = base.free_share(y)
        centred = view.span.coordinates[rows] if view.span else x - view.origin
        giant = (base.c * centred**2 > (1 - LEAST_KEPT) * squares).any(axis=1)
        return x - (x - decoder(y)) / free[:, None], (free > LEAST_KEPT) & ~giant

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
        return decoder(centred - fold.x / (problem.count - 1)), fold.certain

    return points
