"""The automatic ridges of a linear bridge.

A candidate is a multiple of a unit: one that the features share, or each feature's own variance. A
view's ridge is the candidate with which it predicts held-out rows of the other view best. The ridge
for the channel's noise is the one under which held-out residuals are likeliest.

Where rows far outnumber features, all have much the same leverage, and those losses follow from the
moments: that is generalised cross-validation (Golub, Heath and Wahba, 1979).
"""

from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcross.data.arrays import Array
from fastcross.linalg.choice import Judged, first_within_error
from fastcross.linalg.ridge import MULTIPLES, Requested, Ridge, generalised_losses, usable_ridges
from fastcross.linalg.ridge_path import RidgePath
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span, centred_rows
from fastcross.linalg.subset import Subset
from fastcross.linalg.tolerances import LEAST_KEPT, ROUNDING
from fastcross.linalg.units import deviation_scales, feature_units
from fastcross.linalg.views import Components, View, split_views
from fastcross.linalg.whitening import (
    UnsolvableError,
    spectrum,
    spectrum_work,
    unit_scales,
    whitener,
)
from fastcross.runtime.products import gram, product
from fastcross.runtime.threads import run_tasks

Views = tuple[View, View, Array]  # measured, reference, and their cross scatter

# Generalised cross-validation needs so many independent rows per feature, and no leverage above
# _EVEN: beyond ½, a row outweighs all the others in its own prediction.
_TALL, _EVEN = 10, 0.5
_SURELY_TALL = 25  # distinct rows per feature, from which near copies are not looked for
_LARGEST_GROUP = 256  # rows; more are thinned, as a group's cost is cubic
_MOST_TARGETS = 2048  # beyond, half as many mixtures of them give each row's loss to 4%
_SKETCH = 8  # mixtures of the targets, on which the search for the best ridge starts
# The largest ratio of a feature's variance to its shared unit. A feature beyond it would round the
# others out of the eigenvalues, and no candidate would shrink it, so its unit is raised.
_WIDEST_RATIO = 1e5
_FLAT = 1e-6  # losses this close, above the rounding of float32, tie; the larger ridge wins
# A channel's classes differ along few directions, which the error of prediction hardly sees. Beyond
# the mean eigenvalue a ridge leaves them to their priors: on Wikipedia's images and texts, with 100
# pairs, the error is 0.60 at that ridge and 0.77 at ten times it.
_GAIN_MULTIPLES = MULTIPLES[MULTIPLES <= 1]
# For the same reason, a bridge that feeds a classifier keeps 3/4 of a direction of mean variance. More
# ridge draws every estimate into the central class: there CCA's channel errs 0.83 without this limit,
# 0.74 at the mean eigenvalue and 0.62 at this; and leave-one-out on noise says 0.63, 0.52 and 0.50.
_CLASS_MULTIPLES = MULTIPLES[MULTIPLES <= 1 / 3]
_NOISE_MULTIPLES = np.logspace(2, -6, 25)  # of the residuals' mean variance, falling


class Principal(NamedTuple):
    """Rows on their principal axes, after each feature is divided by the root of its ``unit``."""

    unit: Ridge
    coordinates: Array
    squares: Array
    span: Span | None  # if the fit can use it


def chosen_views(
    pairs: Sample, ridges: tuple[Requested, Requested], pca: tuple[Components, Components]
) -> Views:
    """`split_views`, with each "auto" resolved."""
    views = split_views(pairs, _numbers(ridges), pca)
    if not any(isinstance(ridge, str) for ridge in ridges):
        return views
    choice = (_WeightedChoice if pairs.weighted else _Choice)(pairs, views)
    multiples = _CLASS_MULTIPLES if pairs.for_classes else MULTIPLES
    sides = [side for side, ridge in enumerate(ridges) if isinstance(ridge, str)]
    work = sum(spectrum_work(len(view.scatter)) for view in views[:2])
    chosen = run_tasks(lambda side: (side, choice.ridge(side, multiples)), sides, work)
    return choice.views_with([dict(chosen).get(side, r) for side, r in enumerate(_numbers(ridges))])


