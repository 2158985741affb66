"""Any bridge as a part of a larger model: ours or another library's regressor, frozen or not."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.base import Bridge
from fastcross.bridges.model import BridgeModel, ForeignBridge
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.rows import as_target
from fastcross.data.schema import Schema
from fastcross.data.tables import framed
from fastcross.linalg.sample import EVERY_ROW, Sample
from fastcross.part import Part, weight_argument

Schemas = tuple[Schema, Schema]  # of the measured and the reference view


@dataclass(frozen=True, eq=False)
class BridgePart(Part):
    @classmethod
    def of(cls, parameter: object) -> Self:
        part = super().of(parameter)
        kind = part.estimator_type
        if kind != "regressor" or (part.native and not isinstance(part.estimator, Bridge)):
            hint = ": pass a classifier as classifier=" if kind == "classifier" else ""
            raise ValueError(
                f"bridge must be one of fastcross or a scikit-learn regressor, not {parameter!r}{hint}"
            )
        return part

    def is_a(self, kind: type[Bridge]) -> bool:
        """Whether it is this bridge of ours, and no subclass overrides how it fits or answers."""
        return self.native and isinstance(self.estimator, kind)

    def reference_schema(self, measured: Schema, rows: Rows, reference: Data) -> Schema:
        """The schema of the reference view, once it is checked that this bridge joins the two.

        A frozen bridge knows its own. Any other takes that of ``reference``, or without one the
        measured view's.
        """
        given = measured if reference is None else Schema.of(reference, as_target(reference)[0])
        if not self.frozen:
            if self.native:
                self.estimator.check_views(measured, given)
            return given
        check_is_fitted(self.estimator)
        (Schema.known_to(self.estimator) or measured).check_same(
            measured, "measured", "the frozen bridge"
        )
        if isinstance(self.estimator, Bridge):
            return self.estimator.reference_schema_
        width = ForeignBridge(self.estimator).estimate(rows[:1]).shape[1]
        if reference is None:
            return Schema(width)
        if given.width != width:
            raise ValueError(
                f"reference has {given.width} features, but the frozen bridge estimates {width}. A "
                "bridge predicts reference rows; give CrossRegressor a model of targets as regressor="
            )
        return given

    def sample(self, measured: Rows, reference: Rows, weights: Array | None = None) -> Sample:
        """What `solve` needs of the pairs: our bridges their moments, any other their rows."""
        if self.native:
            return self.estimator.sample(measured, reference, weights)
        return Sample.of([measured, reference], widest=EVERY_ROW, weights=weights)

    def solve(self, pairs: Sample | None, schemas: Schemas | None = None) -> BridgeModel:
        """The model of the pairs; a frozen bridge needs none. ``schemas`` name their columns."""
        estimator = self.estimator
        if self.native and self.frozen:
            return estimator.model_
        if pairs is None:
            return ForeignBridge(estimator)
        if self.native:
            return (estimator.for_columns(*schemas) if schemas else estimator).solve(pairs)
        measured, reference = map(np.asarray, pairs.views)
        if not self.frozen:
            weights = weight_argument(estimator, pairs.weights)
            several = reference.shape[1] > 1
            if several and not get_tags(estimator).target_tags.multi_output:
                from sklearn.multioutput import MultiOutputRegressor  # slow to import

                estimator = MultiOutputRegressor(estimator)
            measured = framed(measured, schemas[0].names if schemas else None)
            estimator = clone(estimator).fit(
                measured, reference if several else reference[:, 0], **weights
            )
        return ForeignBridge(estimator, np.average(reference.astype(np.float64), 0, pairs.weights))

    def fitted(self, model: BridgeModel, schemas: Schemas) -> Any:
        """The fitted estimator that has this model."""
        if isinstance(model, ForeignBridge):
            return model.regressor
        return self.estimator if self.frozen else self.estimator.holding(model, *schemas)
