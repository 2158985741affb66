"""Ünsalan and Erçil's score of a selection method, and their comparison of methods."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing

from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.neighbors import NeighborsClassifier
from fastcross.data.arrays import Array
from fastcross.data.finite import check_finite
from fastcross.data.labels import class_labels
from fastcross.data.rows import as_rows
from fastcross.runtime.progress import progress

_DISAGREEMENT_WEIGHT = 0.08  # the paper gives no weights; 1 and -0.08 reproduce its table

Splits = list[tuple[Array, Array]]


def selection_score(accuracies: Any, dependent: bool = False) -> float:
    """The score of a selection method, averaged over the data sets.

    Parameters
    ----------
    accuracies : (data sets, classifiers), in per cent; or (classifiers,) for one data set
    dependent : bool
        On each data set the classifier-independent score is the mean accuracy minus 0.08 of the
        population standard deviation, and the classifier-dependent score is the best accuracy.
    """
    table = as_rows([accuracies] if np.ndim(accuracies) == 1 else accuracies, "accuracies")
    if np.ndim(accuracies) > 2:
        raise ValueError(f"accuracies must be (data sets, classifiers), not {np.shape(accuracies)}")
    check_finite(table, "accuracies")
    if table.min() < 0 or table.max() > 100:
        raise ValueError("accuracies must be in per cent, from 0 to 100")
    return float(_set_scores(np.asarray(table, np.float64), dependent).mean())


def _set_scores(accuracies: Array, dependent: bool) -> Array:
    if dependent:
        return accuracies.max(axis=-1)
    return accuracies.mean(axis=-1) - _DISAGREEMENT_WEIGHT * accuracies.std(axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class SelectorComparison:
    """What `compare_selectors` returns. It prints as the paper's three tables.

    Attributes
    ----------
    selectors, datasets, classifiers : their names
    accuracies : (selectors, data sets, classifiers), in per cent of all the held-out rows
    """

    selectors: tuple[str, ...]
    datasets: tuple[str, ...]
    classifiers: tuple[str, ...]
    accuracies: Array

    @property
    def independent(self) -> Array:
        """The classifier-independent scores, (selectors, data sets)."""
        return _set_scores(self.accuracies, dependent=False)

    @property
    def dependent(self) -> Array:
        """The classifier-dependent scores, (selectors, data sets)."""
        return _set_scores(self.accuracies, dependent=True)

    def scores(self, dependent: bool = False) -> dict[str, float]:
        """Each selector's `selection_score`."""
        tables = zip(self.selectors, self.accuracies, strict=True)
        return {name: selection_score(table, dependent) for name, table in tables}

    def plot(self, ax: Any = None) -> Any:
        """Draw each selector's two scores. Returns the axes."""
        from fastcross.plots.feature_scores import plot_comparison

        return plot_comparison(self.selectors, self.independent, self.dependent, ax)

    def __repr__(self) -> str:
        pairs = [
            f"{data}, {classifier}" for data in self.datasets for classifier in self.classifiers
        ]
        tables = [("Accuracy (%)", pairs, self.accuracies.reshape(len(self.selectors), -1).T)]
        for kind, scores in ("independent", self.independent.T), ("dependent", self.dependent.T):
            with_mean = np.vstack([scores, scores.mean(axis=0)])
            tables.append((f"Classifier-{kind}", [*self.datasets, "Score"], with_mean))
        margin = max(len(name) for title, names, _ in tables for name in (title, *names))

        def line(name: str, cells: Sequence[str]) -> str:
            columns = zip(cells, self.selectors, strict=True)
            return name.ljust(margin) + "".join(c.rjust(max(len(s), 6) + 2) for c, s in columns)

        blocks = []
        for title, names, values in tables:
            body = (
                line(name, [f"{v:.2f}" for v in row])
                for name, row in zip(names, values, strict=True)
            )
            blocks.append("\n".join([line(title, self.selectors), *body]))
        return "\n\n".join(blocks)


