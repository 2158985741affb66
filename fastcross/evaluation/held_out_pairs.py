"""What a cross classifier says of pairs that it has not seen, beside the best guess at their classes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from fastcross.cross.bridged import BridgedModel
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.ensemble.rule import EnsembleModel
from fastcross.cross.rule import CrossModel, HeldOutPairs, Rule
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.choice import Judged
from fastcross.linalg.screening import Screen, Screening

_FOLDS = 10
Labelled = tuple[Rows, Array]


class Tests(NamedTuple):
    predictions: Array  # the index of each test's predicted class
    targets: Array  # (tests, classes): the probability that each is its true class
    groups: Array  # tests that share a code are not independent


def keeps_pairs(fitted: CrossClassifier) -> bool:
    """Whether it has pairs to hold out, and a classifier that can judge their reference rows."""
    if isinstance(fitted.model_, EnsembleModel):
        return True
    rule = fitted.model_.rule
    unpaired = rule.bridge.frozen and fitted.model_.sample.one_view
    return hasattr(fitted, "screening_") and not (
        unpaired or (rule.canonical and rule.classifier.frozen)
    )


def held_out_tests(
    fitted: CrossClassifier, labelled: Labelled | None, labelled_measured: Labelled | None
) -> Tests:
    """Of the ``labelled_measured`` rows, or else of the pairs, which ``labelled`` rows may judge."""
    model, classes = fitted.model_, np.sort(fitted.classes_)
    if isinstance(model, EnsembleModel) and not (labelled or labelled_measured):
        pairs = model.held_out
        return Tests(pairs.probabilities.argmax(axis=1), pairs.targets, pairs.groups)
    kinds = [screen.subset.judged for screen in fitted.screening_.of_pairs]
    if labelled_measured:
        rows, targets = np.asarray(labelled_measured[0]), labelled_measured[1][:, None] == classes
        groups = np.unique(row_hashes([rows]), return_inverse=True)[1]
    elif not labelled and all(kind.labels is not None for kind in kinds):
        rows, targets, groups = kinds[0].views[0], np.c_[kinds[0].labels] == classes, kinds[0].codes
    else:
        _, targets, _, groups, hashes = _judged_by_ensemble(model, fitted.screening_, labelled)
        rows = np.concatenate([screen.subset.views[0] for screen in fitted.screening_.of_pairs])
        rows = rows[_positions(hashes, row_hashes([rows]))]
    return Tests(np.searchsorted(classes, _predictions(fitted, kinds, rows)), 1.0 * targets, groups)


def _judged_by_ensemble(
    model: CrossModel, screening: Screening, labelled: Labelled | None
) -> HeldOutPairs:
    """The ensemble's guess at a pair's class is the best that we have, whatever the rule."""
    part, teacher = model.rule.classifier, None
    if labelled:
        screening = replace(
            screening, labelled=Screen.after(None, (), [labelled[0]], labelled[1], None, 0)[0]
        )
    elif part.frozen:
        teacher = FrozenEstimator(part.estimator)
    rule = CrossClassifier(classifier=teacher).solver()
    subsets = [screen.subset for screen in screening.of_pairs]
    sample = _gathered(
        rule, model, screening, (Batch(s.views[0], s.views[-1], s.labels) for s in subsets)
    )
    ensemble = rule.solve(rule.with_subsets(sample, screening))
    assert isinstance(ensemble, EnsembleModel)
    return ensemble.held_out


def _predictions(fitted: CrossClassifier, kinds: list[Judged], rows: Array) -> Array:
    """Each measured row's class, by a model that has seen neither its pair nor that pair's copies."""
    model, rule = fitted.model_, fitted.resolved().solver()
    folds = [kind.groups % _FOLDS for kind in kinds]
    found = _positions(
        row_hashes([rows]), np.concatenate([row_hashes(kind.views[:1]) for kind in kinds])
    )
    row_folds = np.where(found < 0, -1, np.concatenate(folds)[found])
    predictions = np.empty(len(rows), model.classes.dtype)

    def batches(held_out: bool, fold: int) -> Iterator[Batch]:
        for kind, codes in zip(kinds, folds, strict=True):
            if (some := (codes == fold) == held_out).any():
                views = [view[some] for view in kind.views]
                yield Batch(views[0], views[-1], None if kind.labels is None else kind.labels[some])

    for fold in np.unique(row_folds).tolist():
        without = model
        if fold >= 0:  # by subtraction if that can be, as the kept pairs may be few of many
            sample = model.without(batches(True, fold)) if isinstance(model, BridgedModel) else None
            without = rule.solve(
                sample or _gathered(rule, model, fitted.screening_, batches(False, fold))
            )
        predictions[row_folds == fold] = without.predictions(rows[row_folds == fold])
    return predictions


def _gathered(
    rule: Rule[Any], model: CrossModel, screening: Screening, pairs: Iterable[Batch]
) -> Any:
    """A rule's sample of these pairs, and of the labelled rows that were kept."""
    *batches, last = pairs
    if screening.labelled and (kept := screening.labelled.subset).labels is not None:
        last = replace(last, labelled=(kept.views[0], kept.labels))
    return reduce(
        rule.gather, [*batches, last], rule.start(model.sample.schemas, model.sample.one_view)
    )


def _positions(wanted: Array, hashes: Array) -> Array:
    """Where each wanted hash stands among the others, or -1."""
    order = np.argsort(hashes)
    found = order[np.minimum(np.searchsorted(hashes, wanted, sorter=order), len(order) - 1)]
    return np.where(hashes[found] == wanted, found, -1)
