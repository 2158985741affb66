"""Folds of any estimator, by calling its ``fit``."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from fastcross.data.arrays import Array
from fastcross.evaluation.folds import Fold
from fastcross.evaluation.table import Outcome

Arguments = dict[str, Any]  # keywords for ``fit``


def literal_outcomes(
    estimator: Any,
    X: Any,
    y: Array,
    arguments: Arguments,
    folds: Iterable[Fold],
    n_jobs: int | None,
) -> Iterator[Outcome]:
    """Clone, fit and predict for each fold, through joblib."""
    (X,) = indexable(X)  # some sparse formats cannot give rows
    run = Parallel(n_jobs, return_as="generator")
    return run(delayed(_outcome)(estimator, X, y, arguments, fold) for fold in folds)


def _outcome(estimator: Any, X: Any, y: Array, arguments: Arguments, fold: Fold) -> Outcome:
    train = fold.training_rows(len(y))
    if "reference" in arguments:
        arguments = arguments | {"reference": _safe_indexing(arguments["reference"], train)}
    model = fit_clone(estimator, _safe_indexing(X, train), y[train], arguments)
    return predicted(model, _safe_indexing(X, fold.test))


def fit_clone(estimator: Any, X: Any, y: Array, arguments: Arguments) -> Any:
    """A pipeline passes ``reference`` on only while scikit-learn's metadata routing is enabled."""
    with config_context(enable_metadata_routing=True if arguments else None):
        return clone(estimator).fit(X, y, **arguments)


def predicted(model: Any, rows: Any) -> Outcome:
    """Both methods are called, as a prediction need not be the most probable class."""
    shares = np.asarray(model.predict_proba(rows)) if hasattr(model, "predict_proba") else None
    return Outcome(np.asarray(model.predict(rows)), shares, np.asarray(model.classes_))
