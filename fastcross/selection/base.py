"""What all the selectors share."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from fastcross.data.arrays import Array
from fastcross.estimator import Estimator
from fastcross.kernels.columns import finite_columns
from fastcross.runtime.checks import check_count


def check_feature_count(count: Any, name: str, width: int) -> int:
    return check_count(count, name, width, f"as there are {width} feature(s)")


class Selector(SelectorMixin, Estimator):
    """A scikit-learn selector. A subclass's ``fit`` calls `_wanted`, and then `_keep`.

    Attributes
    ----------
    support_ : (features,) bool
        Which features are kept.
    """

    n_features: Any
    support_: Array
    _needs_labels = True

    def _wanted(self) -> int:
        return check_feature_count(self.n_features, "n_features", self.n_features_in_)

    def _keep(self, columns: Any) -> None:
        """Set ``support_`` from the indices of the chosen features."""
        self.support_ = np.zeros(self.n_features_in_, bool)
        self.support_[np.asarray(columns, np.intp)] = True

    def _get_support_mask(self) -> Array:
        self._check_fitted()
        return self.support_.copy()

    def transform(self, X: Any) -> Array:
        """The chosen columns of X, in the order and the dtype that they have there."""
        rows = self._rows(X)
        return self._apply(partial(finite_columns, self.support_.nonzero()[0]), rows, 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_labels
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ScoringSelector(Selector):
    """A selector that gives every feature a score."""

    scores_: Array
    _score_name: str

    def _feature_names(self) -> list[str]:
        """The name of every input feature: a frame's own, or x0, x1 and so on."""
        self._check_fitted()
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{column}" for column in range(self.n_features_in_)]

    def plot(self, ax: Any = None) -> Any:
        """Draw each feature's score, with the chosen ones marked. Returns the axes."""
        from fastcross.plots.feature_scores import plot_scores

        names = self._feature_names()
        return plot_scores(self.scores_, self.support_, names, self._score_name, ax)
