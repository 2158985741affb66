"""The channel rule: the labelled rows are regressed as the measured view would see them.

The bridge runs the other way, y ≈ Hx + b with residual covariance R. N labelled rows then have the
scatter H Sxx Hᵀ + (N - 1) R in the measured view, and the cross scatter H Sxz with their targets z.
So the weights avoid the directions in which the views disagree. That is a ridge regression on the
rows Hx, and on the pairs' residuals with targets of 0. Few pairs show only some directions of R, so
the ridge is a multiple of its diagonal.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastcross.bridges.band import BandFolds, banded, transposed
from fastcross.bridges.grid import Grid
from fastcross.bridges.grid_bridge import GridBridge
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.weights import freedom_of
from fastcross.kernels.projection import Projection
from fastcross.linalg.ridge_spectrum import (
    RidgeSpectrum,
    centred,
    column_squares,
    likeliest,
    own_units,
)
from fastcross.linalg.tolerances import FOLD_ERROR, LEAST_KEPT, LEAST_KEPT_BY_FEATURE
from fastcross.regression.estimate import with_band
from fastcross.regression.rule import RegressionModel, RegressionRule, Solution, in_turn, predicted
from fastcross.regression.training import Training
from fastcross.runtime.products import gram, product
from fastcross.runtime.threads import cut, run_tasks

_EXACT, _ROUGH = FOLD_ERROR / 100, 1e-4  # what conjugate gradients leave of a residual
_LEAST_NOISE = 1e-6  # of a feature's variance: what is left of less has cancelled in a fold
_MOST_STEPS = 300  # ten pairs take about 40, and more pairs fewer
_QR_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Carried(Solution):
    spectrum: RidgeSpectrum
    size: float  # of the ridge, in the spectrum's units
    targets: Array  # of the spectrum's rows, of which the labelled ones come first

    @cached_property
    def own_errors(self) -> Array:
        labelled = slice(len(self.targets) - self.training.count)
        with np.errstate(all="ignore"):
            return self.spectrum.held_out(self.targets, np.array([self.size]), labelled)[0]

    @cached_property
    def reference_noise(self) -> Array | float:
        """White noise shows as the median eigenvalue of the labelled rows."""
        through, *others = in_turn(self.model.bridge.estimate, self.model.steps[0])
        if others or not isinstance(through, Projection):
            return 0.0
        rows = centred(self.training.known[0])[1]
        values = np.linalg.eigvalsh(gram(rows.T if len(rows) < rows.shape[1] else rows))
        return np.median(values) / max(rows.shape) * np.vecdot(through.matrix.T, through.matrix.T)

    def taught(self, pairs: slice) -> Array:
        return self.model.predictions(self.model.bridge.estimate(self.training.reference[pairs]))

    def rough_scorer(self) -> Scorer:
        return _ChannelFolds(self, _ROUGH).scorer if _has_band(self) else self.scorer()


def _has_band(solution: Solution) -> bool:
    return isinstance(solution.model.bridge, Grid)


def _root(rows: Array) -> Array:
    """No more rows than columns, with the same scatter. Very tall rows go by blocks, in the cache."""
    count, width = rows.shape
    if len(blocks := cut(count, max(_QR_ROWS, 4 * width))) > 1:
        return _root(np.vstack(run_tasks(lambda block: _root(rows[block]), blocks)))
    return np.asarray(np.linalg.qr(rows, "r")) if count > width else rows


class _ChannelFolds:
    """A fold has its own H, so its scatter S differs from the whole's in every direction, if little.

    Its prediction at y is (y - m)ᵀ S⁻¹ H Sxz, where m is its mean of Hx + b. Conjugate gradients
    give S⁻¹(y - m) for a block of folds at once, with the whole's scatter as the preconditioner.

    With the fold's labelled scatter Sxx, its pairs' residuals E = Y - XHᵀ, and the ``weight`` that
    turns EᵀE into (N - 1) R, the scatter is S = H Sxx Hᵀ + weight EᵀE + ridge. Each product with it
    is that over all the rows, less the term of the pair that is left out.
    """

    def __init__(self, solution: Carried, tolerance: float) -> None:
        training, grid = solution.training, solution.model.bridge
        assert isinstance(grid, Grid)
        self.solution, self.tolerance, self.band_ridge = solution, tolerance, grid.band_ridge
        (_, self.y), (pair_mean, self.x) = centred(training.measured), centred(training.reference)
        (mean, self.rows), (self.offset, self.targets) = map(centred, training.known)
        self.bands, self.gap = BandFolds(self.x, self.y, grid.band), mean - pair_mean
        self.cross, self.pairs_teach = self.rows.T @ self.targets, training.pairs_teach
        self.ridge = np.asarray(solution.model.rule.ridge)
        self.squares = np.einsum("ij,ij->j", self.y, self.y)
        self.known_root = _root(self.rows)
        self.y_root, self.x_root = np.hsplit(_root(np.hstack([self.y, self.x])), 2)

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.score, 2 * self.bands.y[0].size + 12 * self.y.shape[1])

    @cached_property
    def _ordinary(self) -> Array:
        """Mask the pairs that do not carry nearly all of a scatter."""
        parts = [self.rows, self.targets] if self.pairs_teach else []
        kept = np.ones(len(self.y), bool)
        for squares in (np.vecdot(part, part) for part in parts):
            lost = squares[: len(kept)] * len(squares) / (len(squares) - 1)
            kept &= lost <= (1 - LEAST_KEPT_BY_FEATURE) * squares.sum()
        return kept

    def _noise(self, rows: slice, taps: Array) -> tuple[Array, Array]:
        """Each fold's `_noise_scatter`, and which folds are stable."""
        n, y, (scatter, cross) = len(self.y), self.y[rows], self.bands.moments
        by_feature = taps.transpose(1, 0, 2)
        left = self.squares + np.vecdot(by_feature @ scatter - 2 * cross[:, None], by_feature).T
        left -= n / (n - 1) * (y - banded(self.x[rows], taps)) ** 2
        whole = self.squares - n / (n - 1) * y**2
        stable = (whole >= LEAST_KEPT * self.squares).all(axis=1)
        return _noise_scatter(left.clip(0), whole, n - 1), stable

    def score(self, rows: slice) -> FoldScores:
        spectrum, size = self.solution.spectrum, self.solution.size
        n, count, y, x = len(self.y), len(self.rows), self.y[rows], self.x[rows]
        taps, stable = self.bands.taps(rows, self.band_ridge)
        # The fold's labelled rows lose `own`, unless the pairs are not among them.
        own = self.rows[rows] if self.pairs_teach else np.zeros_like(x)
        target = self.targets[rows] if self.pairs_teach else np.zeros((len(x), len(self.offset)))
        c, c_known = n / (n - 1), count / (count - 1)  # a scatter loses c times a row's square
        weight = (count - 1 - self.pairs_teach) / (n - 2)

        noise, kept = self._noise(rows, taps)
        ridge, stable = weight * self.ridge * noise, stable & kept & self._ordinary[rows]

        def times_scatter(w: Array, u: Array) -> Array:
            """Sw, given u = Hᵀw."""
            residuals = weight * (product(w, self.y_root.T) - product(u, self.x_root.T))
            lost = weight * c * (np.vecdot(w, y) - np.vecdot(u, x))[:, None]
            in_x = product(product(u, self.known_root.T), self.known_root) + lost * x
            in_x -= product(residuals, self.x_root) + c_known * np.vecdot(u, own)[:, None] * own
            in_y = product(residuals, self.y_root) - lost * y + ridge * w
            return banded(in_x, taps) + in_y

        # What the iterations leave of y - m, which at first is all of it.
        left = c * y - banded(self.gap + x / (n - 1) - own / (count - 1), taps)
        u, direction = np.zeros_like(left), spectrum.solved(left, size)  # u becomes HᵀS⁻¹(y - m)
        energy = np.vecdot(left, direction)
        goal = self.tolerance**2 * energy
        for _ in range(_MOST_STEPS):
            if not (active := stable & (energy > goal)).any():
                break
            pushed = times_scatter(direction, carried := transposed(direction, taps))
            step = np.where(active, energy / np.vecdot(direction, pushed), 0)[:, None]
            u += step * carried
            left -= step * pushed
            pulled = spectrum.solved(left, size)
            energy, before = np.vecdot(left, pulled), energy
            direction = pulled + np.where(active, energy / before, 0)[:, None] * direction
        # The pair's own target had this weight, through the mean and through Sxz.
        pull = 1 / (count - 1) + c_known * np.vecdot(u, own)
        predictions = self.offset + u @ self.cross - pull[:, None] * target
        return predicted(predictions, stable & (np.abs(energy) <= goal))