def compare_selectors(
    selectors: Any, datasets: Any, classifiers: Any = None, *, cv: Any = 5, random_state: Any = 0
) -> SelectorComparison:
    """The held-out accuracy of each classifier after each selector, on each data set.

    Every selector is fitted anew on each training fold, and all see the same folds.

    Parameters
    ----------
    selectors : mapping from name to scikit-learn transformer, or a list of them
        "passthrough" stands for all the features.
    datasets : mapping from name to (X, y) or (X, y, groups), or a list of them
        With groups, the default folds keep the rows of a group together.
    classifiers : mapping from name to classifier, or a list of them, optional
        The default is the paper's pair: Gaussian Bayes (`QuadraticClassifier`) and 5-NN.
    cv : a number of shuffled stratified folds, a scikit-learn splitter, or (train, test) pairs
        A mapping gives one of those for each data set's name.
    random_state : int or None, for that shuffle
    """
    if classifiers is None:
        classifiers = {"Bayes": QuadraticClassifier(), "k-NN": NeighborsClassifier()}
    selectors = _estimators(selectors, "selectors", "transform")
    classifiers = _estimators(classifiers, "classifiers", "predict")
    if not isinstance(cv, Mapping | numbers.Integral):
        cv = check_cv(cv)  # an iterator of splits must last for every data set
    prepared = {}
    for name, data in _named(datasets, "datasets").items():
        if isinstance(cv, Mapping) and name not in cv:
            raise ValueError(f"cv has no entry for the data set {name!r}")
        own_cv = cv[name] if isinstance(cv, Mapping) else cv
        prepared[name] = _prepare(name, data, own_cv, random_state)
    accuracies = np.zeros((len(selectors), len(prepared), len(classifiers)))
    with progress(sum(len(splits) for *_, splits in prepared.values()), "selectors") as bar:
        for place, (name, (X, y, splits)) in enumerate(prepared.items()):
            for train, test in splits:
                accuracies[:, place] += _hits(selectors, classifiers, name, X, y, train, test)
                bar.update()
            accuracies[:, place] *= 100
            accuracies[:, place] /= sum(len(test) for _, test in splits)
    return SelectorComparison(_names(selectors), _names(prepared), _names(classifiers), accuracies)


def _names(named: dict[Any, Any]) -> tuple[str, ...]:
    return tuple(map(str, named))


def _hits(
    selectors: dict[Any, Any],
    classifiers: dict[Any, Any],
    data: Any,
    X: Any,
    y: Array,
    train: Array,
    test: Array,
) -> list[list[int]]:
    """How many of a fold's test rows each classifier gets right after each selector."""
    fold, hits = (_safe_indexing(X, train), _safe_indexing(X, test)), []
    for name, selector in selectors.items():
        try:
            known, unseen = fold
            if not isinstance(selector, str):
                fitted = clone(selector)
                known, unseen = fitted.fit_transform(known, y[train]), fitted.transform(unseen)
            models = (clone(classifier).fit(known, y[train]) for classifier in classifiers.values())
            hits.append([int((model.predict(unseen) == y[test]).sum()) for model in models])
        except ValueError as error:
            raise ValueError(f"with {name!r} on the data set {data!r}: {error}") from error
    return hits


def _named(items: Any, argument: str) -> dict[Any, Any]:
    """A mapping as it is; or a list, named by class, and by place where classes repeat."""
    if not isinstance(items, Mapping | list | tuple) or not items:
        raise ValueError(f"{argument} must be a mapping from names, or a list, and not empty")
    if isinstance(items, Mapping):
        return dict(items)
    if argument == "datasets":
        return {f"Set {place}": item for place, item in enumerate(items, 1)}
    kinds = [item if isinstance(item, str) else type(item).__name__ for item in items]
    return {
        f"{kind} {place}" if kinds.count(kind) > 1 else kind: item
        for place, (kind, item) in enumerate(zip(kinds, items, strict=True), 1)
    }


def _estimators(items: Any, argument: str, method: str) -> dict[Any, Any]:
    named = _named(items, argument)
    for name, item in named.items():
        if not hasattr(item, method) and (item, method) != ("passthrough", "transform"):
            raise ValueError(f"{argument} must have a {method} method, and {name!r} has none")
    return named


def _prepare(name: Any, data: Any, cv: Any, random_state: Any) -> tuple[Any, Array, Splits]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(f"datasets must each be (X, y) or (X, y, groups), and {name!r} is not")
    X, y, groups = (*data, None)[:3]
    try:
        rows = np.asarray(as_rows(X, "X"))
        check_finite(rows, "X")
        labels = class_labels(y, X=rows)
        if isinstance(cv, numbers.Integral):
            folds = StratifiedKFold if groups is None else StratifiedGroupKFold
            cv = folds(cv, shuffle=True, random_state=random_state)
        places = np.arange(len(rows))
        splits = [(places[a], places[b]) for a, b in check_cv(cv).split(rows, labels, groups)]
        if not any(len(test) for _, test in splits):
            raise ValueError("cv holds out no rows")
    except ValueError as error:
        raise ValueError(f"in the data set {name!r}: {error}") from error
    return (X if hasattr(X, "columns") else rows), labels, splits
