"""A temperature for the channel's probabilities, from held-out pairs.

Gaussian classes in many dimensions are far too sure. Their log probabilities are divided by the one
number that best fits the pairs' labels, or else what the classifier says of their reference rows.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from fastcross.classifiers.blend.pooling import Pool, log_softmax, tempered_loss
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import ClassifierModel
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.rule import Rule
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.data.weights import weights_at
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.screening import Screening
from fastcross.linalg.whitening import UnsolvableError

_FOLDS, _ENOUGH_TESTS, _EM_STEPS = 5, 100, 5
_HOTTEST = 1e4
# The precision of the prior on the scores' size. It is weak, as a Gaussian's scores rightly run to hundreds.
_PRECISION = 1e-4
# A probability underflows near e⁻⁶⁰⁰. Up to this temperature, that stays below 1e-9.
_HIDES_UNDERFLOW = 29


@dataclass(frozen=True, eq=False)
class Tempered(ClassifierModel):
    classes: Array
    model: ClassifierModel
    temperature: float

    def best(self, rows: Rows) -> Array:
        return self.model.best(rows)

    def probabilities(self, rows: Rows) -> Array:
        return probabilities(self.model.log_probabilities(rows) / self.temperature)

    def log_probabilities(self, rows: Rows) -> Array:
        return log_softmax(self.model.log_probabilities(rows) / self.temperature)


def tempered(model: BridgedModel, temperature: float) -> BridgedModel:
    if temperature == 1:
        return model
    return replace(
        model, head=Tempered(model.classes, model.head, temperature), temperature=temperature
    )


def tempered_scorer(scorer: Scorer, temperature: float) -> Scorer:
    def score(rows: slice) -> FoldScores:
        shares, best, stable = scorer.score(rows)
        assert shares is not None
        if temperature > _HIDES_UNDERFLOW:
            stable = stable & shares.all(axis=(0, 2))
        return FoldScores(probabilities(np.log(shares) / temperature), best, stable)

    return scorer._replace(score=score)


def best_temperature(model: BridgedModel, resolved: Rule[Any], screening: Screening) -> float:
    """The temperature of least log loss on held-out pairs of the screening's subsets.

    Each fold is solved by the ``resolved`` rule, and folds are added until there are enough tests.
    """
    given = [screen.subset for screen in screening.of_pairs]
    subsets = [subset.repeated() or subset for subset in given]
    logs, targets = list[Array](), list[Array]()
    for fold in range(_FOLDS):
        tests, others, drawn = list[Batch](), list[Batch](), list[Batch]()
        for subset in subsets:
            kind = subset.judged
            subset = subset if kind.kept is None else subset[kind.kept]
            judging = subset.drawn()  # the folds take turns among the groups that have such rows
            turns = np.cumsum(np.bincount(kind.groups, judging) > 0) - 1
            held = turns[kind.groups] % _FOLDS == fold
            for batches, rows in (tests, held), (others, ~held), (drawn, held & judging):
                if rows.any():
                    labels = None if kind.labels is None else kind.labels[rows]
                    weights = weights_at(subset.weights, rows)
                    batches.append(
                        Batch(kind.views[0][rows], kind.views[-1][rows], labels, weights=weights)
                    )
        if not (tests and others) or sum(map(len, logs)) >= _ENOUGH_TESTS:
            break
        if screening.labelled and (kept := screening.labelled.subset).labels is not None:
            others[-1] = replace(others[-1], labelled=(kept.views[0], kept.labels))
        empty = resolved.start(model.sample.schemas, model.sample.one_view)
        with suppress(UnsolvableError):
            left = model.without(tests) if subsets == given else None
            without = resolved.solve(left or reduce(resolved.gather, others, empty))
            for test in drawn if len(without.classes) == len(model.classes) else ():
                logs.append(without.log_probabilities(test.measured))
                targets.append(_targets(model, test))
    if not logs:
        return 1.0
    scores = np.concatenate(logs)
    scores = np.maximum(scores, scores[np.isfinite(scores)].min())  # a prior may be 0
    return 1 / max(_sharpness(scores, np.concatenate(targets)), 1 / _HOTTEST)


def _sharpness(scores: Array, taught: Array) -> float:
    """The inverse temperature of ``scores``, against the class probabilities that were ``taught``.

    EM refines those targets with the scores themselves, as far as the two views err independently.
    """
    counts, zeros = taught.sum(axis=0) + 1, np.zeros(taught.shape[1])
    pool, targets = Pool(scores[None], taught, np.log(counts / counts.sum())), taught
    strength = pool.independence()
    for _ in range(_EM_STEPS if strength else 0):
        logs = log_softmax(tempered_loss(scores, targets, zeros, _PRECISION)[1] * scores)
        targets = pool.posteriors(logs, strength)[0]
    return tempered_loss(scores, targets, zeros, _PRECISION)[1]


def _targets(model: BridgedModel, pairs: Batch) -> Array:
    if pairs.labels is None:
        return model.classifier.probabilities(pairs.reference)
    return 1.0 * (np.asarray(pairs.labels)[:, None] == model.classes)