@dataclass(frozen=True, eq=False)
class ChannelRegression(RegressionRule):
    name = "channel"
    routes = (
        Route(
            "`GridBridge`, without weights",
            "Sherman–Morrison gives each feature's band, and conjugate gradients the weights",
            lambda solution: _has_band(solution) and solution.training.weights is None,
            lambda solution, pairs: _ChannelFolds(solution, _EXACT).scorer,
        ),
    )

    def check(self, training: Training) -> None:
        if self.regressor.estimator is not None or self.bridge.frozen:
            raise ValueError(
                "rule='channel' fits a ridge regression of its own, and its bridge from reference to "
                "measured, so it takes no regressor and no frozen bridge: use rule='estimate'"
            )

    def for_copies(self, resolved: Self, pairs: float, labelled: float) -> Self:
        """The ridge is a share of R, so it grows with the rows by itself."""
        return super().for_copies(resolved, pairs, 1)

    def solve(self, training: Training) -> Solution:
        """One ridge regression, on the rows Hx above the pairs' weighted residuals."""
        y, x = training.measured, training.reference
        rule: RegressionRule = self
        if self.bridge.is_a(GridBridge):  # H is the band alone: what else differs goes into R
            rule = with_band(self, x, y, training.groups).with_bridge(ridge=np.inf)
        schemas = training.schemas[1], training.schemas[0]
        resolved, bridge = rule.solved_bridge(x, y, schemas, training.weights)
        paired, taught = training.weights, training.known_weights
        mean, seen = centred(bridge.estimate(training.known[0]), taught)
        offset, targets = centred(training.known[1], taught)
        n, count, residuals = len(y), len(seen), centred(y - bridge.estimate(x), paired)[1]
        mass = n if paired is None else paired.sum()
        weight = freedom_of(count if taught is None else taught.sum(), count) / freedom_of(mass, n)
        rows = np.vstack([seen, np.sqrt(weight) * residuals])
        shares = np.repeat([1 / count, 1 / n], [count, n])
        targets = np.vstack([targets, np.zeros((n, len(offset)))])
        left, whole = (np.vecdot(part.T, part.T) for part in (residuals, centred(y, paired)[1]))
        units = weight * _noise_scatter(left, whole, max(mass, n))
        groups = None
        if training.groups is not None:
            known = training.known_groups
            known = training.groups.max() + 1 + np.arange(count) if known is None else known
            groups = np.append(known, training.groups)
        if isinstance(self.ridge, str):
            # A feature that only one pair moves shows neither its unit nor its noise.
            deviations = centred(y)[1]
            floors = own_units(deviations) / column_squares(deviations)
            floors = np.where(deviations.any(axis=0), np.maximum(floors, 1), 1)
            factors = floors if floors.max() > 1 else 1.0
            spectrum = RidgeSpectrum(rows, units * factors, groups, shares)
            scaled = targets / np.sqrt(column_squares(targets))
            means = np.repeat([1 / count, 1 / (n * weight)], [count, n])
            losses = spectrum.squared_errors(scaled) @ means
            size = float(spectrum.ridges[likeliest(losses, count)])
            resolved = replace(resolved, ridge=size * factors)
        elif isinstance(self.ridge, np.ndarray):
            spectrum, size = RidgeSpectrum(rows, units * self.ridge, groups, shares), 1.0
        else:
            spectrum, size = RidgeSpectrum(rows, units, groups, shares), self.ridge
        steps = (Projection(mean, spectrum.weights(targets, size), offset),)
        model = RegressionModel(steps, resolved, bridge, schemas)
        return Carried(model, training, spectrum, size, targets)


def _noise_scatter(left: Array, whole: Array, count: float) -> Array:
    """The diagonal for the ridge, from each feature's residual and whole scatter over the pairs.

    One more pair, which leaves of each feature the mean share, keeps any from 0.
    """
    whole = np.where(whole > 0, whole, whole.mean(axis=-1, keepdims=True))
    whole[whole == 0] = 1
    share = (left / whole).mean(axis=-1, keepdims=True) / count
    return left + whole * np.maximum(share, _LEAST_NOISE)