def channel_views(
    pairs: Sample, views: Views, noise: Requested, gain: Requested, gain_share: float
) -> Views:
    """A bridge's views with the ridges of the channel y ≈ Hx + b: ``noise`` on y, and ``gain`` on x.

    An "auto" gain is ``gain_share`` times the ridge with which x predicts y best. An "auto" noise
    is judged on the residuals at that best ridge.
    """
    choice = (_WeightedChoice if pairs.weighted else _Choice)(pairs, views)
    best = choice.ridge(1, _GAIN_MULTIPLES) if isinstance(gain, str) else gain
    noise = choice.noise_ridge(best) if isinstance(noise, str) else noise
    return choice.views_with([noise, best * gain_share if isinstance(gain, str) else best])


def _numbers(ridges: tuple[Requested, Requested]) -> tuple[Ridge, Ridge]:
    first, second = (0.0 if isinstance(ridge, str) else ridge for ridge in ridges)
    return first, second


class _Choice:
    """Chooses the ridges of two views. Side 0 is the measured view, and side 1 the reference."""

    def __init__(self, pairs: Sample, views: Views) -> None:
        self.pairs, self.views, self.cross = pairs, views[:2], views[2]
        self.spans = [[view.span] if view.span else [] for view in self.views]
        self.subset = pairs.subset or (None if pairs.moments else Subset.of(pairs.views))
        self._leverages: dict[int, float] = {}

    def views_with(self, ridges: list[Ridge]) -> Views:
        """The views under these ridges. A wide one gets a new span if its ridge has other units."""
        spans = [
            self._span_for(side, ridge if view.axes is None else 1.0)
            for side, (view, ridge) in enumerate(zip(self.views, ridges, strict=True))
        ]
        measured, reference = self.views
        if self.pairs.moments or all(s is v.span for s, v in zip(spans, self.views, strict=True)):
            return (
                replace(measured, ridge=ridges[0]),
                replace(reference, ridge=ridges[1]),
                self.cross,
            )
        return split_views(self.pairs, (ridges[0], ridges[1]), (measured.pca, reference.pca), spans)

    def _span_for(self, side: int, ridge: Ridge) -> Span | None:
        return next((span for span in self.spans[side] if span.suits(ridge)), None)

    # The rows that judge

    @cached_property
    def _distinct(self) -> Array:
        assert self.subset
        return np.append(True, self.subset.hashes[1:] != self.subset.hashes[:-1])

    @cached_property
    def _distinct_count(self) -> float:
        """The number of distinct pairs in the whole sample, as estimated from the subset."""
        return self.pairs.count * (
            np.count_nonzero(self._distinct) / self.subset.size if self.subset else 1.0
        )

    def _moments_judge(self, *sides: int) -> bool:
        """Whether generalised cross-validation may replace holding rows out, for these inputs.

        It may if the rows are many for the features, independent, and of even leverage. It must if
        no rows were kept.
        """
        subset, width = self.subset, max(self.views[side].kept_width for side in sides)
        wide = self.pairs.moments is None and self.pairs.count <= max(self.pairs.widths)
        if wide or subset is None:
            return subset is None
        if subset.complete and (
            self._distinct_count < _TALL * width or self._leverage(*sides) > _EVEN
        ):
            return False
        if subset.groups is None and self._distinct_count >= _SURELY_TALL * width:
            return True
        # Exact copies only lower the count. Other relatives must be held out, if they are common.
        return bool(subset.judged.codes.max() + 1 >= 0.9 * self._distinct.sum())

    def _leverage(self, *sides: int) -> float:
        """The largest leverage of any row in these views, without a ridge."""
        assert self.subset
        for side in sides:
            if side not in self._leverages:
                view, rows = replace(self.views[side], ridge=0.0), self.subset.views[side]
                whitened = product(rows - view.origin, view.weights(view.whitener))
                self._leverages[side] = float(np.vecdot(whitened, whitened).max())
        return max(self._leverages[side] for side in sides)

    @cached_property
    def _judged(self) -> Judged:
        assert self.subset
        judged = self.subset.judged
        if judged.complete and judged.independent and self.pairs.moments is None:
            return replace(judged, views=self.pairs.views)  # in the order of the spans
        if judged.codes.max() < 1:  # a single group leaves nothing to train on
            judged = replace(judged, codes=np.arange(judged.size))
        return judged.thinned(_LARGEST_GROUP)

    def _rows(self, side: int) -> Array:
        view, rows = self.views[side], self._judged.views[side]
        return rows if view.axes is None else view.encoder(view.axes)(rows)

    def _shares_unit(self, side: int) -> bool:
        view = self.views[side]
        return view.axes is not None or bool(view.hidden) or self.pairs.shared_units[side]

    def _units(self, side: int) -> list[Ridge]:
        """The candidate units of a view's ridge: a shared one, then the features' variances."""
        view, subset = self.views[side], self.subset
        if self._shares_unit(side):
            return [1.0]
        squares = view.span.feature_squares if view.span else view.scatter.diagonal()
        rows = subset.views[side] if subset else None
        if rows is not None and not self._distinct.all():
            rows = rows[self._distinct]
        own = feature_units(squares / view.count, view.origin, rows)
        if own.max() < _WIDEST_RATIO * own.min():
            return [1.0, own]
        shared = np.maximum(own / _WIDEST_RATIO, np.median(own))
        return [shared if np.ptp(shared) else 1.0, own]

    def _principal(self, side: int, unit: Ridge) -> Principal:
        rows, scales = self._rows(side), np.sqrt(unit) if np.ndim(unit) else None
        span = None
        if len(rows) <= rows.shape[1]:
            own = self.pairs.moments is None and rows is self.pairs.views[side]
            span = (self._span_for(side, unit) if own else None) or Span(rows, scales)
            if own:
                self.spans[side].append(span)
            squares, coordinates = span.squares, span.coordinates
            unit = unit if span.units is None else span.units**2
        else:
            view, centred = self.views[side], _centred(rows)
            known = len(rows) == view.count and view.axes is None and view.span is None
            scatter = view.scatter if known else gram(centred)
            factors = np.reshape(unit**-0.5, (-1, 1))
            squares, axes = spectrum(scatter * factors * factors.T)
            coordinates = product(centred, axes * factors)
        # Rounding leaves the smaller ones far from orthogonal.
        kept = np.count_nonzero(squares > 1e-10 * squares[:1])
        if not kept:
            raise UnsolvableError(f"no feature of {self.views[side].name} varies among the pairs")
        return Principal(unit, coordinates[:, :kept], squares[:kept], span)

    def _principals(self, side: int) -> list[Principal]:
        units = self._units(side)
        return [self._principal(side, unit) for unit in units[: 1 if _alike(units[-1]) else 2]]

    # The ridge of a regression

    def ridge(self, side: int, multiples: Array = MULTIPLES) -> Ridge:
        """The ridge with which this view predicts held-out rows of the other best."""
        if self._moments_judge(side):
            return self._ridge_by_moments(side, multiples)
        judged, targets = self._judged, _centred(self._rows(1 - side))
        if not self._shares_unit(1 - side):
            targets *= deviation_scales(targets)
        targets, errors, candidates = _narrow(targets), [], []
        if targets.shape[1] > _SKETCH:  # twice as quick, and far finer than the candidates' steps
            targets = (targets / (np.abs(targets).max() or 1)).astype(np.float32)
        for unit, coordinates, squares, _ in self._principals(side):
            ridges = usable_ridges(
                multiples * squares.sum() / min(len(squares), judged.codes.max()), squares
            )
            if len(squares) >= judged.codes.max():  # the rows can be fitted exactly
                ridges = ridges[ridges >= min(1e3 * LEAST_KEPT * squares[-1], ridges[-1])]
            least, ridge = _least_error(
                RidgePath(coordinates, squares, judged.codes), targets, ridges
            )
            errors.append(least)
            candidates.append(ridge * unit * judged.count / judged.size)
        return candidates[first_within_error(np.array(errors), judged.codes)]

    def _ridge_by_moments(self, side: int, multiples: Array) -> Ridge:
        view, other, count = self.views[side], self.views[1 - side], self._distinct_count
        scatter, totals = (
            view.kept_scatter(view.scatter),
            other.kept_scatter(other.scatter).diagonal(),
        )
        weights = unit_scales(totals) if other.axes is None else np.ones(len(totals))
        cross = other.kept(view.kept(self.cross.T if side else self.cross).T).T * weights
        found, units = [], self._units_by_moments(side)
        for unit in units:
            scales = np.reshape(unit**-0.5, (-1, 1))
            ridges, losses = generalised_losses(
                scatter * scales * scales.T,
                cross * scales,
                float(totals @ weights**2),
                count,
                multiples,
            )
            best = np.flatnonzero(losses <= losses.min() * (1 + 1e-9))[-1]  # the largest of equals
            # A shared unit must win by the price of a parameter, since units should not matter.
            found.append(
                (losses[best] * (1 if unit is units[-1] else 1 + 2 / count), ridges[best] * unit)
            )
        return min(found, key=lambda candidate: candidate[0])[1]

    def _units_by_moments(self, side: int) -> list[Ridge]:
        units = self._units(side)
        return units[-1:] if _alike(units[-1]) else units

    # The ridge of the channel's noise

    def noise_ridge(self, gain: Ridge) -> Ridge:
        """The ridge on the residual scatter of y given x under which held-out residuals are likeliest.

        ``gain`` is the ridge of that regression.
        """
        if self._moments_judge(0, 1):
            return self._noise_by_moments(gain)
        judged, measured = self._judged, self.views[0]
        mass = judged.count / judged.size
        per_feature = np.ndim(gain) and self.views[1].axes is None and np.all(gain)
        unit, coordinates, squares, _ = self._principal(1, gain if per_feature else 1.0)
        ridge = max(float(np.mean(gain / unit)) / mass, MULTIPLES[0] * squares.mean())
        path, candidates, losses = RidgePath(coordinates, squares, judged.codes), [], []
        rows = self._rows(0)
        varying = rows.max(axis=0) > rows.min(axis=0)
        principals = self._principals(0)
        # With rows to spare, directions in which none varies are not part of the density.
        rank = max(len(principal.squares) for principal in principals)
        width = rank if rank < judged.codes.max() else int(varying.sum()) + measured.hidden
        for unit, targets, _, _ in principals:
            if targets.shape[1] < rank:  # in this unit, small features are lost to rounding
                continue
            residuals = path.residuals(ridge, *path.split(targets))
            noises = _NOISE_MULTIPLES * np.vdot(targets, residuals) / width
            jacobian = width * np.log(unit[varying]).mean() if isinstance(unit, np.ndarray) else 0.0
            with np.errstate(invalid="ignore", divide="ignore"):
                found = path.surprises(ridge, targets, width, noises) + jacobian
            losses += np.nan_to_num(found.sum(axis=1), nan=np.inf, neginf=np.inf).tolist()
            candidates += [noise * unit * mass for noise in noises]
        return candidates[int(np.argmin(losses))]

    def _noise_by_moments(self, gain: Ridge) -> Ridge:
        """`RidgePath.surprises`, with each row's leverage and A replaced by their means."""
        measured, reference, count = (
            self.views[0],
            replace(self.views[1], ridge=gain),
            self._distinct_count,
        )
        explained = measured.kept(product(self.cross, reference.whitener))
        scatter = measured.kept_scatter(measured.scatter)
        fitted = 1 + np.vdot(reference.whitener, product(reference.scatter, reference.whitener))
        free = max(1 - fitted / count, LEAST_KEPT)
        unit = self._units_by_moments(0)[-1]
        scales = np.reshape(unit**-0.5, (-1, 1))
        values = np.linalg.eigvalsh((scatter - gram(explained.T)) * scales * scales.T)
        values = np.maximum(values[-whitener(scatter).shape[1] :], 0)
        noises = _NOISE_MULTIPLES * max(
            values.mean(), ROUNDING * (scatter.diagonal() / unit).mean()
        )
        totals = values + noises[:, None]
        left = np.maximum(1 - (values / totals).sum(axis=1) / (count * free), LEAST_KEPT)
        losses = np.log(totals).sum(axis=1) + np.log(left) + (count - 2) * (1 / left - 1) / free
        return noises[losses.argmin()] * unit


