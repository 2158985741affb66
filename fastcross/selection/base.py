"""What all the selectors share."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch
from fastcross.data.labels import class_labels
from fastcross.data.pairing import aligned
from fastcross.data.sources import computed
from fastcross.data.tables import check_column_order, column_names, has_index
from fastcross.estimator import Estimator
from fastcross.kernels.columns import finite_columns
from fastcross.linalg.screening import Outliers, Screening, as_outliers
from fastcross.runtime.checks import check_count
from fastcross.selection.feature_sets import Features

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_feature_count(count: object, name: str, width: int) -> int:
    return check_count(count, name, width, f"as there are {width} feature(s)")


class Selector(SelectorMixin, Estimator):
    """A scikit-learn selector. A subclass's ``fit`` calls `_wanted`, and then `_keep`.

    Attributes
    ----------
    support_ : (features,) bool
        Which features are kept.
    """

    n_features: int | None
    outliers: Outliers
    support_: Array
    _needs_labels = True

    def _labelled_rows(self, X: Data, y: Data) -> tuple[Rows, Array]:
        X, y = aligned(X=X, y=y)
        rows = self._training_rows(X)
        return rows, class_labels(y, X=rows)

    def _screened(self, batch: Batch, automatic: bool) -> Batch:
        """Less the rows that the parameter ``outliers`` asks to leave out."""
        widths = batch.measured.shape[1], batch.reference.shape[1]
        self.outliers_ = np.empty(0, np.intp)
        if wanted := as_outliers(self.outliers, widths, automatic):
            self.outliers_ = Screening().admit(batch, wanted)[0].outliers
        return batch.without(self.outliers_, self.outliers_[:0])

    def _features(self) -> Features:
        return Features(self.n_features_in_, self.schema_.names)

    def _wanted(self, fixed: int = 0) -> int:
        wanted = check_feature_count(self.n_features, "n_features", self.n_features_in_)
        if wanted < fixed:
            raise ValueError(f"n_features is {wanted}, but it includes the {fixed} that are fixed")
        return wanted

    def _keep(self, columns: Sequence[int] | Array) -> None:
        """Set ``support_`` from the indices of the chosen features."""
        self.support_ = np.zeros(self.n_features_in_, bool)
        self.support_[np.asarray(columns, np.intp)] = True

    def _get_support_mask(self) -> Array:
        self._check_fitted()
        return self.support_.copy()

    def transform(self, X: Data) -> Any:
        """Keep the chosen columns, in the order and the dtype that they have in X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            Rows with the features seen in `fit`.

        Returns
        -------
        array-like of shape (n_samples, n_selected)
            An array, or the frame that ``set_output`` asks for.
        """
        rows, columns = self._rows(X), self.support_.nonzero()[0]
        chosen = self._apply(partial(finite_columns, columns), rows, 0)
        asked = getattr(self, "_sklearn_output_config", {})  # where set_output keeps it
        library = asked.get("transform", get_config()["transform_output"])
        if library == "default":
            return chosen
        chosen = computed(chosen)  # which checks a Dask collection too
        if has_index(X):
            table = nw.from_native(computed(cast("Any", X).iloc[:, columns]), eager_only=True)
        elif nw.dependencies.is_into_dataframe(X):
            table = nw.from_native(X, eager_only=True)[:, columns.tolist()]
        else:
            return chosen
        if table.implementation != nw.Implementation.from_backend(library):
            values = {str(column.name): column.to_numpy() for column in table.iter_columns()}
            table = nw.from_dict(values, backend=library)
        return table.to_native()

    def inverse_transform(self, X: Data) -> Array:
        """Put the chosen columns back in their places, with zeros in the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_selected)
            Rows as `transform` returns them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_in)
            The rows at their first width.
        """
        check_column_order(
            column_names(X), "X", list(self.get_feature_names_out()), "the output of transform"
        )
        return super().inverse_transform(X)

    def __sklearn_tags__(self) -> Tags:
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
        numbered = (f"x{column}" for column in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each feature's score, with the chosen ones marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.feature_scores import plot_scores

        names = self._feature_names()
        return plot_scores(self.scores_, self.support_, names, self._score_name, ax)
