"""What all the selectors share."""

from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from fastcross.estimators.base import Estimator
from fastcross.validation import Array, Rows, check_count, check_result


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

    def _wanted(self, width: int) -> int:
        """``n_features``, checked against the number of features that there are."""
        return check_count(self.n_features, "n_features", width, f"as there are {width} feature(s)")

    def _keep(self, columns: Any) -> None:
        """Set ``support_`` from the indices of the chosen features."""
        self.support_ = np.zeros(self.n_features_in_, bool)
        self.support_[np.asarray(columns, np.intp)] = True

    def _get_support_mask(self) -> Array:
        self._check_fitted()
        return self.support_.copy()

    def _feature_names(self) -> list[str]:
        """The name of every input feature: a frame's own, or x0, x1 and so on."""
        self._check_fitted()
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{column}" for column in range(self.n_features_in_)]

    def transform(self, X: Any) -> Array:
        """The chosen columns of X, in the order and the dtype that they have there."""
        rows, columns = self._rows(X), np.flatnonzero(self.support_)

        def chosen(slab: Rows) -> Array:
            return check_result(np.asarray(slab))[:, columns]

        return self._apply(chosen, rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_labels
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
