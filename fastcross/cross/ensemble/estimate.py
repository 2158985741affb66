"""The estimate member: the teacher's log probabilities for a ridge estimate of the reference row.

Where both views lie on one grid, x̂ = αy plus a ridge regression of x - αy on y.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from fastcross.classifiers.blend.examples import Examples
from fastcross.classifiers.blend.judge import Judge, Settings, best_ridge
from fastcross.classifiers.blend.members import Member, RidgeRegression
from fastcross.classifiers.blend.spectrum import LinearFeatures, Spectrum
from fastcross.cross.teacher import Teacher
from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import SparseRows
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.tolerances import LEAST_KEPT

Outputs: TypeAlias = Callable[[Examples], Array] | Spectrum  # or the coordinates in one

_LEAST_PROBABILITY = 1e-4  # an estimate is not a reference row, so no class is ruled out
_ON_A_GRID = 0.5  # the share of x's variance that αy must explain, for the views to be on one grid
_CLOSE = 0.1  # the share of it that a close estimate may miss
_MOST_ESTIMATED = 2**25  # cells of a sparse view: estimates are dense, and several copies take 1 GB


@dataclass(frozen=True, eq=False)
class EstimateScores(Map):
    regression: Map
    gain: float
    teacher: Teacher

    def __call__(self, rows: Rows) -> Array:
        estimates = self.regression.finite(rows)
        if self.gain:
            estimates += self.gain * np.asarray(rows, np.float64)
        return np.log(self.teacher(estimates) + _LEAST_PROBABILITY)


@dataclass(frozen=True, eq=False)
class EstimateMember(Member):
    regression: RidgeRegression  # of `_remainders`
    measured: LinearFeatures
    origin: Array  # of the reference view
    gain: float
    teacher: Teacher

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        remainders = _remainders(self.measured, self.origin, self.gain, examples)
        errors, free = self.regression.errors(examples, remainders)
        shares = self.teacher(np.asarray(examples.views[1]) - errors)
        return np.log(shares + _LEAST_PROBABILITY), free > LEAST_KEPT

    def scores(self, examples: Examples) -> Array:
        return self.map()(self.measured.clip(examples.views[0]))

    def map(self) -> Map:
        regression = self.regression
        zeros, offset = np.zeros(len(regression.inverse)), regression.mean + self.origin
        offset = offset - self.gain * self.measured.origin if self.gain else offset
        front = regression.spectrum.map(np.eye(len(zeros)), zeros)
        assert isinstance(front, Projection)
        estimate = Chain(front, Projection(zeros, regression.coefficients, offset))
        return EstimateScores(estimate, self.gain, self.teacher)


def _remainders(measured: LinearFeatures, origin: Array, gain: float, examples: Examples) -> Array:
    """x - αy, each about its origin."""
    x = np.asarray(examples.views[1]) - origin
    return x - gain * (measured.clip(examples.views[0]) - measured.origin) if gain else x


def regressions(
    judge: Judge, spectra: Sequence[Spectrum], outputs: Outputs
) -> Callable[[float], list[RidgeRegression]]:
    """The regression on each of the judge's sources, as a function of its ridge."""
    sums = [spectrum.cross(s, outputs) for spectrum, s in zip(spectra, judge.sources, strict=True)]
    return lambda ridge: [
        RidgeRegression(sp, *s, ridge) for sp, s in zip(spectra, sums, strict=True)
    ]


def least_squares_ridge(
    judge: Judge, spectra: Sequence[Spectrum], outputs: Outputs
) -> tuple[float, float]:
    """The ridge of least held-out squared error, and that error."""
    values = outputs.coordinates if isinstance(outputs, Spectrum) else outputs
    with_ridge, wanted = regressions(judge, spectra, outputs), {t: values(t) for t in judge.tests}

    def loss(ridge: float) -> float:
        errors = judge.held_out(
            with_ridge(ridge),
            lambda regression, rows: regression.errors(rows, wanted[rows])[0],
            lambda regression, rows: wanted[rows] - regression.predictions(rows),
        )
        return float(np.vdot(errors, errors))

    return best_ridge(loss, spectra[-1].mean_value)


def estimate_candidate(
    judge: Judge, spectra: Sequence[Spectrum], measured: LinearFeatures, reference: Spectrum,
    teacher: Teacher, settings: Settings, only_if_close: bool,
) -> list[EstimateMember]:  # fmt: skip
    """The estimate member for each of the judge's sources, or none if it is of no use.

    ``spectra`` are of the measured view, and errors count in the units of ``reference``. With
    ``only_if_close``, the estimate must explain most of the reference view's variance.
    """
    units = reference.features
    assert isinstance(units, LinearFeatures)
    if isinstance(rows := judge.rows.views[1], SparseRows) and rows.size > _MOST_ESTIMATED:
        return []
    remainders = partial(_remainders, measured, units.origin)

    def members(gain: float, ridge: float) -> list[EstimateMember]:
        fits = regressions(judge, spectra, partial(remainders, gain))(ridge)
        return [EstimateMember(fit, measured, units.origin, gain, teacher) for fit in fits]

    def gain_and_ridge() -> tuple[float, float] | None:
        y, x = (view - view.mean(axis=0) for view in judge.rows.views)
        tried = {0.0: least_squares_ridge(judge, spectra, reference)}
        shared = float(np.vdot(x, y)) if y.shape == x.shape else 0.0
        gain = shared / float(np.vdot(y, y) or 1)
        if gain * shared > _ON_A_GRID * np.vdot(x, x):
            tried[gain] = least_squares_ridge(
                judge, spectra, lambda e: remainders(gain, e) * units.scales
            )
        variance = ((x * units.scales) ** 2).sum()
        if only_if_close and min(error for _, error in tried.values()) > _CLOSE * variance:
            return None
        options = [(gain, ridge) for gain, (ridge, _) in tried.items()]
        return min(options, key=lambda option: judge.loss(members(*option)))

    chosen = settings("gain and ridge", gain_and_ridge)
    return members(*chosen) if chosen else []
