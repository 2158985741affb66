"""Which downdates each estimator needs, joined into a function of a block of left-out rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcross.estimators.base import Classifier
from fastcross.estimators.cross import CrossClassifier, framed
from fastcross.estimators.gaussian import GaussianClassifier
from fastcross.estimators.neighbors import NeighborsClassifier, vote
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import LEAST_KEPT, NoShortcutError
from fastcross.evaluation.rank_one.bridges import Base, along, canonical_folds
from fastcross.evaluation.rank_one.classes import Counts, GainChange, GaussianFolds, SphericalFolds
from fastcross.evaluation.rank_one.projected import ProjectedFolds
from fastcross.kernels.projection import Chain
from fastcross.kernels.search import top_k
from fastcross.statistics.bridges import Canonical
from fastcross.statistics.discriminants import probabilities
from fastcross.statistics.moments import Moments
from fastcross.statistics.sample import Sample
from fastcross.validation import Array, Rows


class Held(NamedTuple):
    """Held-out results. The first axis is for variants of the model that share the work."""

    probabilities: Array | None  # (variants, folds, classes)
    best: Array  # (variants, folds)
    certain: Array  # (folds,)

    @classmethod
    def of(cls, scores: Array, certain: Array) -> "Held":
        stack = scores if scores.ndim == 3 else scores[None]
        shares = probabilities(stack)
        return cls(shares, shares.argmax(axis=2), certain & np.isfinite(shares[..., 0]).all(axis=0))


class Scorer(NamedTuple):
    score: Callable[[slice], Held]
    items: int  # about how many numbers a fold needs at once
    threads: int | None = None


Points = Callable[[slice], tuple[Array, Array]]  # held-out points, and which are certain


def scorer_for(problem: Problem, sizes: Sequence[int] | None = None) -> Scorer:
    """``sizes`` asks for a variant with each of these numbers of canonical components."""
    fitted, measured, reference = problem.fitted, problem.measured, problem.reference
    if not isinstance(fitted, CrossClassifier):
        return _in_fixed_space(problem, fitted, None, lambda rows: measured[rows])
    plan, solution = fitted._plan(), fitted.bridge_._solution
    if plan.frozen_bridge:
        return _with_frozen_bridge(problem, fitted)
    whole = fitted.bridge_._pca() == (None, None)
    truncated = isinstance(solution, Canonical)
    if plan.rule == "estimate" and not plan.canonical and not sizes:
        points = (
            _regressed(problem, fitted) if whole and not truncated else _decoded(problem, fitted)
        )
        sources = None if plan.frozen_classifier else lambda rows: reference[rows]
        scorer = _in_fixed_space(problem, fitted.classifier_, points, sources)
        return (
            scorer
            if whole and not truncated
            else scorer._replace(items=_bridge_items(fitted) + scorer.items)
        )
    if plan.frozen_classifier or not plan.gaussian:
        raise NoShortcutError
    if plan.rule == "channel" and fitted.classifier_._model.spherical:
        raise NoShortcutError  # the fold's variance changes the covariance in every direction
    if whole and not truncated:
        return (_through_channel if plan.rule == "channel" else _refitted)(problem, fitted)
    if plan.canonical or plan.rule == "channel":
        return _in_fold_space(problem, fitted, sizes)
    raise NoShortcutError


def counts_of(classifier: Any) -> Counts:
    return Counts(classifier._model, getattr(classifier, "priors", False) is None)


def base_moments(sample: Sample, base: Base, pooled: bool) -> Moments:
    chain = Chain(base.view.encoder(base.weights))
    return sample.mapped(chain, "pooled" if pooled else "full").as_moments()


def _bridge_items(fitted: CrossClassifier) -> int:
    solution = fitted._channel or fitted.bridge_._solution
    views = solution.measured, solution.reference
    if fitted.bridge_._pca() == (None, None):
        return 3 * max(len(view.scatter) for view in views) * len(solution.correlations)
    return (
        4 * max(len(view.scatter) for view in views) * max(view.whitener.shape[1] for view in views)
    )


def _in_fixed_space(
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


def _with_frozen_bridge(problem: Problem, fitted: CrossClassifier) -> Scorer:
    plan, measured, reference = fitted._plan(), problem.measured, problem.reference
    if plan.frozen_classifier:
        judge = _frozen_judge(fitted)
        return Scorer(lambda rows: judge(measured[rows]), measured.shape[1], 1)
    if plan.rule == "refit":
        return _in_fixed_space(
            problem, fitted.classifier_, None, lambda rows: fitted._front(measured[rows])
        )
    if plan.rule == "estimate":
        to_space = fitted.bridge_._solution.to_u if plan.canonical else Chain()
        return _in_fixed_space(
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


def _regressed(problem: Problem, fitted: CrossClassifier) -> Points:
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


def _decoded(problem: Problem, fitted: CrossClassifier) -> Points:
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


def _through_channel(problem: Problem, fitted: CrossClassifier) -> Scorer:
    """The regression of y on x loses a pair, so every class's covariance changes by rank 2 or 3."""
    channel, n = fitted._channel, problem.count
    assert channel
    measured, reference = (
        Base(channel.measured, problem.measured),
        Base(channel.reference, problem.reference),
    )
    if n < 3:
        raise NoShortcutError
    gain = measured.weights.T @ channel.cross @ reference.weights
    noise = (np.eye(len(gain)) - gain @ gain.T) / (n - 2)
    means, covariances = fitted.classifier_._model.along(
        channel.reference.encoder(reference.weights)
    )
    folds = GaussianFolds(
        counts_of(fitted.classifier_), means, covariances, gain, noise, gain_changes=True
    )

    def score(rows: slice) -> Held:
        y, x = measured[rows], reference[rows]
        free, explained = reference.free_share(x), x @ gain.T
        error = (y - explained) / free[:, None]
        points = measured.c * y - (explained - error * np.vecdot(x, x)[:, None]) / (n - 1)
        certain = np.minimum(free, measured.free_share(y)) > LEAST_KEPT
        points[~certain] = error[~certain] = 0
        scores, kept = folds.scores(
            points, x, problem.codes[rows], GainChange(error, x, free / (n - 2))
        )
        return Held.of(scores, certain & kept)

    return Scorer(score, max(gain.shape) + 4 * len(means))


