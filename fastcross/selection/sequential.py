"""Sequential feature selection, with every candidate scored by an update instead of a refit."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.choice import Goal
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.evaluation.relatives import Relatives
from fastcross.linalg.ridge import ridges_by_column
from fastcross.linalg.screening import Outliers
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.records import Record
from fastcross.selection.base import Selector
from fastcross.selection.criteria import Criterion
from fastcross.selection.cross_criterion import CrossError
from fastcross.selection.distance_criteria import DISTANCES, Separation
from fastcross.selection.error_criteria import QuadraticError
from fastcross.selection.feature_sets import Subset
from fastcross.selection.stepwise import StepwiseSearch, Visit
from fastcross.selection.subset_classes import Candidates, ClassParameters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The criteria, and what each measures.
MEASURES = {
    "loo": "leave-one-out error",
    "cross": "leave-one-out cross-classification error",
    "bhattacharyya": "Bhattacharyya distance",
    "jeffries-matusita": "Jeffries–Matusita distance",
}
LARGEST_SUBSET = 1000  # a search to or from this size costs its fourth power

_LEAST_REPEATS = 0.02  # of the rows; fewer cannot move an error by 4 points, and seldom by one


@dataclass(frozen=True)
class Step(Record):
    """One step of a sequential search.

    Attributes
    ----------
    action : {"start", "add", "remove"}
        What the step did.
    changed : tuple of int
        The columns that were added or removed.
    subset : tuple of int
        The columns after the step.
    size : int
        The number of features in `subset`, each group counting as one.
    score : float
        The subset's error rate, or its distance.
    log_likelihood : float or None
        The mean held-out log probability of the true class. None for a distance.

    See Also
    --------
    SequentialSelector : Keeps its steps in `history_` and `subsets_`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import SequentialSelector
    >>> step = SequentialSelector(1, ridge=0).fit(*load_wine(return_X_y=True)).history_[-1]
    >>> step.action, step.subset, round(step.score, 2)
    ('add', (6,), 0.19)
    """

    action: str
    changed: Subset
    subset: Subset
    size: int
    score: float
    log_likelihood: float | None


class SequentialSelector(Selector):
    """Add or remove one feature at a time, each time the one that does best.

    No candidate is refitted, yet the errors equal those of literal refits. `score_` flatters the
    features that it chose: to estimate the error on new rows, cross-validate a pipeline that
    includes the selector.

    Parameters
    ----------
    n_features : int or None
        The number of features to keep. Fixed features count toward it, and a group counts as one.
        None leaves the number to `tol`.
    criterion : {"auto", "loo", "cross", "bhattacharyya", "jeffries-matusita"}, default="auto"
        What to optimise. "auto" is "loo", the leave-one-out error of `QuadraticClassifier`. "cross"
        is that of `CrossClassifier` by the channel rule, and needs `reference`. The held-out
        likelihood breaks ties between errors. The two distances are averaged over the pairs of
        classes.
    direction : {"forward", "backward"}, default="forward"
        Whether to add to the fixed features, or to remove from all.
    floating : bool, default=True
        Whether to go back after each step, for as long as that gives the best subset yet of its
        size.
    fixed : array-like of int, str or bool, default=None
        Features that are always kept, with their groups: column numbers, names or a mask.
    feature_groups : list of lists, or array-like of shape (n_features_in,), default=None
        Features that come and go together: lists of column numbers or names, or a label for each
        column.
    tol : float, default=None
        Stop before the first step that improves the score by less. Backward, a negative number is
        the loss that a step may cost.
    ridge : "auto", float or array-like of shape (n_features_in,), default="auto"
        Added to the diagonal of each class's scatter matrix, as in `QuadraticClassifier`. "auto" is
        resolved once, before the search.
    ridge_rows : "auto" or float, default="auto"
        The number of rows that the ridge stands for, as in `QuadraticClassifier`.
    priors : "uniform", array-like of shape (n_classes,) or mapping, default=None
        The classes' prior probabilities, in the order of the sorted labels or by label. None takes
        each class's share of the rows, or of their weight.
    channel_ridge : "auto", float, array-like or tuple of (measured, reference), default="auto"
        For "cross", as in `CrossClassifier`. `ridge` is then that of the reference view.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.

    Attributes
    ----------
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    score_ : float
        The error rate or the distance of the chosen features.
    criterion_ : str
        The criterion in use.
    history_ : list of Step
        Every step of the search.
    subsets_ : dict of int to Step
        The best step at each size that was visited.
    classifier_ : classifier
        Unfitted, for the chosen columns, with the ridges that the search used.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    BranchAndBoundSelector : The provably best subset by a distance.
    FisherSelector : Score each feature alone.

    References
    ----------
    P. Pudil, J. Novovičová and J. Kittler, "Floating search methods in feature selection", Pattern
    Recognition Letters 15(11), 1994.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import SequentialSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> selector = SequentialSelector(3, ridge=0).fit(X, y)
    >>> selector.get_support(indices=True), round(selector.score_, 2)
    (array([ 6,  9, 12]), 0.03)
    """

    __metadata_request__fit: ClassVar = {"reference": True}

    history_: list[Step]

    def __init__(
        self,
        n_features: int | None,
        criterion: str = "auto",
        direction: str = "forward",
        floating: bool = True,
        *,
        fixed: Data = None,
        feature_groups: Data = None,
        tol: float | None = None,
        ridge: ArrayLike = "auto",
        ridge_rows: float | Literal["auto"] = "auto",
        priors: ArrayLike | Mapping[Any, float] | None = None,
        channel_ridge: ArrayLike = "auto",
        outliers: Outliers = "auto",
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.direction = direction
        self.floating = floating
        self.fixed = fixed
        self.feature_groups = feature_groups
        self.tol = tol
        self.ridge = ridge
        self.ridge_rows = ridge_rows
        self.priors = priors
        self.channel_ridge = channel_ridge
        self.outliers = outliers

    def fit(self, X: Data, y: Data, *, reference: Data = None) -> Self:
        """Search among the columns of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The other view of the same rows. Only the criterion "cross" selects by it.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y, reference = aligned(X=X, y=y, reference=reference)
        with self._fitting():
            rows, labels = self._labelled_rows(X, y)
            self.criterion_ = self._criterion_name(reference)
            other = None if reference is None else as_rows(reference, "reference")
            check_same_length(X=rows, reference=other)
            direction = check_choice(self.direction, "direction", ("forward", "backward"))
            forward = direction == "forward"
            if not isinstance(self.floating, bool | np.bool_):
                raise ValueError(f"floating must be True or False, not {self.floating!r}")
            free, fixed = self._groups()
            wanted = self._size(len(free), len(fixed), forward)
            with Inputs(X=rows, reference=other), serial_blas():
                if other is not None and self.criterion == "auto":
                    check_finite(other, "reference")
                    other = None
                given = Batch(rows, rows if other is None else other, labels)
                kept = self._screened(given, isinstance(self.ridge, str))
                kept = _without_repeats(kept) if isinstance(self.ridge, str) else kept
                data = Candidates(kept.measured, cast(Array, kept.labels))
                criterion = self._criterion(
                    data, reference, None if other is None else kept.reference
                )
                search = StepwiseSearch(criterion, free, fixed)
                found = self._step(search.run(wanted, forward, self.floating, self.tol))
            self.score_, self.classifier_ = found.score, criterion.classifier(found.subset)
            if reference is not None and self.criterion == "auto":  # it must take what `fit` took
                self.classifier_ = CrossClassifier(
                    rule="pseudo-label", student=self.classifier_, outliers=()
                )
            self.history_ = [self._step(visit) for visit in search.history]
            self.subsets_ = {size: self._step(v) for size, v in sorted(search.records.items())}
            self._keep(found.subset)
        return self

    def _criterion_name(self, reference: Data) -> str:
        name = check_choice(self.criterion, "criterion", ("auto", *MEASURES))
        if name == "auto":
            return "loo"
        if name == "cross" and reference is None:
            raise ValueError("criterion='cross' needs the other view: fit(X, y, reference=...)")
        return name

    def _groups(self) -> tuple[list[Subset], list[Subset]]:
        """The groups that the search may move, and those that it may not."""
        features = self._features()
        groups = features.groups(self.feature_groups)
        fixed = set(features.subset(self.fixed, "fixed"))
        free = [group for group in groups if fixed.isdisjoint(group)]
        return free, [group for group in groups if not fixed.isdisjoint(group)]

    def _size(self, free: int, fixed: int, forward: bool) -> int:
        """The number of groups at which the search ends, unless ``tol`` stops it."""
        tol, width = self.tol, self.n_features_in_
        if tol is not None and not (isinstance(tol, numbers.Real) and np.isfinite(float(tol))):
            raise ValueError(f"tol must be a number or None, not {tol!r}")
        if not forward and width > LARGEST_SUBSET:
            raise ValueError(
                f"a backward search can start from at most {LARGEST_SUBSET} features, and X has "
                f"{width}: use direction='forward', or filter the features first"
            )
        if self.n_features is None:
            if tol is None:
                raise ValueError("n_features is None: give a number, or a tol at which to stop")
            return max(min(free + fixed, LARGEST_SUBSET) if forward else 1, fixed)
        if free + fixed < width:
            check_count(self.n_features, "n_features", free + fixed, "the number of feature groups")
        wanted = self._wanted(fixed)
        return check_count(wanted, "n_features", LARGEST_SUBSET, "the largest subset searched for")

    def _criterion(self, data: Candidates, reference: Data, other: Rows | None) -> Criterion:
        if self.criterion_ == "cross" and other is not None:
            views = self.schema_, Schema.of(reference, other)
            classifier = QuadraticClassifier(
                self.ridge, self.priors, ridge_rows=self.ridge_rows, pooling=None, scales=None
            )
            ridges = ridges_by_column(self.channel_ridge, views, "channel_ridge")
            return CrossError(data, other, classifier.for_columns(views[1]), ridges)
        ridge = by_column(self.ridge, self.schema_.names, "ridge")
        goal: Goal = "classes" if self.criterion_ == "loo" else "densities"
        parameters = ClassParameters.resolve(data, ridge, self.ridge_rows, self.priors, goal)
        if self.criterion_ == "loo":
            return QuadraticError(data, parameters)
        return Separation(data, parameters, saturate=self.criterion_ == "jeffries-matusita")

    def _step(self, visit: Visit) -> Step:
        likelihood = None if self.criterion_ in DISTANCES else visit.tiebreak
        return Step(*visit[:4], abs(visit.value), likelihood)

    def plot_history(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the best score at each size, and every step that the search took.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.search_history import plot_search

        self._check_fitted()
        chosen = tuple(np.flatnonzero(self.support_).tolist())
        return plot_search(
            [(step.size, step.score) for step in self.history_],
            [(step.size, step.score) for step in self.subsets_.values()],
            next((s.size, s.score) for s in self.subsets_.values() if s.subset == chosen),
            MEASURES[self.criterion_],
            "features" if self.feature_groups is None else "groups of features",
            ax,
        )


def _without_repeats(batch: Batch) -> Batch:
    """The search leaves out one row at a time, which its copies would give away."""
    relatives = Relatives.of(Batch(batch.measured, batch.measured, batch.labels))
    if relatives is None:
        return batch
    repeats = relatives.repeats(np.asarray(batch.labels))
    common = len(repeats) >= _LEAST_REPEATS * batch.count
    return batch.without(repeats, repeats[:0]) if common else batch