class _WeightedChoice(_Choice):
    """Chooses on an unweighted draw of the rows, and scales the ridge by the weight of each."""

    @cached_property
    def _drawn(self) -> tuple[_Choice, float]:
        pairs, weight = self.pairs.unweighted()
        pca = self.views[0].pca, self.views[1].pca
        return _Choice(pairs, split_views(pairs, (0.0, 0.0), pca)), weight

    def ridge(self, side: int, multiples: Array = MULTIPLES) -> Ridge:
        choice, weight = self._drawn
        return choice.ridge(side, multiples) * weight

    def noise_ridge(self, gain: Ridge) -> Ridge:
        choice, weight = self._drawn
        return choice.noise_ridge(gain / weight) * weight


def _alike(unit: Ridge) -> bool:
    """Whether the features' own units are within a factor of 2 of the shared one, in deviations."""
    units = np.atleast_1d(unit)
    return bool(units.max() < 4 * units.sum() / len(units) < 16 * units.min())


def _centred(rows: Array) -> Array:
    return centred_rows(rows)[1]


def _narrow(targets: Array) -> Array:
    """Targets with fewer columns but the same Gram matrix, and so the same losses.

    Beyond `_MOST_TARGETS` columns, random mixtures of them keep the losses nearly in proportion.
    """
    if targets.shape[1] <= 2 * len(targets):
        return np.asarray(targets)
    factor, pivots, rank, _ = lapack.dpstrf((targets @ targets.T).T, lower=True, overwrite_a=True)
    factor = np.tril(factor[:, :rank])
    if rank > _MOST_TARGETS:
        factor = product(
            factor, np.random.default_rng(0).standard_normal((rank, _MOST_TARGETS // 2))
        )
    return np.asarray(factor[np.argsort(pivots)])


@lru_cache(4)
def _mixtures(width: int) -> Array:
    return np.random.default_rng(0).standard_normal((width, _SKETCH), np.float32)


def _least_error(path: RidgePath, targets: Array, ridges: Array) -> tuple[Array, float]:
    """The held-out squared error of each row at the best of the ``ridges``, and that ridge.

    Every third ridge is tried on a few random mixtures of the targets. From the best of those, the
    search steps downhill on the full error.
    """
    parts = rough = path.split(targets)
    if targets.shape[1] > _SKETCH:
        mixtures = _mixtures(targets.shape[1])
        rough = parts[0] @ mixtures, parts[1] @ mixtures
    errors = cache(lambda index: path.squared_errors(ridges.item(index), *parts))
    coarse = np.arange(len(ridges) - 1, -1, -3)
    best = coarse.item((path.summed_errors(ridges[coarse], *rough) * (1 - _FLAT * coarse)).argmin())
    for step in 1, -1:
        while 0 <= best + step < len(ridges):
            if not errors(best + step).sum() < errors(best).sum() * (1 + step * _FLAT):
                break
            best += step
    return errors(best), float(ridges[best])