def _refitted(problem: Problem, fitted: CrossClassifier) -> Scorer:
    """The classes of the estimates are those of y under a gain that loses a pair."""
    solution, model, counts = (
        fitted.bridge_._solution,
        fitted.classifier_._model,
        counts_of(fitted.classifier_),
    )
    base, view = Base(solution.measured, problem.measured), solution.reference
    if fitted._classes is None or (view.span and (np.ndim(model.ridge) or not counts.pooled)):
        raise NoShortcutError
    classes = base_moments(fitted._classes, base, counts.pooled)
    ridge = np.broadcast_to(model.ridge, len(view.scatter))
    varying = (view.scatter.diagonal() > 0) | (ridge > 0)
    gain = solution.factors[1][varying]
    folds: GaussianFolds | SphericalFolds
    if model.spherical:
        folds = SphericalFolds(counts, classes.means, gain, classes.scatter[0])
    else:
        covariances = classes.scatter / counts.divisors[:, None, None]
        folds = GaussianFolds(
            counts, classes.means, covariances, gain, 0.0, np.diag(ridge[varying]), True
        )
    squares = view.scatter.diagonal()[varying]

    def score(rows: slice) -> Held:
        y = base[rows]
        x = (view.span.coordinates[rows] if view.span else problem.reference[rows] - view.origin)[
            :, varying
        ]
        free, explained = base.free_share(y), y @ gain.T
        certain = (free > LEAST_KEPT) & (base.c * x**2 <= (1 - LEAST_KEPT) * squares).all(axis=1)
        error = np.where(certain[:, None], (x - explained) / free[:, None], 0)
        points = explained - error * np.vecdot(y, y)[:, None]
        scores, kept = folds.scores(points, y, problem.codes[rows], GainChange(error, y, 0.0))
        scores -= model.empty_scores(len(gain), counts.fold_divisors(problem.codes[rows]))
        return Held.of(scores, certain & kept)

    return Scorer(score, max(gain.shape) + 4 * len(classes.means))


def _in_fold_space(
    problem: Problem, fitted: CrossClassifier, sizes: Sequence[int] | None
) -> Scorer:
    """The classes are judged in each fold's own canonical variates."""
    plan, model, counts = fitted._plan(), fitted.classifier_._model, counts_of(fitted.classifier_)
    solution, n = fitted._channel or fitted.bridge_._solution, problem.count
    components = len(solution.correlations)
    bridges = canonical_folds(
        solution, problem.measured, problem.reference, components, fitted.bridge_._pca()
    )
    base = bridges.measured if plan.rule == "refit" else bridges.reference
    if plan.canonical and fitted._classes:
        classes = base_moments(fitted._classes, base, counts.pooled)
        folds = ProjectedFolds(counts, classes.means, classes.scatter, model.ridge)
    else:
        means, covariances = model.along(base.view.encoder(base.weights))
        folds = ProjectedFolds(counts, means, covariances * counts.divisors[:, None, None], 0.0)

    def score(rows: slice) -> Held:
        fold, noise = bridges(rows), np.zeros((1, 1))
        weights, sources = (
            (fold.estimate_weights(), fold.y) if plan.rule == "refit" else (fold.weights, fold.x)
        )
        points = fold.estimate
        if plan.rule == "channel":  # v / ρ is u plus noise of variance (1 - ρ²) / ρ²
            points, noise = points / fold.squared_correlations, 1 / fold.squared_correlations - 1
        points = points - along(sources, weights) / (n - 1)
        scores, certain = folds.scores(
            weights, points, sources, problem.codes[rows], sizes or [components], noise
        )
        return Held.of(scores, certain & fold.certain)

    per_class = components * (1 if model.spherical else components)
    return Scorer(score, _bridge_items(fitted) + len(counts.counts) * per_class)
