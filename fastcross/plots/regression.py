"""Predicted against true."""

import numpy as np
from matplotlib.axes import Axes

from fastcross.data.arrays import Array
from fastcross.plots.common import axes_or_new

_NINE_IN_TEN = 1.645  # deviations


def plot_predictions(
    true: Array, predicted: Array, rmse: float, r2: float, ax: Axes | None
) -> Axes:
    ax = axes_or_new(ax)
    ax.scatter(true, predicted, s=16, alpha=0.7, linewidths=0, label="Held-out rows")
    return _square(ax, np.append(true, predicted), f"Held-out RMSE {rmse:.3g}, R² {r2:.3f}")


def plot_expected(mean: float, deviation: float, rmse: float, r2: float, ax: Axes | None) -> Axes:
    """The true value lies about the prediction, which varies by what is left of the variance."""
    ax = axes_or_new(ax)
    predicted = mean + 2.5 * np.sqrt(max(r2, 0.01)) * deviation * np.array([-1, 1])
    low, high = predicted - _NINE_IN_TEN * rmse, predicted + _NINE_IN_TEN * rmse
    ax.fill_betweenx(predicted, low, high, alpha=0.3, linewidth=0, label="Nine rows in ten")
    return _square(ax, np.append(low, high), f"Forecast RMSE {rmse:.3g}, R² {r2:.3f}")


def _square(ax: Axes, values: Array, title: str) -> Axes:
    margin = 0.05 * np.ptp(values) or 0.5
    limits = values.min() - margin, values.max() + margin
    ax.plot(limits, limits, color="0.4", linewidth=1, label="No error")
    ax.set(xlim=limits, ylim=limits, aspect="equal", xlabel="True", ylabel="Predicted", title=title)
    ax.legend(loc="upper left")
    return ax
