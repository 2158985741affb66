"""The bridge for views on one grid."""

import numbers
from typing import Literal

from fastcross.bridges.base import Bridge
from fastcross.bridges.grid import Grid
from fastcross.data.schema import Schema
from fastcross.estimator import from_model
from fastcross.linalg.ridge import per_view
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers

GridRidge = float | Literal["auto"]


class GridBridge(Bridge):
    """A bridge for views in which feature j means the same, such as aligned images.

    It shrinks toward a multiple of the identity instead of toward zero: with both views centred,
    x̂ = αy plus a ridge regression of x - αy on y. A `CrossMatcher` also whitens by the ridged
    covariance of x - αy.

    Parameters
    ----------
    ridge : "auto", a number, or a tuple (regression, whitening) of those
        Added to the scatter of y, and to that of x - αy. "auto" is the total variance of each.
        ``numpy.inf`` learns nothing but the means and α: with the cosine, the untrained baseline.
    outliers : as for `LMMSE`

    Attributes
    ----------
    gain_ : α
    coef_, intercept_, ridge_, outliers_
    """

    model_: Grid
    gain_ = from_model("gain")

    def __init__(
        self,
        ridge: GridRidge | tuple[GridRidge, GridRidge] = "auto",
        *,
        outliers: Outliers = "auto",
    ) -> None:
        self.ridge = ridge
        self.outliers = outliers

    def check_views(self, measured: Schema, reference: Schema) -> None:
        """Their columns may have other names, but not the same ones in another order."""
        same_names = set(measured.names or ()) == set(reference.names or ())
        grid = reference if same_names else Schema(reference.width, None, reference.images)
        grid.check_same(measured, "measured", "reference, on the same grid,")

    def solve(self, pairs: Sample) -> Grid:
        ridges = per_view(self.ridge, "ridge")
        for ridge in ridges:
            automatic = isinstance(ridge, str) and ridge == "auto"
            if not (automatic or (isinstance(ridge, numbers.Real) and float(ridge) >= 0)):
                raise ValueError(f"ridge must be 'auto' or a number of at least 0, not {ridge!r}")
        return Grid.solve(pairs, ridges)
