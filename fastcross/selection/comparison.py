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
    """Combine a selector's accuracies into Ünsalan and Erçil's one score.

    Parameters
    ----------
    accuracies : array-like of shape (n_datasets, n_classifiers) or (n_classifiers,)
        The accuracy of each classifier on the selected features, in per cent.
    dependent : bool, default=False
        False scores a data set by the mean accuracy minus 0.08 of the population standard
        deviation: the classifier-independent score. True scores it by the best accuracy.

    Returns
    -------
    float
        The mean score of the data sets.

    See Also
    --------
    compare_selectors : Measure the accuracies too.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998. It gives no weights; these reproduce its table.

    Examples
    --------
    >>> from fastcross import selection_score
    >>> round(selection_score([90, 70]), 1), selection_score([90, 70], dependent=True)
    (79.2, 90.0)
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
    """The held-out accuracies of several selectors. It prints as three tables.

    Attributes
    ----------
    selectors, datasets, classifiers : tuple of str
        The names along each axis of `accuracies`.
    accuracies : ndarray of shape (n_selectors, n_datasets, n_classifiers)
        In per cent of all the held-out rows.
    independent : ndarray of shape (n_selectors, n_datasets)
        The classifier-independent scores.
    dependent : ndarray of shape (n_selectors, n_datasets)
        The classifier-dependent scores.

    See Also
    --------
    compare_selectors : Returns this.
    selection_score : Defines the two scores.

    Examples
    --------
    >>> from fastcross import FisherSelector, compare_selectors, make_paper_set
    >>> comparison = compare_selectors([FisherSelector(1)], [make_paper_set(4, 20)], cv=2)
    >>> comparison.classifiers, comparison.accuracies
    (('Bayes', 'k-NN'), array([[[100., 100.]]]))
    """

    selectors: tuple[str, ...]
    datasets: tuple[str, ...]
    classifiers: tuple[str, ...]
    accuracies: Array

    @property
    def independent(self) -> Array:
        return _set_scores(self.accuracies, dependent=False)

    @property
    def dependent(self) -> Array:
        return _set_scores(self.accuracies, dependent=True)

    def scores(self, dependent: bool = False) -> dict[str, float]:
        """Return each selector's score over all the data sets.

        Parameters
        ----------
        dependent : bool, default=False
            Whether to take the classifier-dependent score, as in `selection_score`.

        Returns
        -------
        dict of str to float
            The score of each selector, by name.
        """
        tables = zip(self.selectors, self.accuracies, strict=True)
        return {name: selection_score(table, dependent) for name, table in tables}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each selector's two scores.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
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
    """Measure the held-out accuracy of each classifier after each selector, on each data set.

    Every selector is fitted anew on each training fold, and all see the same folds.

    Parameters
    ----------
    selectors : mapping of name to transformer, or list of transformers
        What to compare. "passthrough" stands for all the features.
    datasets : mapping of name to tuple, or list of tuples
        Each is ``(X, y)`` or ``(X, y, groups)``. A number of folds keeps each group whole.
    classifiers : mapping of name to classifier, or list of classifiers, default=None
        None is the paper's pair: `QuadraticClassifier` and `NeighborsClassifier`.
    cv : int, splitter, iterable of (train, test) indices, mapping or None, default=5
        The folds. A number gives shuffled stratified folds, and None is 5. A mapping gives the
        folds of each data set, by its name.
    random_state : int or None, default=0
        Seeds that shuffle.

    Returns
    -------
    SelectorComparison
        The accuracies and the scores.

    See Also
    --------
    selection_score : One score from a table of accuracies.
    make_paper_set : The paper's data sets.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    In set 4 the narrowest feature separates the classes, and PCA drops it:

    >>> from fastcross import FisherSelector, PrincipalComponents, compare_selectors, make_paper_set
    >>> selectors = {"Fisher": FisherSelector(2), "PCA": PrincipalComponents(2)}
    >>> scores = compare_selectors(selectors, {"narrow": make_paper_set(4)}, cv=2).scores()
    >>> scores["Fisher"] > 80, scores["PCA"] < 60
    (True, True)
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
