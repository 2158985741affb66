"""The error that a fitted `CrossRegressor` will have."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcross.data.arrays import Array
from fastcross.evaluation.regression import figures
from fastcross.regression.error_bars import UNJUDGED
from fastcross.regression.regressor import CrossRegressor
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False, repr=False)
class RegressionForecast(Record):
    """The error to expect of a fitted `CrossRegressor`.

    Each attribute is one number, or has one for each target.

    Attributes
    ----------
    rmse : float or ndarray of shape (n_targets,)
        The root mean squared error on new measured rows.
    r2 : float or ndarray of shape (n_targets,)
        The share of the targets' variance that is explained there.
    reference_rmse : float or ndarray of shape (n_targets,)
        The error on new reference rows. NaN if no labelled reference row tells.
    mean, deviation : float or ndarray of shape (n_targets,)
        The mean and the standard deviation of the targets.

    See Also
    --------
    forecast : Returns this.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossRegressor, forecast
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 5))
    >>> new = 2 * old + 1 + rng.normal(0, 0.1, (200, 5))
    >>> assay = old.sum(axis=1)
    >>> model = CrossRegressor().fit(new[:30], reference=old[:30], labelled=(old[50:], assay[50:]))
    >>> expected = forecast(model)
    >>> print(f"{expected.rmse:.1f}")
    0.1
    """

    rmse: float | Array
    reference_rmse: float | Array
    mean: float | Array
    deviation: float | Array

    @property
    def r2(self) -> float | Array:
        return 1 - (self.rmse / np.where(self.deviation, self.deviation, np.inf)) ** 2

    def plot(self, ax: Any = None, target: int = 0) -> Any:
        """Draw where the predictions will lie against the true values.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        target : int, default=0
            Which target to draw, if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.regression import plot_expected

        values = self.mean, self.deviation, self.rmse, self.r2
        mean, deviation, rmse, r2 = (np.ravel(value)[target] for value in values)
        return plot_expected(mean, deviation, rmse, r2, ax)

    def __repr__(self) -> str:
        return f"RegressionForecast({figures(self.rmse, self.r2)})"


def regression_forecast(fitted: CrossRegressor, **for_classes: object) -> RegressionForecast:
    """From the errors that the fit found on held-out rows."""
    check_is_fitted(fitted)
    if given := [name for name, value in for_classes.items() if value is not None]:
        raise ValueError(f"{given[0]} is for classifiers: give a regressor its targets in fit")
    bars = fitted.model_.bars
    assert bars
    if not bars.complete:
        raise ValueError(f"there is no forecast: {UNJUDGED}")
    values = (
        np.sqrt(bars.squared_error),
        np.sqrt(bars.reference_error),
        bars.mean,
        np.sqrt(bars.variance),
    )
    return RegressionForecast(*(fitted.shaped(value[None])[0] for value in values))
