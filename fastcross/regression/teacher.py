"""The regressor of reference rows: our ridge regression, or any library's, frozen or not."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.model import ForeignBridge
from fastcross.data.arrays import Array
from fastcross.data.schema import Schema
from fastcross.data.tables import framed
from fastcross.kernels.projection import Map, Projection
from fastcross.linalg.ridge import Requested, Ridge
from fastcross.linalg.ridge_spectrum import (
    RidgeSpectrum,
    centred,
    column_squares,
    likeliest,
    own_units,
)
from fastcross.linalg.tolerances import LEAST_KEPT
from fastcross.part import Part, tags_of, weight_argument
from fastcross.regression.training import Training, few_folds


@dataclass(frozen=True, eq=False)
class RegressorPart(Part):
    """Without an ``estimator`` it is our ridge regression."""

    @classmethod
    def of(cls, parameter: object) -> Self:
        part = super().of(parameter)
        kind = part.estimator_type
        if not (parameter is None or kind == "regressor" or (part.frozen and kind is None)):
            remedy = (
                "use CrossClassifier"
                if kind == "classifier"
                else "a fitted model of any library that has predict goes in sklearn's FrozenEstimator"
            )
            raise ValueError(
                f"regressor must be a scikit-learn regressor, not {parameter!r}: {remedy}"
            )
        return part

    def teacher(self, training: Training, ridge: Requested) -> "Teacher":
        """Solved once for these rows, however many rules ask."""
        if self not in training.teachers:
            training.teachers[self] = (
                RidgeTeacher(*training.known, ridge, training.known_weights, training.known_groups)
                if self.estimator is None
                else (FrozenTeacher if self.frozen else ForeignTeacher)(self.estimator, training)
            )
        return training.teachers[self]


class Teacher:
    """``predict`` maps reference rows to (rows, targets)."""

    predict: Map
    ridge: Requested = "auto"
    regressor: Any = None

    @property
    def errors(self) -> Array | None:
        """Its held-out errors on the labelled reference rows, if there are any."""
        raise NotImplementedError

    def without(self, rows: slice, points: Array) -> tuple[Array, Array]:
        """At each point, the prediction of a fit without that labelled row; and which are stable."""
        return self.predict(points), np.ones(len(points), bool)


class RidgeTeacher(Teacher):
    def __init__(
        self, rows: Array, targets: Array, ridge: Requested = "auto", weights: Array | None = None,
        groups: Array | None = None,
    ) -> None:  # fmt: skip
        (self.mean, rows), (offset, self.targets) = (
            centred(rows, weights),
            centred(targets, weights),
        )
        self.roots = np.ones(len(self.targets)) if weights is None else np.sqrt(weights)
        shares = None if weights is None else weights / weights.sum()
        if isinstance(ridge, str):
            spectra = (RidgeSpectrum(rows, units, groups, shares) for units in unit_choices(rows))
            scaled = self.targets / np.sqrt(column_squares(self.targets))
            self.spectrum, self.size = best_ridge(
                spectra, lambda spectrum: spectrum.squared_errors(scaled).sum(axis=1), len(rows)
            )
        else:
            units, self.size = (ridge, 1.0) if isinstance(ridge, np.ndarray) else (1.0, ridge)
            self.spectrum = RidgeSpectrum(rows, units, groups, shares)
        self.ridge = self.size * self.spectrum.units
        self.predict = Projection(self.mean, self.spectrum.weights(self.targets, self.size), offset)

    @cached_property
    def errors(self) -> Array:
        with np.errstate(all="ignore"):
            return self.spectrum.held_out(self.targets, np.array([self.size]))[0]

    def without(self, rows: slice, points: Array) -> tuple[Array, Array]:
        """A row's pull on a prediction is its weight there times its held-out error."""
        weights = self.spectrum.influence(points - self.mean, self.size, rows)
        # The errors are those of rows times the roots of their weights, which the mean is not.
        weights += self.spectrum.shares[rows] * (1 / self.roots[rows] - 1)
        stable = self.spectrum.free_shares(self.size, rows) > LEAST_KEPT
        return self.predict(points) - weights[:, None] * self.errors[rows], stable


def unit_choices(rows: Array) -> tuple[Ridge, Ridge]:
    """Features may share a unit, or each have their own."""
    return 1.0, own_units(rows)


def best_ridge(
    spectra: Iterable[RidgeSpectrum], losses_of: Callable[[RidgeSpectrum], Array], count: int
) -> tuple[RidgeSpectrum, float]:
    """Each spectrum's `likeliest` ridge by its losses over ``count`` rows, and of those the best."""
    choices = []
    for spectrum in spectra:
        losses = losses_of(spectrum)
        index = likeliest(losses, count)
        choices.append((losses[index], spectrum, float(spectrum.ridges[index])))
    return min(choices, key=itemgetter(0))[1:]


class ForeignTeacher(Teacher):
    """Five folds stand in for leaving each row out."""

    def __init__(self, estimator: Any, training: Training) -> None:
        self.estimator, self.names = estimator, training.schemas[1].names
        (self.rows, self.targets), self.groups = training.known, training.known_groups
        self.regressor = self._fitted(self.rows, self.targets, training.known_weights)
        self.predict = predictions_of(self.regressor)

    def _fitted(self, rows: Array, targets: Array, weights: Array | None = None) -> Any:
        estimator, several = clone(self.estimator), targets.shape[1] > 1
        if several and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        more = weight_argument(self.estimator, weights)
        return estimator.fit(
            framed(rows, self.names), targets if several else targets[:, 0], **more
        )

    @cached_property
    def _folds(self) -> list[tuple[Array, Map]]:
        count, folds = len(self.rows), []
        for fold in few_folds(count, self.groups):
            train = fold.training_rows(count)
            fitted = self._fitted(self.rows[train], self.targets[train])
            folds.append((fold.test, predictions_of(fitted)))
        return folds

    @cached_property
    def errors(self) -> Array:
        return self.targets - self.without(slice(0, len(self.rows)), self.rows)[0]

    def without(self, rows: slice, points: Array) -> tuple[Array, Array]:
        out = np.empty((len(points), self.targets.shape[1]))
        for test, predict in self._folds:
            if len(test := test[(test >= rows.start) & (test < rows.stop)] - rows.start):
                out[test] = predict(points[test])
        return out, np.ones(len(points), bool)


class FrozenTeacher(Teacher):
    def __init__(self, estimator: Any, training: Training) -> None:
        schema, source = training.schemas[1], "the frozen regressor"
        if tags_of(estimator):
            check_is_fitted(estimator)
        (Schema.known_to(estimator) or schema).check_same(schema, "reference", source)
        self.regressor, self.predict, self.training = estimator, predictions_of(estimator), training
        row = training.reference[:1] if training.has_reference else np.zeros((1, schema.width))
        width, extra = self.predict(row).shape[1], training.labelled and training.labelled[1]
        for name, targets in ("y", training.targets), ("labelled[1]", extra):
            if targets is not None and targets.shape[1] != width:
                raise ValueError(f"{name} has {targets.shape[1]} targets, but {source} has {width}")

    @cached_property
    def errors(self) -> Array | None:
        if not (self.training.labelled or self.training.pairs_teach):
            return None
        rows, targets = self.training.known
        return targets - self.predict(rows)


def predictions_of(regressor: Any) -> Map:
    return ForeignBridge(regressor).estimate
