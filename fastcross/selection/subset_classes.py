"""Gaussian classes over many candidate features, whole and with one row left out."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcross.classifiers.choice import Goal, Options
from fastcross.classifiers.covariances import divisors_of
from fastcross.classifiers.parameters import ClassSolver
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.labels import encode_labels
from fastcross.kernels.layout import aligned_zeros
from fastcross.kernels.subset_errors import class_segments
from fastcross.linalg.ridge import as_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import screened_sample
from fastcross.linalg.tolerances import LEAST_RIDGE, NOISE
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import cut
from fastcross.runtime.thresholds import CONVERTED_ITEMS
from fastcross.selection.subset_factors import Models, RootScatters, WholeScatters

_MOST_PILOT_FEATURES = 64
_WIDEST_WHOLE = 256  # up to here, whole scatter matrices are cheaper than their rows one by one


class Candidates:
    """Labelled rows, from whose features a subset is to be chosen.

    Attributes
    ----------
    moments : of each class; only the diagonals, unless the features are few
    segments, length : where each class lies in `centred`, and the length of its rows
    """

    def __init__(self, rows: Rows, labels: Array) -> None:
        self.rows, self.labels, (self.count, self.width) = rows, labels, rows.shape
        self.classes, self.codes = encode_labels(labels)
        if len(self.classes) < 2:
            raise ValueError("y has 1 class, and features are chosen to tell at least 2 apart")
        whole = self.width <= _WIDEST_WHOLE and self.width < self.count
        sample = Sample.of([rows], self.codes, "full" if whole else "diagonal")
        self.moments = sample.reduced([0.0])[0]
        self.total = self.moments.total()
        self.varies = self.total.squares[0] > 0
        self.segments, self.length = class_segments(self.moments.counts)

    def columns(self, features: Array) -> Array:
        blocks = cut(self.count, max(CONVERTED_ITEMS // self.width, 1))
        return np.concatenate([np.asarray(self.rows[block])[:, features] for block in blocks])

    @cached_property
    def positions(self) -> Array:
        """Where each row lies in `centred`."""
        positions = np.empty(self.count, np.intp)
        positions[np.argsort(self.codes, kind="stable")] = np.r_[*self.segments]
        return positions

    @cached_property
    def centred(self) -> Array:
        """Each row less its class's mean, as (features, positions), with zeros between the classes."""
        check_memory(self.width * self.length, "a copy of X", "search on a sample of the rows")
        centred = aligned_zeros(self.width, self.length)
        for block in cut(self.count, max(CONVERTED_ITEMS // self.width, 64)):
            rows = np.asarray(self.rows[block]) - self.moments.means[self.codes[block]]
            centred[:, self.positions[block]] = rows.T
        centred[~self.varies] = 0
        return centred

    @cached_property
    def within(self) -> Array:
        """Each feature's variance within the classes. One that is constant in each still gets a width."""
        within = self.moments.squares.sum(axis=0) / max(self.count - len(self.classes), 1)
        overall = self.total.squares[0] / max(self.count - 1, 1)
        return np.where(within > 1e-26 * overall, within, 1e-6 * overall)

    @cached_property
    def pilot_features(self) -> Array:
        """The features on which "auto" is resolved: all of a few, else the best by Fisher's ratio."""
        most = min(_MOST_PILOT_FEATURES, self.count - 1)
        if self.width <= most:
            return np.arange(self.width)
        ratios = self.total.squares[0] / np.where(self.varies, self.within, 1)
        return np.sort(np.argsort(-ratios, kind="stable")[:most])

    def extended(self, ridge: Array | float, variances: Array) -> Array:
        """The pilot features' ridge, and for every other feature the median multiple of its variance."""
        own = variances[self.pilot_features]
        multiples = np.broadcast_to(ridge, len(own))[own > 0] / own[own > 0]
        extended = variances * (np.sort(multiples)[len(multiples) // 2] if len(multiples) else 0.0)
        extended[self.pilot_features] = ridge
        return extended

    def scatters(self) -> WholeScatters | RootScatters:
        """Each class's scatter, and then that between the classes."""
        offsets = self.moments.means - self.total.means
        between = np.where(self.varies, offsets, 0).T * np.sqrt(self.moments.counts)
        if self.moments.form == "full":
            return WholeScatters(np.concatenate([self.moments.scatter, [between @ between.T]]))
        return RootScatters([*(self.centred[:, segment] for segment in self.segments), between])


class ClassParameters(NamedTuple):
    """The parameters of a quadratic classifier, as numbers. Its classes are Gaussian, and not pooled."""

    ridge: Array
    ridge_rows: float
    priors: Array | None

    @classmethod
    def resolve(
        cls, data: Candidates, ridge: Data, ridge_rows: float | str, priors: Data, goal: Goal
    ) -> "ClassParameters":
        ridge = as_ridge(ridge, data.width)
        if isinstance(ridge, str):
            sample = screened_sample(data.columns(data.pilot_features), data.labels)
        else:  # the parameters are only read, which needs no rows
            sample = Sample((data.width,), "diagonal", replace(data.moments, labels=data.classes))
        options = Options(units=("own",), goal=goal)
        solver = ClassSolver(sample, ridge, ridge_rows, priors, None, None, np.inf, options)
        chosen = solver.shrinkage
        ridge = data.extended(chosen.ridge, data.within) if solver.choice else ridge
        return cls(np.full(data.width, ridge), chosen.ridge_rows, solver.fixed_priors)


def class_models(data: Candidates, parameters: ClassParameters, mix: Array) -> Models:
    """The models ``mix @ ridged class scatters``, and their support.

    With a ridge on every feature that varies, none is redundant, and the support is the identity.
    """
    ridge, squares = parameters.ridge, data.moments.squares
    whole = np.zeros((len(mix) + 1, mix.shape[1] + 1))
    whole[:-1, :-1] = mix
    if not ridge[data.varies].all():  # the support is that of all the rows
        whole[-1] = 1
        ridges = np.outer(np.append(mix.sum(axis=1), 1), ridge)
        return Models(data.scatters(), whole, ridges, data.classes)
    # As in the classifier, a class in which an outlier would round the ridge away gets a larger one.
    # Two features that it dominates have a variance inflation of squares / (2 ridge).
    has_outlier = (squares * NOISE / 2 > ridge).any(axis=1, keepdims=True)
    ridges = np.concatenate([mix @ (ridge + has_outlier * LEAST_RIDGE * squares), [ridge > 0]])
    return Models(data.scatters(), whole, ridges, data.classes, ridged=True)


class FoldCounts:
    """What the sizes of the classes decide in a fold of leave-one-out.

    Each class counts twice: whole, for the rows of other classes, and then less one row, for its
    own. A row at z from the mean of its class of n lies at z n / (n - 1) from the mean of the
    rest, whose scatter is smaller by z zᵀ n / (n - 1).

    Attributes
    ----------
    log_priors, divisors : (2 classes,)
    mix : (2 classes, classes), which turns the classes' scatters into those covariances
    downdates : (classes, 2), n / (n - 1), and that over the smaller class's divisor
    lone_rows : how many rows have a class of prior 0 in their fold: errors on every subset
    segments : those of `Candidates`, but empty for the classes of such rows
    """

    def __init__(self, data: Candidates, ridge_rows: float, priors: Array | None) -> None:
        counts = data.moments.counts
        sizes = np.concatenate([counts, counts - 1])
        shares = sizes if priors is None else np.tile(priors, 2) * (sizes > 0)
        with np.errstate(divide="ignore"):
            self.log_priors = np.log(shares)
        self.divisors = divisors_of(sizes - 1 + ridge_rows)
        self.mix = np.tile(np.eye(len(counts)), (2, 1)) / self.divisors[:, None]
        reach = counts / np.maximum(counts - 1, 1)
        self.downdates = np.column_stack([reach, reach / self.divisors[len(counts) :]])
        predictable = shares[len(counts) :] > 0
        if not predictable.any():
            raise ValueError("leaving a row out needs a class of at least 2 rows, and y has none")
        self.segments = [
            p if kept else slice(0, 0) for p, kept in zip(data.segments, predictable, strict=True)
        ]
        self.lone_rows = int(counts[~predictable].sum())
