"""Learning vector quantisation: a few prototypes per class, and the nearest one decides."""

import numbers
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs, check_result
from fastcross.data.groups import members
from fastcross.data.labels import class_labels, encode_labels
from fastcross.data.seeds import as_generator
from fastcross.estimator import Classifier
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.lvq import train_prototypes
from fastcross.kernels.search import top_k
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.extent import Extent
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.progress import progress

_SPREAD_ROWS = 4096


class LVQClassifier(Classifier):
    """Prototypes that are drawn toward rows of their class and pushed away from the others.

    Parameters
    ----------
    prototypes_per_class : int
        A class with fewer rows gets one per row. Each starts halfway between its class's mean and a
        random row of the class; a lone one starts at the mean.
    rule : "glvq" or "lvq1"
        LVQ1 (Kohonen) moves the nearest prototype. GLVQ (Sato and Yamada) moves the nearest of the
        row's class and the nearest of the others, at squared distances a and b, to lower
        sigmoid(steepness * (a - b) / (a + b)).
    learning_rate : in (0, 1]
        The first rate, which falls evenly to 0.
    epochs : int
        Passes over the rows, each in a new random order.
    steepness : a positive number, for GLVQ
    standardize : bool
        Measure each feature in its standard deviation over the training rows.
    random_state : int, NumPy generator, or None for a new result each time

    Attributes
    ----------
    prototypes_ : (prototypes, features), in the units of X
    prototype_labels_ : (prototypes,)
    classes_
    """

    def __init__(
        self,
        prototypes_per_class: int = 3,
        *,
        rule: str = "glvq",
        learning_rate: float = 0.1,
        epochs: int = 30,
        steepness: float = 10.0,
        standardize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.rule = rule
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.steepness = steepness
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train the prototypes on the rows X and their labels y."""
        with self._fitting():
            self._check_parameters()
            rows, rng = self._training_rows(X), as_generator(self.random_state)
            self.classes_, codes = encode_labels(class_labels(y, X=rows))
            check_memory(rows.shape[0] * rows.shape[1], "a float64 copy of X", "train on a sample")
            with Inputs(X=rows):
                scaled, units = self._scaled(np.asarray(rows))
                self._start(scaled, codes, rng)
                self._train(scaled, codes.astype(np.int64), rng)
                sample = scaled[:: -(-len(scaled) // _SPREAD_ROWS)]
                spread = top_k(sample, self._prototypes, 1)[0].mean()
            spread = max(spread, 1e-6 * self._prototypes.var(axis=0).sum()) or 1.0
            self._variance = spread / max(int(np.count_nonzero(self._scales)), 1)
            self.prototypes_ = self._origin + self._prototypes * units
            self.prototype_labels_ = self.classes_[self._owners]
        return self

    def _check_parameters(self) -> None:
        check_count(self.prototypes_per_class, "prototypes_per_class")
        check_count(self.epochs, "epochs")
        check_choice(self.rule, "rule", ("glvq", "lvq1"))
        for name, most in ("learning_rate", 1), ("steepness", 1000):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not 0 < float(value) <= most:
                raise ValueError(f"{name} must be a number in (0, {most}], not {value!r}")

    def _scaled(self, rows: Array) -> tuple[Array, Array]:
        """The rows as training sees them, and each feature's unit. Constant features become 0."""
        self._origin = rows[0].astype(np.float64)
        varies = Extent.of(rows).varies
        scaled = np.subtract(rows, self._origin, order="C", dtype=np.float64)
        shift = scaled.mean(axis=0)
        scaled -= shift
        self._origin += shift
        variances = check_result(np.einsum("ij,ij->j", scaled, scaled)) / len(rows) * varies
        squared_units = variances if self.standardize else varies * 1.0
        self._scales = unit_scales(squared_units)
        scaled *= self._scales
        return scaled, np.sqrt(squared_units)

    def _start(self, rows: Array, codes: Array, rng: np.random.Generator) -> None:
        # One draw for all classes, so that their names do not matter.
        shuffled, starts = rng.permutation(len(rows)), []
        for places in members(codes[shuffled]):
            own = rows[shuffled[places]]
            mean, seeds = own.mean(axis=0), own[: self.prototypes_per_class]
            starts.append(mean[None] if len(seeds) == 1 else (mean + seeds) / 2)
        self._prototypes = np.concatenate(starts)
        self._owners = np.repeat(np.arange(len(starts)), [len(start) for start in starts])

    def _train(self, rows: Array, codes: Array, rng: np.random.Generator) -> None:
        rates = np.linspace(self.learning_rate, 0, self.epochs + 1).tolist()
        steepness = float(self.steepness) if self.rule == "glvq" else 0.0
        with progress(self.epochs, "LVQ", "epoch") as bar:
            for first, last in pairwise(rates):
                order = rng.permutation(len(rows))
                train_prototypes(
                    self._prototypes, self._owners, rows, codes, order, (first, last), steepness
                )
                bar.update()

    def _working_width(self) -> int:
        return len(self._owners)

    def _standardized(self, rows: Rows) -> Array:
        with np.errstate(all="ignore"):
            scaled = np.subtract(np.asarray(rows), self._origin, order="C", dtype=np.float64)
            scaled *= self._scales
        return scaled

    def _best(self, rows: Rows) -> Array:
        return self._owners[top_k(self._standardized(rows), self._prototypes, 1)[1][:, 0]]

    def _probabilities(self, rows: Rows) -> Array:
        """Those of equally likely spherical Gaussians, one at each class's nearest prototype."""
        squares = distance_matrix(self._standardized(rows), self._prototypes, squared=True)
        nearest = np.full((len(self.classes_), len(squares)), np.inf)  # long rows reduce faster
        for owner, column in zip(self._owners, squares.T, strict=True):
            np.minimum(nearest[owner], column, out=nearest[owner])
        nearest /= -2 * self._variance
        return probabilities(nearest.T)
