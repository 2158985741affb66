"""The four spaces in which the error curves train a classifier, and the points that each curve tests."""

import numpy as np

from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.views import View

# Each curve, and the space of its classifier.
CURVES = {"x": "x", "y": "y", "u": "u", "v": "v", "lmmse_x": "x", "cca_u": "u", "cca_x": "x"}


def varying_columns(view: View, size: int) -> Array:
    varies = view.span.varying if view.span else view.scatter.diagonal() > 0
    return np.flatnonzero(varies)[:size]


class Spaces:
    """The first ``size`` features of x, y, u and v under one bridge.

    ``columns`` are the features of x and of y, for a view that has no PCA.
    """

    def __init__(self, bridge: Canonical, size: int, columns: tuple[Array, Array]) -> None:
        self.bridge, self.size, self.columns = bridge, size, columns
        self.maps = {
            "x": self._leading(bridge.reference, columns[0]),
            "y": self._leading(bridge.measured, columns[1]),
            "u": bridge.reference.encoder(bridge.reference_weights[:, :size]),
            "v": bridge.measured.encoder(bridge.measured_weights[:, :size]),
        }
        lmmse = Regression(bridge.measured, bridge.reference, bridge.cross).estimate
        self._lmmse = Chain(*lmmse.steps, self.maps["x"])
        scatter = bridge.reference.loadings(bridge.reference_weights[:, :size])
        loadings = scatter / (bridge.measured.count - 1)
        self._back = bridge.reference.directions(loadings).T @ self.maps["x"].matrix

    def _leading(self, view: View, columns: Array) -> Projection:
        if view.axes is not None:
            return view.encoder(view.axes[:, : self.size])
        return Projection(view.origin, 1.0 * (np.arange(len(view.origin))[:, None] == columns))

    def training(self, measured: Rows, reference: Rows) -> dict[str, Array]:
        return {
            s: project(reference if s in "xu" else measured) for s, project in self.maps.items()
        }

    def points(self, measured: Rows, reference: Rows) -> dict[str, Array]:
        points = self.training(measured, reference)
        estimate = points["v"] * self.bridge.correlations[: self.size]
        return points | {
            "lmmse_x": self._lmmse(measured),
            "cca_u": estimate,
            "cca_x": mapped_back(estimate, self._back),
        }


def mapped_back(estimate: Array, back: Array) -> Array:
    """(components kept, rows, features): what the first 1, 2, ... components give in x."""
    return (estimate[:, :, None] * back).cumsum(axis=1).swapaxes(0, 1)
