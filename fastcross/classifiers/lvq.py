"""Learning vector quantisation: a few prototypes per class, and the nearest one decides."""

import numbers
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fastcross.classifiers.base import Classifier
from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import Inputs, check_result
from fastcross.data.groups import members
from fastcross.data.labels import encode_labels
from fastcross.data.pairing import aligned
from fastcross.data.seeds import Seed, as_generator
from fastcross.estimator import from_model
from fastcross.gaps import Familiars, GapsParameter, taking_gaps
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.lvq import train_prototypes
from fastcross.kernels.search import top_k
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.extent import Extent
from fastcross.linalg.filling import Familiar
from fastcross.linalg.span import centre
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.progress import progress

_VARIANCE_ROWS = 4096  # enough to estimate one variance to about 2%


@dataclass(frozen=True, eq=False)
class Prototypes(ClassifierModel):
    """The nearest of ``points`` decides, in the coordinates ``(rows - origin) * scales``."""

    classes: Array
    origin: Array
    scales: Array  # 0 for a constant feature
    points: Array
    owners: Array  # the index of each point's class
    variance: float  # per feature, of the training rows about their nearest point

    @property
    def in_features(self) -> Array:
        """The points in the units of the rows."""
        return self.origin + self.points / np.where(self.scales > 0, self.scales, np.inf)

    @property
    def labels(self) -> Array:
        return self.classes[self.owners]

    def _scaled(self, rows: Rows) -> Array:
        with np.errstate(all="ignore"):
            scaled = np.subtract(np.asarray(rows), self.origin, order="C", dtype=np.float64)
            scaled *= self.scales
        return scaled

    def best(self, rows: Rows) -> Array:
        return self.owners[top_k(self._scaled(rows), self.points, 1)[1][:, 0]]

    def probabilities(self, rows: Rows) -> Array:
        """Those of equally likely spherical Gaussians, one at each class's nearest point."""
        squares = distance_matrix(self._scaled(rows), self.points, squared=True)
        nearest = np.full((len(self.classes), len(squares)), np.inf)  # long rows reduce faster
        for owner, column in zip(self.owners, squares.T, strict=True):
            np.minimum(nearest[owner], column, out=nearest[owner])
        nearest /= -2 * self.variance
        return probabilities(nearest.T)

    @property
    def working_width(self) -> int:
        return len(self.owners)


def learn_prototypes(
    rows: Array, labels: Array, per_class: int, rates: Array, steepness: float, standardize: bool,
    rng: np.random.Generator,
) -> Prototypes:  # fmt: skip
    """An epoch runs from one of the learning ``rates`` to the next. A ``steepness`` of 0 is LVQ1."""
    classes, codes = encode_labels(labels)
    varies, scaled = Extent.of(rows).varies, np.empty(rows.shape)
    origin = centre(rows, scaled).astype(np.float64)
    variances = check_result(np.einsum("ij,ij->j", scaled, scaled)) / len(rows)
    scales = unit_scales(varies * (variances if standardize else 1.0))
    scaled *= scales

    shuffled, starts = (
        rng.permutation(len(rows)),
        [],
    )  # one draw, so the classes' names do not matter
    for indices in members(codes[shuffled]):
        own = scaled[shuffled[indices]]
        mean, seeds = own.mean(axis=0), own[:per_class]
        starts.append(mean[None] if len(seeds) == 1 else (mean + seeds) / 2)
    points, codes = np.concatenate(starts), codes.astype(np.int64)
    owners = np.repeat(np.arange(len(starts)), [len(start) for start in starts])
    with progress(len(rates) - 1, "LVQ", "epoch") as bar:
        for ends in pairwise(rates.tolist()):
            train_prototypes(
                points, owners, scaled, codes, rng.permutation(len(rows)), ends, steepness
            )
            bar.update()

    spread = top_k(scaled[:: -(-len(rows) // _VARIANCE_ROWS)], points, 1)[0].mean()
    spread = max(spread, 1e-6 * points.var(axis=0).sum()) or 1.0  # every row may be a prototype
    variance = spread / max(int(np.count_nonzero(scales)), 1)
    return Prototypes(classes, origin, scales, points, owners, variance)


class LVQClassifier(Classifier):
    """Learning vector quantisation: a row takes the class of the nearest learnt prototype.

    Training draws each prototype toward the rows of its class, and pushes it from the others. The
    probabilities agree with `predict`, but are not calibrated.

    Parameters
    ----------
    prototypes_per_class : int, default=3
        A class with fewer rows gets one for each row.
    rule : {"glvq", "lvq1"}, default="glvq"
        LVQ1 (Kohonen) moves the nearest prototype. GLVQ (Sato and Yamada) moves the nearest of the
        row's class and the nearest of the others, at squared distances a and b, to lower
        ``sigmoid(steepness * (a - b) / (a + b))``.
    learning_rate : float, default=0.1
        The first rate, in (0, 1]. It falls evenly to 0.
    epochs : int, default=30
        The number of passes over the rows, each in a new random order.
    steepness : float, default=10.0
        The slope of GLVQ's sigmoid, in (0, 1000].
    standardize : bool, default=True
        Whether to divide each feature by its standard deviation over the training rows.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the first prototypes and the order of the rows. None gives a new result each time.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The prototypes, in the units of the training rows.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        The class of each.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    NeighborsClassifier : Keeps every training row.
    NearestMeanClassifier : One prototype for each class, at its mean.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LVQClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LVQClassifier(prototypes_per_class=2).fit(X[::2], y[::2])
    >>> model.prototype_labels_
    array([0, 0, 1, 1, 2, 2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    prototypes_, prototype_labels_ = from_model("in_features"), from_model("labels")

    def __init__(
        self,
        prototypes_per_class: int = 3,
        *,
        rule: str = "glvq",
        learning_rate: float = 0.1,
        epochs: int = 30,
        steepness: float = 10.0,
        standardize: bool = True,
        random_state: Seed = 0,
        gaps: GapsParameter = "auto",
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.rule = rule
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.steepness = steepness
        self.standardize = standardize
        self.random_state = random_state
        self.gaps = gaps

    def _kept_rows(self) -> Familiars:
        return Familiar((self.prototypes_,)), None

    @taking_gaps
    def fit(self, X: Data, y: Data) -> Self:
        """Train the prototypes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        per_class = check_count(self.prototypes_per_class, "prototypes_per_class")
        for name, most in ("learning_rate", 1), ("steepness", 1000):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not 0 < float(value) <= most:
                raise ValueError(f"{name} must be a number in (0, {most}], not {value!r}")
        rates = np.linspace(self.learning_rate, 0, check_count(self.epochs, "epochs") + 1)
        glvq = check_choice(self.rule, "rule", ("glvq", "lvq1")) == "glvq"
        X, y = aligned(X=X, y=y)
        with self._fitting():
            rows, labels = self._labelled_rows(X, y)
            check_memory(rows.shape[0] * rows.shape[1], "a float64 copy of X", "train on a sample")
            with Inputs(X=rows):
                self.model_ = learn_prototypes(
                    np.asarray(rows), labels, per_class, rates, float(self.steepness) * glvq,
                    self.standardize, as_generator(self.random_state),
                )  # fmt: skip
        return self
