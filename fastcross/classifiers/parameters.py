"""The parameters of the quadratic and linear classifiers: checked, and each "auto" resolved."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastcross.classifiers.choice import ClassChoice, Options, unjudged_shrinkage
from fastcross.classifiers.class_models import ClassModel
from fastcross.classifiers.covariances import Shrinkage
from fastcross.data.arrays import Array, Data
from fastcross.data.labels import distinct_labels
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import as_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.whitening import UnsolvableError


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


@dataclass(frozen=True, eq=False)
class ClassSolver:
    """Solves a sample under the parameters as the user gave them.

    With a ridge that is set, every other "auto" takes its textbook value.
    """

    sample: Sample
    ridge: Data = "auto"
    ridge_rows: Data = "auto"
    priors: Data = None
    pooling: Data = "auto"
    scales: Data = "auto"
    degrees_of_freedom: Data = "auto"
    options: Options = Options()  # noqa: RUF009

    @cached_property
    def labels(self) -> list[object]:
        labels = (self.sample.moments or self.sample).labels
        assert labels is not None
        return list(distinct_labels(labels).tolist())

    @cached_property
    def _given(self) -> Shrinkage:
        ridge, given = as_ridge(self.ridge, self.sample.widths[0]), Shrinkage()
        if not isinstance(ridge, str):
            given = replace(given, ridge=ridge)
        if not is_auto(self.ridge_rows):
            rows = _number(self.ridge_rows, "ridge_rows", "or at least 0", 0, np.finfo(float).max)
            given = replace(given, ridge_rows=rows)
        if not (is_auto(self.pooling) or self.pooling is None):
            given = replace(
                given, pooling=_number(self.pooling, "pooling", "or None, or at least 0", 0)
            )
        if not is_auto(self.degrees_of_freedom):
            freedom = _number(self.degrees_of_freedom, "degrees_of_freedom", "or at least 1", 1)
            given = replace(given, degrees_of_freedom=freedom)
        if not (is_auto(self.scales) or self.scales is None):
            values = _values(self.scales)
            if values.dtype.kind not in "fiu" or not ((values > 0) & (values < np.inf)).all():
                raise ValueError(
                    f"scales must be 'auto', None or numbers above 0, not {self.scales!r}"
                )
            given = replace(given, scales=_by_class(self.scales, "scales", self.labels))
        return given

    @cached_property
    def _unweighted(self) -> tuple[Sample, float]:
        """A sample without weights to choose on, and the weight that each of its rows stands for."""
        return self.sample.unweighted() if self.sample.weighted else (self.sample, 1.0)

    @cached_property
    def choice(self) -> ClassChoice | None:
        """The search among the candidates, if the ridge is "auto" and there are rows to judge on."""
        given = self._given
        if not (is_auto(self.ridge) and self.sample.judged):
            return None
        options = self.options._replace(
            poolings=None
            if is_auto(self.pooling)
            else [given.pooling and given.pooling / self._unweighted[1]],
            scales=None if is_auto(self.scales) else [given.scales],
            degrees_of_freedom=None
            if is_auto(self.degrees_of_freedom)
            else [given.degrees_of_freedom],
        )
        return ClassChoice(self._unweighted[0], options)

    @cached_property
    def shrinkage(self) -> Shrinkage:
        if not is_auto(self.ridge):
            return self._given
        chosen = (
            self.choice.shrinkage() if self.choice else unjudged_shrinkage(self.sample.as_moments())
        )
        weight = self._unweighted[1]
        chosen = replace(
            chosen, ridge=chosen.ridge * weight, ridge_rows=chosen.ridge_rows * weight,
            pooling=chosen.pooling and chosen.pooling * weight,
        )  # fmt: skip
        given = {
            name: value
            for name, value in vars(self._given).items()
            if not is_auto(getattr(self, name))
        }
        return replace(chosen, **given)

    @property
    def fixed_priors(self) -> Array | None:
        """The priors that every fold is to keep, or None to let each count its own.

        A fold's own shares always tell against the class of its held-out row, so an "auto" ridge
        fixes them.
        """
        if self.priors is not None:
            return given_priors(self.priors, self.labels)
        if self.choice and (sample := self.sample).weighted:
            moments = sample.moments or Moments.of_views(
                [sample.views[0][:, :1]], sample.labels, "diagonal", sample.weights
            )
            return class_priors(None, moments)
        return self.choice.shares if self.choice else None

    def model(self) -> ClassModel:
        priors = self.fixed_priors
        return ClassModel.fit(self.sample, self.shrinkage, priors, self.options.rank)


def class_priors(priors: Data, moments: Moments) -> Array:
    """The priors as given, or the classes' shares of the rows."""
    if priors is None:
        return moments.masses / moments.mass
    assert moments.labels is not None
    return given_priors(priors, moments.labels.tolist())


def given_priors(priors: Data, labels: list[object]) -> Array:
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(labels), 1 / len(labels))
    values = _values(priors)
    if values.dtype.kind not in "fiu" or not (values >= 0).all() or abs(values.sum() - 1) > 1e-6:
        raise ValueError(f"priors must be at least 0 and sum to 1, or 'uniform', not {priors!r}")
    values = _by_class(priors, "priors", labels)
    return values / values.sum()


def _number(value: object, name: str, allowed: str, least: float, most: float = np.inf) -> float:
    if not (isinstance(value, numbers.Real) and least <= float(value) <= most):
        raise ValueError(f"{name} must be 'auto' {allowed}, not {value!r}")
    return float(value)


def _by_label(given: Data) -> dict[object, float] | None:
    """A mapping or a series, as a dict."""
    if hasattr(given, "to_dict"):
        return dict(given.to_dict())
    return dict(given) if isinstance(given, Mapping) else None


def _values(given: Data) -> Array:
    by_label = _by_label(given)
    return np.asarray(given if by_label is None else list(by_label.values()))


def _by_class(given: Data, name: str, labels: list[object]) -> Array:
    """A number for each class, from a sequence in their order or a mapping that may have more."""
    if (by_label := _by_label(given)) is None:
        values = _values(given).astype(np.float64)
    elif lacking := [label for label in labels if label not in by_label]:
        raise ValueError(f"{name} has no entry for class {lacking[0]!r}")
    else:
        values = np.array([by_label[label] for label in labels], np.float64)
    if values.shape != (len(labels),) or not values.any():
        raise UnsolvableError(f"{name} is {given!r}, but the classes are {labels}")
    return values
