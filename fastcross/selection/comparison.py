"""Ünsalan and Erçil's score of a selection method, and their comparison of methods."""

import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.neighbors import NeighborsClassifier
from fastcross.data.arrays import Array, Data
from fastcross.data.finite import check_finite
from fastcross.data.labels import as_labels, class_labels
from fastcross.data.pairing import aligned
from fastcross.data.rows import as_rows
from fastcross.data.sources import computed
from fastcross.runtime.progress import progress
from fastcross.runtime.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISAGREEMENT_WEIGHT = 0.08  # the paper gives no weights; 1 and -0.08 reproduce its table

Item = TypeVar("Item")
Named = Mapping[Any, Item] | Sequence[Item]
Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None


# Rows, labels and splits. A table stays one, for selectors that name its columns.
DataSet = tuple[Array | nw.DataFrame[Any], Array, list[tuple[Array, Array]]]


def selection_score(accuracies: ArrayLike, dependent: bool = False) -> float:
    """The score of a selection method, averaged over the data sets.

    Parameters
    ----------
    accuracies : (data sets, classifiers), in per cent; or (classifiers,) for one data set
    dependent : bool
        On each data set the classifier-independent score is the mean accuracy minus 0.08 of the
        population standard deviation, and the classifier-dependent score is the best accuracy.
    """
    given = [accuracies] if np.ndim(accuracies) == 1 else accuracies
    table = np.asarray(as_rows(given, "accuracies"), np.float64)
    if np.ndim(accuracies) > 2:
        raise ValueError(f"accuracies must be (data sets, classifiers), not {np.shape(accuracies)}")
    check_finite(table, "accuracies")
    if table.min() < 0 or table.max() > 100:
        raise ValueError("accuracies must be in per cent, from 0 to 100")
    return float(_set_scores(table, dependent).mean())


