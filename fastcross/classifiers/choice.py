"""The "auto" of the Gaussian classifiers: a few candidates, judged on held-out rows.

A candidate moves the pooled covariance a ``share`` of the way to a diagonal, in one ``unit`` for all
features or in one for each. It may then give each class a scale, some of its own covariance, and
Student-t tails. The candidates are tried in that order, each step starting from the best so far.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fastcross.classifiers.covariances import Shrinkage, Weights, log_density
from fastcross.classifiers.trials import Measured, Trial, some_rows, splits
from fastcross.data.arrays import Array
from fastcross.kernels.moments import Form
from fastcross.linalg.choice import first_within_error
from fastcross.linalg.factored import check_room, is_thin, moments_of, scaled_scatter
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.units import deviation_scales
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.products import gram
from fastcross.runtime.threads import cut

# The odds of neighbours differ by at least this step. Units that differ by less are one candidate.
_SHARE_STEP = 4
_SHARES = np.array([1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.9])
_HALF = 6  # the index of the share that stands when nothing tells the classes apart
_OWN_SHARES = (0.15, 0.5, 0.85, 0.98, 0.999)  # of the covariance of a class of average size
_DEGREES_OF_FREEDOM = (np.inf, 16.0, 4.0)
_SHARPNESS = np.array([2, 1, 0.4, 0.16, 0.06], np.float32)  # inverse temperatures
_LEAST_PROBABILITY = 1e-3  # bounds what one mislabelled row can cost
_LEAST_LOG = -30  # odds below this add nothing in float32, and would be slow
_LEAST_GAIN = 1e-3  # nats a row, which is worth at most 0.15% of the rows in errors
# A candidate must beat guessing by so many; without that, leave-one-out on noise is up to 3 points low.
_STANDARD_ERRORS = 3
_TESTED_ROWS = 512  # twice as many lowered the error on 140 tasks by 0.4% of itself
_MOST_SCORES = 2**17  # at a time, which stay in the cache
_LEAST_VARIANCE = 1e-12  # as a share of the whole; less may be rounding
_FEW_ROWS = 5  # groups; a column that moves in fewer can be of use to hardly any row

Goal = Literal["classes", "densities"]
Unit = Literal["own", "shared"]  # one for each feature, or one for all


class Options(NamedTuple):
    """What the search may choose from. None is "auto", and a sequence of one is a set value."""

    poolings: Sequence[float | None] | None = None
    scales: Sequence[Array | None] | None = None
    degrees_of_freedom: Sequence[float] | None = None
    units: tuple[Unit, ...] = ("own", "shared")
    gaussian: bool = False  # whatever degrees of freedom were asked for
    rank: int | None = None  # of a subspace known to hold every row
    goal: Goal = "classes"  # to tell the classes apart, or to describe each one in a single unit
    strength: float = 1.0  # the share of the chosen ridge and pooling to apply


class _Candidate(NamedTuple):
    unit: int
    share: int = _HALF
    pooling: float | None = np.inf
    scaled: bool = False
    degrees_of_freedom: float = np.inf

    @property
    def covariances(self) -> "_Candidate":
        """The candidate less what only rescales its distances: the key under which they are kept."""
        return _Candidate(
            self.unit, self.share, self.pooling, self.scaled and self.pooling != np.inf
        )


def _own_units(rows: Array, groups: Array, squares: Array) -> Array:
    """A squared unit for each feature, from some ``rows`` and the sum of ``squares`` of all.

    A feature that only a few groups of rows move has no unit that can be trusted, and gets at least
    the median one. Labels play no part, so a held-out row's label cannot leak through the units.
    """
    centred = rows - rows[0]
    centred -= centred.mean(axis=0)
    precisions = deviation_scales(centred) ** 2
    units = np.divide(1, precisions, out=squares.copy(), where=precisions > 0)
    carriers = np.einsum("ij,ij->j", centred, centred) * precisions  # k, if k equal rows deviate
    few = np.flatnonzero(carriers < len(rows) / 10)
    if len(few):
        moved = (1 / np.bincount(groups)[groups]) @ (
            rows[:, few] != np.median(rows[:, few], axis=0)
        )
        rare = few[(moved < _FEW_ROWS) | (carriers[few] < 1.5)]
        if len(rare) < len(units):
            units[rare] = np.maximum(units[rare], np.median(np.delete(units, rare)))
    return units


class ClassChoice:
    """The search for the `Shrinkage` under which a sample's held-out rows have the least loss."""

    def __init__(self, sample: Sample, options: Options) -> None:
        judged = sample.judged
        if sample.moments is None:
            diagonal = Moments.of_views(list(sample.views), sample.labels, "diagonal")
            sample = Sample(sample.widths, "diagonal", diagonal)
        moments = sample.reduced([0.0])[0]
        assert judged and judged.labels is not None and moments.labels is not None
        self._moments, self._judged, self._options = moments, judged, options
        self._linear = list(options.poolings or ()) == [np.inf]
        shape = len(moments.counts), min(moments.count, moments.width)
        if not (self._linear or is_thin(moments.count, *shape)):
            check_room(*shape)
        self.shares = moments.counts / moments.count
        self._total = max(moments.count - len(moments.counts), 1)  # degrees of freedom

        self._only_own = options.goal == "densities"
        # Testing one row in 100 costs little beside the fit itself.
        cheap = max(moments.count // 100, 2 * _TESTED_ROWS * self._only_own)
        self._most = max(_TESTED_ROWS, min(cheap, _MOST_SCORES // len(self.shares)))
        self._codes = np.searchsorted(moments.labels, judged.labels)
        self._splits = splits(judged, self._codes, moments.counts, self._most)
        self._tested = np.concatenate([np.empty(0, int), *(tested for _, tested in self._splits)])

        self._squares = moments.total().squares[0]
        if not self._squares.any():
            raise UnsolvableError(f"no feature varies among the {moments.count} sample(s)")
        self._varying = varying = (self._squares > 0) | (options.units == ("shared",))
        self._rows = judged.views[0] if varying.all() else judged.views[0][:, varying]
        self._width = min(self._rows.shape[1], options.rank or moments.width)
        self._distances: dict[_Candidate, Measured] = {}
        self._losses: dict[_Candidate, Array] = {}

    @cached_property
    def _units(self) -> list[Array]:
        """Each candidate diagonal, scaled so that shrinking toward it keeps the pooled trace."""
        squares, units = self._squares[self._varying], []
        within = self._moments.squares[:, self._varying].sum(axis=0)
        # The floor is for classes that are single points.
        within = np.maximum(within, _LEAST_VARIANCE * squares) / self._total
        for name in self._options.units:
            unit = np.ones(len(squares))
            if name == "own":
                some = some_rows(self._judged, np.ones(self._judged.size, bool), self._most)
                unit = _own_units(self._rows[some], self._judged.codes[some], squares)
            units.append(unit * np.mean(within / unit))
        ratios = units[0] / units[-1]
        return units if ratios.max() > _SHARE_STEP * ratios.min() else units[:1]

    @cached_property
    def _class_scales(self) -> list[Array]:
        """In each unit, each class's mean variance over the pooled one.

        It is shrunk toward 1 as if by one more row, of the pooled variance.
        """
        counts, squares = self._moments.counts, self._moments.squares[:, self._varying]
        ratios = [(squares / unit).mean(axis=1) / np.maximum(counts - 1, 1) for unit in self._units]
        return [np.where(ratio > _LEAST_VARIANCE, ratio, 1) ** (1 - 1 / counts) for ratio in ratios]

    def _trials_in(self, unit: Array) -> list[Trial]:
        """One `Trial` for each split, with every feature divided by the root of its ``unit``."""
        moments, varying, scales = self._moments, self._varying, 1 / np.sqrt(unit)
        origin = moments.means[0, varying]
        if moments.form != "diagonal" and self._splits[0][0] is None:
            means = (moments.means[:, varying] - origin) * scales
            scatter = scaled_scatter(moments.scatter, scales, varying)
            rows, codes = (self._rows[self._tested] - origin) * scales, self._codes[self._tested]
            return [Trial(replace(moments, means=means, scatter=scatter), rows, codes, inside=True)]
        rows, trials = (self._rows - origin) * scales, []
        if len(rows) < rows.shape[1]:  # any root of the Gram matrix has the rows' geometry
            inner = gram(rows.T)
            rows = np.linalg.cholesky(with_ridge(inner, 1e-13 * inner.trace()))  # past rounding
        form: Form = "pooled" if self._linear else "full"
        for training, tested in self._splits:
            kept = slice(None) if training is None else training
            trained = moments_of([rows[kept]], self._codes[kept], form)
            trials.append(
                Trial(trained, rows[tested], self._codes[tested], inside=training is None)
            )
        return trials

    @cached_property
    def _trials(self) -> list[list[Trial]]:
        return [self._trials_in(unit) for unit in self._units]

    def _scales(self, candidate: _Candidate) -> Array | None:
        if not candidate.scaled:
            return None
        given = self._options.scales
        return given[0] if given else self._class_scales[candidate.unit]

    def _shrinkage(self, candidate: _Candidate, total: int) -> Shrinkage:
        """What the candidate means for a pooled scatter with ``total`` degrees of freedom.

        The ridge is a multiple of the candidate's unit.
        """
        share, pooling = _SHARES[candidate.share], candidate.pooling
        rows = float(total * share / (1 - share))
        if pooling is None:
            rows /= len(self._moments.counts)
        else:
            pooling *= total / self._total
        return Shrinkage(rows, rows, pooling, self._scales(candidate), candidate.degrees_of_freedom)

    def _measure(self, candidates: list[_Candidate], only_own: bool) -> list[Measured]:
        """The tested rows' distances and log determinants. The candidates differ only in share."""
        first, trials = candidates[0], self._trials[candidates[0].unit]
        outside = self._width - trials[0].rows.shape[1]  # directions that have only the ridge
        if first.pooling == np.inf:
            shares = _SHARES[[candidate.share for candidate in candidates]]
            distances, logs = _joined(trial.pooled(shares, only_own) for trial in trials)
            return list(zip(distances, logs + outside * np.log(shares)[:, None, None], strict=True))

        def separate(candidate: _Candidate, trial: Trial) -> Measured:
            shrinkage = self._shrinkage(candidate, trial.total)
            own, pooled, ridge = shrinkage.weights(trial.moments.counts - 1, trial.total)
            ridge = ridge * shrinkage.ridge
            distances, logs = trial.separate(Weights(own, pooled, ridge), only_own)
            return distances, logs + outside * _by_row(np.log(ridge), trial.codes, only_own)

        return [_joined(separate(candidate, trial) for trial in trials) for candidate in candidates]

    def _log_densities(self, candidate: _Candidate, measured: Measured, only_own: bool) -> Array:
        distances, logs = measured
        if candidate.pooling == np.inf and (scales := self._scales(candidate)) is not None:
            scales = _by_row(scales, self._codes[self._tested], only_own)
            distances, logs = distances / scales, logs + self._width * np.log(scales)
        return log_density(distances, logs, self._width, candidate.degrees_of_freedom)

    def _scores(self, candidate: _Candidate) -> Array:
        key = candidate.covariances
        if key not in self._distances:  # one eigendecomposition serves every share
            alike = (
                [_Candidate(key.unit, share) for share in range(len(_SHARES))]
                if key.pooling == np.inf
                else [key]
            )
            self._distances.update(zip(alike, self._measure(alike, self._only_own), strict=True))
        return self._log_densities(candidate, self._distances[key], self._only_own)

    @cached_property
    def _log_priors(self) -> Array:
        if not self._judged.interpolated:
            return np.log(self.shares)
        return np.log(np.bincount(self._codes, None, len(self.shares)) / len(self._codes))

    def _row_losses(self, candidates: list[_Candidate]) -> Array:
        """The loss of each tested row under each candidate, (candidates, rows).

        The log loss is taken at the temperature that suits each candidate, so that it judges the
        order of the classes, and not how bold the probabilities are.
        """
        scores, codes = np.array(list(map(self._scores, candidates))), self._codes[self._tested]
        if self._only_own:
            return -scores[:, 0]
        scores += self._log_priors[:, None]
        scores -= scores.max(axis=1, keepdims=True)
        logs = np.maximum(scores, _LEAST_LOG / _SHARPNESS[-1], out=scores).astype(np.float32)
        odds = logs[:, None] * _SHARPNESS[:, None, None]
        np.exp(np.maximum(odds, _LEAST_LOG, out=odds), out=odds)
        losses = -np.log(
            odds[..., codes, np.arange(len(codes))] / odds.sum(axis=2) + _LEAST_PROBABILITY
        )
        return losses[np.arange(len(losses)), losses.sum(axis=2).argmin(axis=1)]

    def _beats_guessing(self, losses: Array) -> bool:
        """Whether these losses are below those of the priors by `_STANDARD_ERRORS`.

        If not, the best candidate is only the luckiest, and would flatter leave-one-out.
        """
        guessed = -np.log(np.exp(self._log_priors) + _LEAST_PROBABILITY)[self._codes[self._tested]]
        gains = guessed - losses
        by_group = np.bincount(self._judged.codes[self._tested], gains - gains.mean())
        return bool(gains.sum() > _STANDARD_ERRORS * np.sqrt(by_group @ by_group))

    def _lowest(self, candidates: list[_Candidate]) -> _Candidate:
        """The first whose loss is within `_LEAST_GAIN` of the lowest."""
        first, losses = candidates[0], self._losses
        perfect = not self._only_own and first in losses and losses[first].sum() < 0
        if perfect or not self._splits or len(set(candidates)) == 1:
            return first
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in losses]
        scores = len(_SHARPNESS) * len(self.shares) * len(self._tested)
        for some in cut(len(new), max(_MOST_SCORES // scores, 1)):
            losses.update(zip(new[some], self._row_losses(new[some]), strict=True))
        sums = np.array([losses[candidate] for candidate in candidates]).sum(axis=1, dtype=float)
        return candidates[(sums <= np.fmin.reduce(sums) + _LEAST_GAIN * len(self._tested)).argmax()]

    def _trusted(self, rival: _Candidate, best: _Candidate) -> _Candidate:
        """The ``rival`` if it beats guessing, and otherwise the ``best`` so far."""
        trusted = rival == best or self._only_own or self._beats_guessing(self._losses[rival])
        return rival if trusted else best

    def _plainest(self, kinds: list[list[_Candidate]], start: _Candidate) -> _Candidate:
        """The best of the first of these ``kinds``, unless a later kind wins by a standard error.

        No later step would undo a unit, or scales, that only luck had favoured. If the winner does
        not beat guessing, ``start`` stays.
        """
        rivals = [self._lowest(kind) for kind in kinds]
        if len(rivals) > 1 and all(rival in self._losses for rival in rivals):
            losses = np.array([self._losses[rival] for rival in rivals], float)
            rivals = rivals[first_within_error(losses, self._judged.codes[self._tested]) :]
        return self._trusted(rivals[0], start)

    @cached_property
    def _best(self) -> _Candidate:
        options, size = self._options, self._total / len(self.shares)
        shares = [_HALF, *range(len(_SHARES) - 1, -1, -1)]
        poolings = options.poolings or [np.inf, *(size * (1 - own) / own for own in _OWN_SHARES)]
        scaled = [options.scales[0] is not None] if options.scales else [False, True]
        tails = options.degrees_of_freedom or _DEGREES_OF_FREEDOM

        pooled = [[_Candidate(unit, share) for share in shares] for unit in range(len(self._units))]
        unit, share, *_ = self._plainest(pooled, pooled[0][0])
        shapes = [[_Candidate(unit, share, poolings[0], s, tail) for tail in tails] for s in scaled]
        best = self._plainest(shapes, shapes[0][0])

        def steps(start: _Candidate) -> Iterator[list[_Candidate]]:
            """More of each class's own covariance, or else, with some of it, the next share."""
            for pooling in poolings[poolings.index(start.pooling) + 1 :][:1]:
                yield [start._replace(pooling=pooling, degrees_of_freedom=tail) for tail in tails]
            for share in (start.share - 1, start.share + 1):
                if start.pooling != np.inf and 0 <= share < len(_SHARES):
                    yield [start._replace(share=share)]

        def climb(start: _Candidate) -> _Candidate:
            for step in steps(start):
                if (rival := self._lowest([start, *step])) != start:
                    return climb(rival)
            return start

        best = self._trusted(climb(best), best)
        if not self._only_own:  # of wide rows they take as much room as the fit that follows
            vars(self).pop("_trials", None)
        return best

    def shrinkage(self) -> Shrinkage:
        """The best candidate. A feature that never varies gets no ridge, and so plays no part."""
        chosen, unit = self._shrinkage(self._best, self._total), self._units[self._best.unit]
        size = None if self._options.poolings else self._total / len(self.shares)
        chosen = chosen.weakened(self._options.strength, size)
        if self._options.units[self._best.unit] == "shared" and self._varying.all():
            return replace(chosen, ridge=float(chosen.ridge * unit[0]))
        ridge = np.zeros(len(self._varying))
        ridge[self._varying] = chosen.ridge * unit
        return replace(chosen, ridge=ridge)

    def held_out(self) -> tuple[Array, Array, Array]:
        """The tested rows, their classes, and their log densities (rows, classes) under the best."""
        best, scores = self._best, np.empty((0, 0))
        if self._splits:
            scores = self._log_densities(best, self._measure([best.covariances], False)[0], False).T
        return self._judged.views[0][self._tested], self._codes[self._tested], scores


def unjudged_shrinkage(moments: Moments) -> Shrinkage:
    """The fallback when there are no rows to hold out.

    The ridge, a diagonal of the pooled variances, stands for as many rows as there are features,
    and so does the pooling.
    """
    within = moments.squares.sum(axis=0) / max(moments.degrees_of_freedom.sum(), 1)
    ridge = np.maximum(within, _SHARES[0] * moments.total().squares[0] / moments.count)
    return Shrinkage(ridge * moments.width, moments.width, moments.width)


def _by_row(values: Array, codes: Array, only_own: bool) -> Array:
    """A value for each class, laid out as the distances are."""
    return values[codes] if only_own else values[:, None]


def _joined(parts: Iterable[Measured]) -> Measured:
    distances, logs = zip(*parts, strict=True)
    if len(distances) == 1:
        return distances[0], logs[0]
    return np.concatenate(distances, axis=-1), np.concatenate(logs, axis=-1)
