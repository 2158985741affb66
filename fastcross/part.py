"""An estimator that is given as a parameter of another."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from fastcross.data.arrays import Array
from fastcross.estimator import Estimator, ScreenedEstimator, is_native, thawed
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False)
class Part(Record):
    """``estimator`` is fitted if the part is frozen, and otherwise stands for its parameters."""

    estimator: Any
    frozen: bool
    native: bool  # as `is_native` has it

    @classmethod
    def of(cls, parameter: object) -> Self:
        """A later fit or change of the caller's own estimator does not reach the part."""
        estimator, frozen = thawed(parameter)
        if not frozen:
            estimator = clone(estimator, safe=False)
        elif isinstance(estimator, Estimator):
            estimator = copy(estimator)
        return cls(estimator, frozen, is_native(estimator))

    @property
    def estimator_type(self) -> str | None:
        return kind_of(self.estimator)

    @property
    def screened(self) -> bool:
        """Whether it is to be fitted, and has a say in which rows are outliers."""
        ours = self.native and not self.frozen and isinstance(self.estimator, ScreenedEstimator)
        return ours and hasattr(self.estimator, "ridge")

    @property
    def automatic(self) -> bool:
        return self.screened and bool(self.estimator.automatic)


def tags_of(estimator: object) -> Tags | None:
    """None for a model that does not follow scikit-learn's conventions."""
    return get_tags(estimator) if hasattr(estimator, "__sklearn_tags__") else None


def kind_of(estimator: object) -> str | None:
    """Its type, such as "classifier" or "regressor", if its tags give one."""
    return tags.estimator_type if (tags := tags_of(estimator)) else None


def weight_argument(estimator: Any, weights: Array | None) -> dict[str, Array]:
    """The keyword for a part's ``fit``, or a refusal."""
    if weights is None:
        return {}
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight: use another, or repeat the rows"
        )
    return {"sample_weight": weights}
