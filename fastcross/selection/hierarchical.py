"""Selection in rounds: within groups of features, and then among their winners."""

from copy import deepcopy
from typing import Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import check_finite
from fastcross.data.pairing import aligned
from fastcross.data.tables import is_table
from fastcross.part import tags_of
from fastcross.runtime.checks import check_count
from fastcross.selection.base import ScoringSelector, check_feature_count

_COUNT_NAMES = ("n_features", "k", "n_features_to_select")


class HierarchicalSelector(ScoringSelector):
    """Select within groups of features, pool the winners, and select again.

    Parameters
    ----------
    selector : selector
        Any whose ``n_features``, ``k`` or ``n_features_to_select`` is a count. That many features
        are kept in the end. It must not name columns, as each round sees other ones.
    groups : array-like of shape (n_features_in,) or mapping, default=None
        Each feature's group in the first round, such as the method that gave it. None groups
        neighbouring columns.
    group_size : int, default=None
        Neighbouring columns are grouped, at most this many together, round after round until the
        pool is no larger. Without `groups`, None is 100, or four times the count if that is more.
        With `groups`, None adds no such rounds.
    per_group : int, default=None
        How many features go on from each group. None is the selector's own count. A group with no
        more than that goes on whole.

    Attributes
    ----------
    pool_ : ndarray of shape (n_pooled,)
        The indices of the features that reached the last round.
    selector_ : selector
        The selector of the last round, fitted on those columns.
    scores_ : ndarray of shape (n_features_in,)
        The number of rounds that each feature won.
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    ShapeSelector : A selector whose cost grows with the square of the features.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import FisherSelector, HierarchicalSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> selector = HierarchicalSelector(FisherSelector(2), groups=[0] * 6 + [1] * 7).fit(X, y)
    >>> selector.pool_, selector.get_support(indices=True)
    (array([ 0,  5,  6, 12]), array([ 6, 12]))
    """

    _score_name = "rounds won"

    def __init__(
        self,
        selector: BaseEstimator,
        groups: Data = None,
        *,
        group_size: int | None = None,
        per_group: int | None = None,
    ) -> None:
        self.selector = selector
        self.groups = groups
        self.group_size = group_size
        self.per_group = per_group

    def fit(self, X: Data, y: Data = None, **fit_params: Data) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Their labels, if the selector uses any.
        **fit_params : dict
            Passed to every fit of the selector, such as ``reference``.

        Returns
        -------
        self
            The fitted estimator.
        """
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).selector.fit
        X, y, *values = aligned(X=X, y=y, **fit_params)
        fit_params = dict(zip(fit_params, values, strict=True))
        with self._fitting():
            rows, name = self._training_rows(X), self._count_name()
            width = rows.shape[1]
            wanted = check_feature_count(getattr(self.selector, name), name, width)
            quota = wanted if self.per_group is None else check_count(self.per_group, "per_group")

            early, last = (clone(self.selector).set_params(**{name: k}) for k in (quota, wanted))

            def fitted(columns: Array, selector: BaseEstimator) -> BaseEstimator:
                whole = is_table(X) and len(columns) == width  # its parameters may name columns
                try:
                    return selector.fit(X if whole else _columns(rows, columns), y, **fit_params)
                except ValueError:
                    check_finite(rows, "X")  # names the column as X numbers it
                    raise

            def winners(columns: Array) -> Array:
                if len(columns) <= quota:
                    return columns
                return columns[fitted(columns, deepcopy(early)).get_support()]

            pool, self.scores_ = np.arange(width), np.zeros(width, int)
            size = self._group_size(wanted, quota)
            groups = _runs(pool, size)
            if self.groups is not None:
                groups = self._features().by_label(self.groups, "groups")
            while groups:
                pool = np.sort(np.concatenate([winners(columns) for columns in groups]))
                self.scores_[pool] += 1
                groups = _runs(pool, size)
            if len(pool) < wanted:
                raise ValueError(
                    f"only {len(pool)} features reach the last round, and {wanted} are wanted: "
                    "raise per_group"
                )
            self.pool_, self.selector_ = pool, fitted(pool, last)
            self._keep(pool[self.selector_.get_support()])
            self.scores_ += self.support_
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Whatever the selector's ``fit`` requests, such as ``reference``, is passed on to it."""
        calls = MethodMapping().add(caller="fit", callee="fit")
        calls.add(caller="fit_transform", callee="fit")
        return MetadataRouter(type(self).__name__).add(selector=self.selector, method_mapping=calls)

    def _count_name(self) -> str:
        """The selector's parameter that says how many features it keeps."""
        usable = hasattr(self.selector, "get_support") and hasattr(self.selector, "get_params")
        parameters = self.selector.get_params(deep=False) if usable else {}
        for name in ("fixed", "groups", "feature_groups"):
            if parameters.get(name) is not None and np.size(np.array(parameters[name], object)):
                raise ValueError(f"selector must not set {name}, as each round sees other columns")
        for name in _COUNT_NAMES:
            if name in parameters:
                return name
        raise ValueError(
            f"selector must have get_support and one of the parameters {', '.join(_COUNT_NAMES)}, "
            f"which {self.selector!r} has not"
        )

    def _group_size(self, wanted: int, quota: int) -> int | None:
        if self.group_size is None:
            return max(100, 4 * wanted, 4 * quota) if self.groups is None else None
        if check_count(self.group_size, "group_size") < 2 * quota:
            raise ValueError(
                f"group_size is {self.group_size}, but must be at least twice the {quota} that each group keeps"
            )
        return self.group_size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if inner := tags_of(self.selector):
            tags.target_tags.required = inner.target_tags.required
        return tags


def _runs(pool: Array, size: int | None) -> list[Array]:
    """Groups of neighbours, as even as can be; none once the pool is small enough."""
    if size is None or len(pool) <= size:
        return []
    return np.array_split(pool, -(-len(pool) // size))


def _columns(rows: Rows, columns: Array) -> Rows:
    """Some sorted columns; a view where they are neighbours."""
    if columns[-1] - columns[0] == len(columns) - 1:
        return rows[:, columns[0] : columns[-1] + 1]
    return rows[:, columns]
