"""The bridge for views on one grid."""

import numbers
from typing import Literal

from fastcross.bridges.base import Bridge
from fastcross.bridges.grid import Grid
from fastcross.data.schema import Schema
from fastcross.estimator import from_model
from fastcross.gaps import GapsParameter
from fastcross.linalg.ridge import per_view
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers

GridRidge = float | Literal["auto"]


class GridBridge(Bridge):
    """A bridge for views in which feature j means the same, such as aligned images or spectra.

    It shrinks toward a multiple of the identity instead of toward zero: with both views centred,
    x̂ = αy plus a ridge regression of x - αy on y. A `CrossMatcher` also whitens by the ridged
    covariance of x - αy.

    Parameters
    ----------
    ridge : "auto", a number, or a tuple (regression, whitening) of those
        Added to the scatter of y, and to that of x - αy. "auto" is the first that predicts held-out
        pairs best, and otherwise the total variance, which a matcher takes for both.
        ``numpy.inf`` learns nothing but the means and α: with the cosine, the untrained baseline.
    band : "auto", or how many neighbours on each side a feature may draw on
        For shifted or blurred spectra. A banded regression takes the place of αy. "auto" is the
        one of 0, 1, 2, 4 and 8 that predicts held-out pairs best.
    band_ridge : "auto", or a positive number
        Shrinks each feature's band toward one that all share. ``numpy.inf`` leaves only that one.
    outliers : as for `LMMSE`
    gaps : as for `QuadraticClassifier`

    Attributes
    ----------
    gain_ : α
    coef_, intercept_, ridge_, band_, band_ridge_, outliers_
    """

    model_: Grid
    gain_, band_, band_ridge_ = from_model("gain"), from_model("band"), from_model("band_ridge")

    def __init__(
        self,
        ridge: GridRidge | tuple[GridRidge, GridRidge] = "auto",
        *,
        band: int | Literal["auto"] = 0,
        band_ridge: GridRidge = "auto",
        outliers: Outliers = "auto",
        gaps: GapsParameter = "auto",
    ) -> None:
        self.ridge = ridge
        self.band = band
        self.band_ridge = band_ridge
        self.outliers = outliers
        self.gaps = gaps

    @property
    def automatic(self) -> bool:
        open_band = self.band != 0 and "auto" in (self.band, self.band_ridge)
        return super().automatic or open_band

    def _choices(self) -> dict[str, object]:
        band = {"band": self.band_, "band_ridge": self.band_ridge_} if self.band else {}
        return super()._choices() | band

    def check_views(self, measured: Schema, reference: Schema) -> None:
        """Their columns may have other names, but not the same ones in another order."""
        same_names = set(measured.names or ()) == set(reference.names or ())
        grid = reference if same_names else Schema(reference.width, None, reference.images)
        grid.check_same(measured, "measured", "reference, on the same grid,")

    def check_parameters(self, width: int) -> None:
        for ridge in per_view(self.ridge, "ridge"):
            if not (_is_auto(ridge) or (isinstance(ridge, numbers.Real) and float(ridge) >= 0)):
                raise ValueError(f"ridge must be 'auto' or a number of at least 0, not {ridge!r}")
        band, ridge = self.band, self.band_ridge
        if not (_is_auto(band) or (isinstance(band, numbers.Integral) and 0 <= int(band) < width)):
            raise ValueError(
                f"band must be 'auto' or a whole number from 0 to {width - 1}, not {band!r}"
            )
        if not (_is_auto(ridge) or (isinstance(ridge, numbers.Real) and float(ridge) > 0)):
            raise ValueError(f"band_ridge must be 'auto' or a number above 0, not {ridge!r}")

    def solve(self, pairs: Sample, to_match: bool = False) -> Grid:
        self.check_parameters(pairs.widths[0])
        return Grid.solve(
            pairs, per_view(self.ridge, "ridge"), self.band, self.band_ridge, to_match
        )


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