def _set_scores(accuracies: Array, dependent: bool) -> Array:
    if dependent:
        return accuracies.max(axis=-1)
    return accuracies.mean(axis=-1) - _DISAGREEMENT_WEIGHT * accuracies.std(axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class SelectorComparison(Record):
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

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each selector's two scores. Returns the axes."""
        from fastcross.plots.feature_scores import plot_comparison

        return plot_comparison(self.selectors, self.independent, self.dependent, ax)

    def __repr__(self) -> str:
        pairs = list(map(", ".join, product(self.datasets, self.classifiers)))
        tables = [("Accuracy (%)", pairs, self.accuracies.reshape(len(self.selectors), -1).T)]
        for kind, scores in ("independent", self.independent.T), ("dependent", self.dependent.T):
            with_mean = np.vstack([scores, scores.mean(axis=0)])
            tables.append((f"Classifier-{kind}", [*self.datasets, "Score"], with_mean))
        margin = max(len(name) for title, names, _ in tables for name in (title, *names))

        def line(name: str, cells: Sequence[str]) -> str:
            columns = zip(cells, self.selectors, strict=True)
            return name.ljust(margin) + "".join(c.rjust(max(len(s), 6) + 2) for c, s in columns)

        lines = []
        for title, names, values in tables:
            lines += ["", line(title, self.selectors)]
            lines += map(line, names, np.char.mod("%.2f", values).tolist())
        return "\n".join(lines[1:])


def compare_selectors(
    selectors: Named[BaseEstimator | str], datasets: Named[Sequence[Data]],
    classifiers: Named[BaseEstimator] | None = None, *, cv: Folds | Mapping[Any, Folds] = 5,
    random_state: int | None = 0,
) -> SelectorComparison:  # fmt: skip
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
        None is 5 folds. A mapping gives one of those for each data set's name.
    random_state : int or None, for that shuffle
    """
    if classifiers is None:
        classifiers = {"Bayes": QuadraticClassifier(), "k-NN": NeighborsClassifier()}
    selectors = _estimators(selectors, "selectors", "transform")
    classifiers = _estimators(classifiers, "classifiers", "predict")
    if not isinstance(cv, Mapping | numbers.Integral | None):
        cv = check_cv(cv)  # an iterator of splits must last for every data set
    prepared = {}
    for name, data in _named(datasets, "datasets").items():
        if isinstance(cv, Mapping) and name not in cv:
            raise ValueError(f"cv has no entry for the data set {name!r}")
        own_cv = cv[name] if isinstance(cv, Mapping) else cv
        prepared[name] = _prepare(name, data, own_cv, random_state)
    accuracies = np.zeros((len(selectors), len(prepared), len(classifiers)))
    with progress(sum(len(splits) for *_, splits in prepared.values()), "selectors") as bar:
        for index, (name, (rows, y, splits)) in enumerate(prepared.items()):
            for train, test in splits:
                fold = [nw.to_native(rows[part], pass_through=True) for part in (train, test)]
                for number, (method, selector) in enumerate(selectors.items()):
                    with _blaming(f"with {method!r} on the data set {name!r}"):
                        predictions = _predictions(selector, classifiers.values(), y[train], *fold)
                    accuracies[number, index] += [(each == y[test]).sum() for each in predictions]
                bar.update()
            accuracies[:, index] = 100 * accuracies[:, index] / sum(len(test) for _, test in splits)
    methods, sets, judges = (tuple(map(str, named)) for named in (selectors, prepared, classifiers))
    return SelectorComparison(methods, sets, judges, accuracies)


def _predictions(
    selector: BaseEstimator, classifiers: Iterable[BaseEstimator], y: Array, train: Data, test: Data
) -> list[Array]:
    """What each classifier makes of the test rows, after the selector."""
    if not isinstance(selector, str):
        fitted = clone(selector)
        train, test = fitted.fit_transform(train, y), fitted.transform(test)
    return [clone(classifier).fit(train, y).predict(test) for classifier in classifiers]


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from error


def _named(items: Named[Item], argument: str) -> dict[Hashable, Item]:
    """A mapping as it is; or a list, named by class, and by number where classes repeat."""
    if not isinstance(items, Mapping | list | tuple) or not items:
        raise ValueError(f"{argument} must be a mapping from names, or a list, and not empty")
    if isinstance(items, Mapping):
        return dict(items)
    if argument == "datasets":
        return {f"Set {number}": item for number, item in enumerate(items, 1)}
    kinds = [item if isinstance(item, str) else type(item).__name__ for item in items]
    return {
        f"{kind} {number}" if kinds.count(kind) > 1 else kind: item
        for number, (kind, item) in enumerate(zip(kinds, items, strict=True), 1)
    }


def _estimators(items: Named[Item], argument: str, method: str) -> dict[Hashable, Item]:
    named = _named(items, argument)
    for name, item in named.items():
        if not hasattr(item, method) and (item, method) != ("passthrough", "transform"):
            raise ValueError(f"{argument} must have a {method} method, and {name!r} has none")
    return named


def _prepare(name: Hashable, data: Sequence[Data], cv: Folds, random_state: int | None) -> DataSet:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(f"datasets must each be (X, y) or (X, y, groups), and {name!r} is not")
    with _blaming(f"in the data set {name!r}"):
        X, y, groups = aligned(X=data[0], y=data[1], groups=data[2] if data[2:] else None)
        X = computed(X)
        rows, table = np.asarray(as_rows(X, "X")), nw.from_native(X, pass_through=True)
        check_finite(rows, "X")
        labels = class_labels(y, X=rows)
        groups = None if groups is None else as_labels(groups, "groups")
        if isinstance(cv, numbers.Integral | None):
            folds = StratifiedKFold if groups is None else StratifiedGroupKFold
            cv = folds(5 if cv is None else cv, shuffle=True, random_state=random_state)
        indices = np.arange(len(rows))
        splits = [(indices[a], indices[b]) for a, b in check_cv(cv).split(rows, labels, groups)]
        if not any(len(test) for _, test in splits):
            raise ValueError("cv holds out no rows")
    return table if isinstance(table, nw.DataFrame) else rows, labels, splits
