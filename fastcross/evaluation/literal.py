"""Folds of any estimator, by calling its ``fit``."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from fastcross.classifiers.model import Outcome
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, Fold, read_labelled
from fastcross.data.pairing import aligned
from fastcross.data.rows import as_rows
from fastcross.data.sources import computed
from fastcross.evaluation.problem import check_values
from fastcross.evaluation.relatives import Relatives
from fastcross.part import tags_of

Arguments = dict[str, Data]  # keywords for ``fit``


def literal_outcomes(
    estimator: BaseEstimator,
    X: Any,
    y: Data,
    arguments: Arguments,
    folds: Iterable[Fold],
    n_jobs: int | None,
) -> Iterator[Outcome]:
    """Clone, fit and predict for each fold, through joblib."""
    (X,) = indexable(X)  # some sparse formats cannot give rows
    run = Parallel(n_jobs, return_as="generator")
    return run(delayed(_outcome)(estimator, X, y, arguments, fold) for fold in folds)


def _outcome(estimator: BaseEstimator, X: Any, y: Any, arguments: Arguments, fold: Fold) -> Outcome:
    train = fold.training_rows(len(y))
    arguments = _fold_arguments(arguments, fold, train)
    training, tested = _safe_indexing(X, train), _safe_indexing(X, fold.test)
    if (tags := tags_of(estimator)) and tags.input_tags.pairwise:
        if np.shape(X) != (len(y), len(y)):
            raise ValueError(f"a precomputed kernel must be square, but X has shape {np.shape(X)}")
        training, tested = (_safe_indexing(rows, train, axis=1) for rows in (training, tested))
    return Outcome.of(fit_clone(estimator, training, _safe_indexing(y, train), arguments), tested)


def _fold_arguments(arguments: Arguments, fold: Fold, train: Array) -> Arguments:
    """Cut to the rows that ``train`` the fold."""
    per_row = arguments.keys() & {"reference", "groups", "sample_weight"}
    arguments = arguments | {name: _safe_indexing(arguments[name], train) for name in per_row}
    if len(fold.withheld_labelled):
        rows, names = cast(tuple[Data, Data], arguments.pop("labelled"))
        rows, names = aligned(rows=computed(rows), labels=computed(names))
        kept = np.delete(np.arange(len(names)), fold.withheld_labelled)
        if len(kept):
            arguments["labelled"] = _safe_indexing(rows, kept), _safe_indexing(names, kept)
    return arguments


def relatives_of(X: Data, labels: Array, reference: Data, labelled: Data) -> Relatives | None:
    """None also for texts, missing values and whatever else only a pipeline can read."""
    try:
        check_values(X=X, reference=reference)
        rows = as_rows(X, "X")
        extra = None if labelled is None else read_labelled(labelled, "labelled")
        target = rows if reference is None else as_rows(reference, "reference")
    except (ValueError, TypeError):
        return None
    return Relatives.of(Batch(rows, target, labels, extra))


def fit_clone(estimator: BaseEstimator, X: Data, y: Data, arguments: Arguments) -> Any:
    """A pipeline passes ``reference`` on only while scikit-learn's metadata routing is enabled."""
    with config_context(enable_metadata_routing=True if arguments else None):
        return clone(estimator).fit(X, y, **arguments)
