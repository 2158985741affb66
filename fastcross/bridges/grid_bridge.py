"""The bridge for views on one grid."""

import numbers
from typing import Any, Self

from fastcross.bridges.grid import Grid
from fastcross.bridges.linear import BaseBridge
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_target, check_width
from fastcross.data.stacks import check_images, image_shape
from fastcross.data.tables import check_same_columns, column_names
from fastcross.linalg.ridge import per_view
from fastcross.runtime.threads import blas_for


def check_one_grid(measured: Any, reference: Any, rows: Rows, target: Rows) -> None:
    """Refuse views, as given and as rows, whose features cannot be the same."""
    check_width(rows, "measured", target.shape[1], "reference, on the same grid,")
    check_images(measured, "measured", image_shape(reference), "reference")
    names = column_names(measured), column_names(reference)
    if names[0] and names[1] and set(names[0]) == set(names[1]):
        check_same_columns(names[0], "measured", names[1], "reference")


class GridBridge(BaseBridge):
    """A bridge for views in which feature j means the same, such as aligned images.

    It shrinks toward a multiple of the identity instead of toward zero: with both views centred,
    x̂ = αy plus a ridge regression of x - αy on y. A `CrossMatcher` also whitens by the ridged
    covariance of x - αy.

    Parameters
    ----------
    ridge : "auto", a number, or a tuple (regression, whitening) of those
        Added to the scatter of y, and to that of x - αy. "auto" is the total variance of each.
        ``numpy.inf`` learns nothing but the means and α: with the cosine, the untrained baseline.

    Attributes
    ----------
    gain_ : α
    ridge_
    """

    def __init__(self, ridge: Any = "auto") -> None:
        self.ridge = ridge

    def fit(self, measured: Any, y: Any = None, *, reference: Any = None) -> Self:
        """Learn from pairs: ``fit(measured, reference)``."""
        with self._fitting():
            given = y if reference is None else reference
            rows, (target, flat) = self._training_rows(measured), as_target(given)
            check_same_length(measured=rows, reference=target)
            check_one_grid(measured, given, rows, target)
            with Inputs(measured=rows, reference=target), blas_for(min(rows.shape)):
                self._solve(rows, target)
            self._flat = flat
            self._remember_reference(given)
        return self

    def _solve(self, measured: Rows, reference: Rows) -> Self:
        ridges = per_view(self.ridge, "ridge")
        for ridge in ridges:
            automatic = isinstance(ridge, str) and ridge == "auto"
            if not (automatic or (isinstance(ridge, numbers.Real) and float(ridge) >= 0)):
                raise ValueError(f"ridge must be 'auto' or a number of at least 0, not {ridge!r}")
        self._solution = Grid.solve(measured, reference, ridges)
        self.gain_, self.ridge_ = self._solution.gain, self._solution.ridges
        self.n_features_in_ = self.n_reference_features_ = measured.shape[1]
        self._flat = False
        return self

    def _choices(self) -> dict[str, Any]:
        return {"ridge": self.ridge_}

    def predict(self, measured: Any) -> Array:
        """The estimated reference rows."""
        rows, grid = self._rows(measured), self._solution
        estimates = self._apply(grid.predict, rows)
        return estimates[:, 0] if self._flat else estimates
