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
    """A bridge for views in which feature j means the same, such as spectra or aligned images.

    It shrinks toward a multiple of the identity instead of toward zero, so a few pairs are enough.
    With both views centred, the estimate of the reference row x from the measured row y is αy plus
    a ridge regression of x - αy on y. A `CrossMatcher` also whitens by the ridged covariance of x -
    αy.

    Parameters
    ----------
    ridge : "auto", float or tuple of (regression, whitening), default="auto"
        Added to the scatter of y, and to that of x - αy. "auto" chooses the first by the error on
        held-out pairs, and takes the total variance for the second; a matcher takes that for both.
        ``inf`` learns only the means and α.
    band : "auto" or int, default=0
        For shifted or blurred spectra: how many neighbours on each side a feature may draw on. A
        banded regression then takes the place of αy. "auto" is the one of 0, 1, 2, 4 and 8 that
        predicts held-out pairs best.
    band_ridge : "auto" or float, default="auto"
        Above 0. It shrinks each feature's band toward one that all share, and ``inf`` leaves only
        that one.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    gain_ : float
        The multiple α.
    coef_ : ndarray of shape (n_reference_features, n_measured_features)
        The estimate is ``measured @ coef_.T + intercept_``. It is formed when asked for.
    intercept_ : ndarray of shape (n_reference_features,)
        The estimate for a measured row of zeros.
    ridge_ : tuple of (regression, whitening)
        The ridges in use.
    band_ : int
        The band in use.
    band_ridge_ : float
        The band's ridge in use.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_reference_features_ : int
        The number of features of the reference view.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    LMMSE : For views whose features do not correspond.
    CrossRegressor : Move a calibration to another instrument.

    Examples
    --------
    Ten pairs of 200 features, from an instrument that reads half as high:

    >>> import numpy as np
    >>> from fastcross import GridBridge
    >>> rng = np.random.default_rng(0)
    >>> reference = rng.normal(size=(50, 200))
    >>> measured = reference / 2 + rng.normal(0, 0.01, (50, 200))
    >>> bridge = GridBridge().fit(measured[:10], reference[:10])
    >>> round(bridge.gain_, 1)
    2.0
    >>> bridge.score(measured[10:], reference[10:]) > 0.99
    True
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
