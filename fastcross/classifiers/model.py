"""What a fitted classifier is, whether it is ours or another library's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import check_result
from fastcross.data.tables import framed
from fastcross.runtime.records import Record


class Outcome(NamedTuple):
    """What a model says of some test rows."""

    predictions: Array
    probabilities: Array | None
    classes: Array  # those that it knew, in the order of its probabilities

    @classmethod
    def of(cls, estimator: Any, X: Data) -> "Outcome":
        """Both methods are called, as a prediction need not be the most probable class."""
        has_probabilities = hasattr(estimator, "predict_proba")
        shares = np.asarray(estimator.predict_proba(X)) if has_probabilities else None
        return cls(
            np.asarray(estimator.predict(X)), shares, np.asarray(getattr(estimator, "classes_", ()))
        )


class ClassifierModel(Record):
    """An immutable classifier of checked rows. A subclass gives ``classes`` and `probabilities`."""

    classes: Array

    def probabilities(self, rows: Rows) -> Array:
        raise NotImplementedError

    def best(self, rows: Rows) -> Array:
        """The index of each row's most probable class."""
        return self.probabilities(rows).argmax(axis=1)

    def predictions(self, rows: Rows) -> Array:
        best, classes = self.best(rows), self.classes
        # Many rows of classes 0, 1, ... need no lookup, which can take as long as the scores.
        counted = len(best) > 4096 and classes.dtype == best.dtype and classes[0] == 0
        return best if counted and classes[-1] == len(classes) - 1 else classes.take(best)

    def log_probabilities(self, rows: Rows) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities(rows))

    def decisions(self, rows: Rows) -> Array:
        """The log probabilities; with two classes, the log odds of the second."""
        logs = self.log_probabilities(rows)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def outcome(self, rows: Rows) -> Outcome:
        shares = self.probabilities(rows)
        return Outcome(self.classes[shares.argmax(axis=1)], shares, self.classes)

    @property
    def working_width(self) -> int:
        """About how many numbers a row needs on its way."""
        return len(self.classes)

    @property
    def thread_safe(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class ForeignClassifier(ClassifierModel):
    """A fitted classifier that is known only by scikit-learn's methods."""

    estimator: Any

    @cached_property
    def classes(self) -> Array:  # type: ignore[override]
        return np.asarray(self.estimator.classes_)

    def _input(self, rows: Rows) -> Data:
        names = getattr(self.estimator, "feature_names_in_", None)
        return framed(check_result(np.asarray(rows)), names)

    def probabilities(self, rows: Rows) -> Array:
        return np.asarray(self.estimator.predict_proba(self._input(rows)))

    def predictions(self, rows: Rows) -> Array:
        return np.asarray(self.estimator.predict(self._input(rows)), self.classes.dtype)

    def decisions(self, rows: Rows) -> Array:
        return np.asarray(self.estimator.decision_function(self._input(rows)))

    def outcome(self, rows: Rows) -> Outcome:
        return Outcome.of(self.estimator, self._input(rows))

    @property
    def thread_safe(self) -> bool:
        return False
