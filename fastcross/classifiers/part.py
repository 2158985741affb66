"""Any classifier as a part of a larger model: ours or another library's, frozen or not."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastcross.classifiers.base import Classifier, SampleClassifier
from fastcross.classifiers.gaussian import GaussianClassifier
from fastcross.classifiers.model import ClassifierModel, ForeignClassifier
from fastcross.data.arrays import Rows
from fastcross.data.schema import Schema
from fastcross.data.tables import framed
from fastcross.estimator import is_native
from fastcross.kernels.moments import Form
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.sample import Sample
from fastcross.part import Part, weight_argument


def model_of(fitted: Any) -> ClassifierModel:
    ours = isinstance(fitted, Classifier) and is_native(fitted)
    return fitted.model_ if ours else ForeignClassifier(fitted)


@dataclass(frozen=True, eq=False)
class ClassifierPart(Part):
    @classmethod
    def of(cls, parameter: object) -> Self:
        part = super().of(parameter)
        if not (part.frozen or part.estimator_type == "classifier"):
            raise ValueError(f"classifier must be a scikit-learn classifier, not {parameter!r}")
        return part

    @property
    def gaussian(self) -> bool:
        return self.native and isinstance(self.estimator, GaussianClassifier)

    @property
    def solves_samples(self) -> bool:
        """Whether a fold's model can be had without a call of ``fit``."""
        return self.frozen or (self.native and isinstance(self.estimator, SampleClassifier))

    @property
    def form(self) -> Form | None:
        """The moments that it is solved from, or None if it needs the rows."""
        return self.estimator.form if self.gaussian else None

    def solve(
        self, sample: Sample, schema: Schema | None = None, shared_units: bool = False,
        rank: int | None = None,
    ) -> ClassifierModel:  # fmt: skip
        """The model of an unfrozen part. Another library's gets the columns that ``schema`` names."""
        weights = weight_argument(self.estimator, sample.weights)
        if self.solves_samples:
            estimator = self.estimator.for_columns(schema) if schema else self.estimator
            return estimator.solve(sample, shared_units, rank)
        names = schema.names if schema and not self.native else None
        return model_of(
            clone(self.estimator).fit(framed(sample.views[0], names), sample.labels, **weights)
        )

    def frozen_model(self, schema: Schema, space: str) -> ClassifierModel:
        """The model of a frozen part, if it was fitted on the features of this space."""
        estimator, source = self.estimator, "the frozen classifier"
        check_is_fitted(estimator)
        known = Schema.known_to(estimator) or schema
        if known.width != schema.width:
            raise ValueError(
                f"the {space} space has {schema.width} features, but {source} has {known.width}"
            )
        known.check_same(schema, space, source)
        return model_of(estimator)

    def fold_sample(self, whole: Sample | None, fold: TrainingFold, view: Rows) -> Sample:
        """A fold's training sample, from ``whole``, the sample of all the rows of ``view``."""
        ridge = getattr(self.estimator, "ridge", 0.0) if self.gaussian else 0.0
        return fold.classes(whole, view, ridge)

    def refit(self, whole: ClassifierModel, fold: TrainingFold) -> ClassifierModel:
        """The model of a fold, given that of all the rows."""
        sample = getattr(whole, "sample", None)
        return self.solve(self.fold_sample(sample, fold, fold.batch.measured))

    def fitted(self, model: ClassifierModel, schema: Schema) -> Any:
        """The fitted estimator that has this model."""
        if isinstance(model, ForeignClassifier):
            return model.estimator
        return self.estimator if self.frozen else self.estimator.holding(model, schema)
