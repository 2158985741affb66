"""How far a prediction may lie from the truth."""

from dataclasses import dataclass

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import as_array
from fastcross.kernels.projection import Projection
from fastcross.linalg.ridge_spectrum import centred
from fastcross.regression.training import Training
from fastcross.runtime.records import Record

UNJUDGED = (
    "nothing showed the fit how much a frozen part errs. Give it y, or both reference and labelled"
)


@dataclass(frozen=True, eq=False)
class Novelty(Record):
    """One plus a measured row's leverage among the pairs, over the mean of that for a new row.

    The features are standardised, and the ridge is their total variance.
    """

    scales: Array
    explained: Projection  # the part of a scaled row's length that the pairs account for
    floor: float

    @classmethod
    def of(cls, training: Training) -> "Novelty":
        mean, spectrum = centred(training.measured)[0], training.spectrum(standardised=True)
        values, count = spectrum.values, training.count
        ridge = len(mean) / (count - 1)
        typical = float(np.mean(1 / spectrum.free_shares(ridge)))
        scales = spectrum.scales / np.sqrt(ridge * typical)
        axes = scales[:, None] * spectrum.axes * np.sqrt(values / (values + ridge))
        return cls(scales, Projection(mean, axes), (1 + 1 / count) / typical)

    def __call__(self, rows: Rows) -> Array:
        scaled = (as_array(rows) - self.explained.origin) * self.scales
        explained = self.explained.finite(rows)
        return self.floor + (np.vecdot(scaled, scaled) - np.vecdot(explained, explained)).clip(0)


@dataclass(frozen=True, eq=False)
class ErrorBars(Record):
    """For each target: mean squared errors, and the variance of the targets."""

    squared_error: Array  # expected on new measured rows
    widening: Array  # of that, for its own uncertainty
    reference_error: Array  # on reference rows; NaN if no labelled row tells
    mean: Array
    variance: Array
    novelty: Novelty
    complete: bool  # whether there were rows to judge both the bridge and the regressor by

    def __call__(self, rows: Rows) -> Array:
        return np.sqrt(self.novelty(rows)[:, None] * (self.squared_error * self.widening))
