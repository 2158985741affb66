"""Scorers for classes that move with each fold's bridge."""

from collections.abc import Sequence

import numpy as np

from fastcross.bridges.downdates import Base, RegressionFolds, along, canonical_folds
from fastcross.classifiers.class_folds import Counts, GainChange, GaussianFolds, SphericalFolds
from fastcross.classifiers.projected_folds import ProjectedFolds
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import LEAST_KEPT, NoShortcutError
from fastcross.evaluation.rank_one.held import Held, Scorer, bridge_items, counts_of
from fastcross.kernels.projection import Chain
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample


def base_moments(sample: Sample, base: Base, pooled: bool) -> Moments:
    chain = Chain(base.view.encoder(base.weights))
    return sample.mapped(chain, "pooled" if pooled else "full").as_moments()


def _items(gain: Array, counts: Counts) -> int:
    """Classes count for little, as each has a fixed cost in every block of folds."""
    return 2 * sum(gain.shape) + 4 * len(counts.counts)


def through_channel(problem: Problem, fitted: CrossClassifier) -> Scorer:
    """The regression of y on x loses a pair, so every class's covariance changes by rank 2 or 3."""
    channel, n = fitted._channel, problem.count
    assert channel
    if n < 3:
        raise NoShortcutError
    measured = Base(channel.measured, problem.measured)
    reference = Base(channel.reference, problem.reference)
    gain = measured.weights.T @ channel.cross @ reference.weights
    noise = (np.eye(len(gain)) - gain @ gain.T) / (n - 2)
    counts = counts_of(fitted.classifier_)
    means, covariances = counts.model.along(channel.reference.encoder(reference.weights))
    folds = GaussianFolds(counts, means, covariances, gain, noise, gain_changes=True)

    def score(rows: slice) -> Held:
        y, x = measured[rows], reference[rows]
        free, explained = reference.free_share(x), x @ gain.T
        error = (y - explained) / free[:, None]
        # y less the fold's intercept, as both of the fold's means move by -1 / (n - 1) of the pair
        points = measured.c * y - (explained - error * np.vecdot(x, x)[:, None]) / (n - 1)
        stable = np.minimum(free, measured.free_share(y)) > LEAST_KEPT
        points[~stable] = error[~stable] = 0
        change = GainChange(error, x, free / (n - 2))
        scores, kept = folds.scores(points, x, problem.codes(rows), change)
        return Held.of(scores, stable & kept)

    return Scorer(score, _items(gain, counts))


def refitted(problem: Problem, fitted: CrossClassifier) -> Scorer:
    """The classes of the estimates are those of y under a gain that loses a pair."""
    solution, counts = fitted.bridge_._solution, counts_of(fitted.classifier_)
    model, view = counts.model, solution.reference
    if fitted._classes is None or (view.span and (np.ndim(model.ridge) or not counts.pooled)):
        raise NoShortcutError
    wide_folds = problem.count - 1 <= problem.measured.shape[1]
    if wide_folds and model.ridge_rows and not counts.pooled and len(view.scatter) >= solution.rank:
        raise NoShortcutError  # the directions that no estimate takes differ from fold to fold
    bridges = RegressionFolds(solution, problem.measured, problem.reference)
    classes = base_moments(fitted._classes, bridges.measured, counts.pooled)
    ridge = np.broadcast_to(model.ridge, len(view.scatter))
    varying = (view.scatter.diagonal() > 0) | (ridge > 0)
    gain = solution.factors[1][varying]
    folds: GaussianFolds | SphericalFolds
    if model.spherical:
        folds = SphericalFolds(counts, classes.means, gain, classes.scatter[0])
    else:
        covariances = classes.scatter / counts.divisors[:, None, None]
        ridges = np.diag(ridge[varying])
        folds = GaussianFolds(
            counts, classes.means, covariances, gain, 0.0, ridges, gain_changes=True
        )

    def score(rows: slice) -> Held:
        y, x, free, stable = bridges(rows)
        codes, explained = problem.codes(rows), y @ gain.T
        error = np.where(stable[:, None], (x[:, varying] - explained) / free[:, None], 0)
        change = GainChange(error, y, 0.0)
        scores, kept = folds.scores(explained + change.of_gain(y), y, codes, change)
        scores -= model.empty_scores(len(gain), counts.fold_divisors(codes))
        return Held.of(scores, stable & kept)

    return Scorer(score, _items(gain, counts))


def in_fold_space(problem: Problem, fitted: CrossClassifier, sizes: Sequence[int] | None) -> Scorer:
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
        fold, noise = bridges(rows), None
        points, weights, sources = fold.estimate, fold.weights, fold.x
        if plan.rule == "refit":
            weights, sources = fold.estimate_weights(), fold.y
        if plan.rule == "channel":  # v / ρ is u plus noise of variance (1 - ρ²) / ρ²
            points, noise = points / fold.squared_correlations, 1 / fold.squared_correlations - 1
        points = points - along(sources, weights) / (n - 1)
        scores, stable = folds.scores(
            weights, points, sources, problem.codes(rows), sizes or [components], noise
        )
        return Held.of(scores, stable & fold.stable)

    per_class = components * (1 if model.spherical else components)
    return Scorer(score, bridge_items(fitted) + len(counts.counts) * per_class)
