"""A matcher's parameters, and solving its bridge."""

from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fastcross.bridges.choice import Views, chosen_views
from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA, LMMSE, pca_of
from fastcross.bridges.model import BridgeModel, ForeignBridge
from fastcross.bridges.part import BridgePart, Schemas
from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.data.rows import as_target
from fastcross.data.schema import same_images
from fastcross.identification.coordinates import reduce_views, shares_a_unit
from fastcross.identification.correction import corrected_space
from fastcross.identification.metrics import METRICS, Space, space_of
from fastcross.linalg.ridge import per_view, view_ridges
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Screening
from fastcross.linalg.subset import Subset
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.settings import options

_LINEAR = CCA, LMMSE, GridBridge  # under one ridge for a view, these treat its features alike


@dataclass(frozen=True)
class Matching:
    """A matcher's parameters, checked, and what is known of its views beyond their rows."""

    bridge: BridgePart
    metric: str
    schemas: Schemas
    no_bridge_given: bool = False  # then `bridge` is a CCA, with which the grid bridges compete
    hidden: tuple[int, int] = (0, 0)  # the features of each view that coordinates leave out
    shared_units: tuple[bool, bool] = False, False  # if so, "auto" tries no unit for each feature
    landmarks: int | None = 0  # None for "auto"

    @classmethod
    def of(
        cls,
        bridge: object,
        metric: str,
        landmarks: object,
        schemas: Schemas,
        measured: Rows,
        reference: Data,
    ) -> "Matching":
        check_choice(metric, "metric", ("auto", *METRICS))
        part = BridgePart.of(CCA() if bridge is None else bridge)
        expected = part.reference_schema(schemas[0], measured, reference)
        expected.check_same(schemas[1], "reference", "the bridge's reference view")
        if part.native and not part.frozen:
            part = replace(part, estimator=part.estimator.for_columns(*schemas))
        count = _landmark_count(landmarks, part, metric)
        plan = cls(part, metric, schemas, bridge is None, landmarks=count)
        if not plan.tries_units:
            return plan
        views = measured, as_target(reference)[0]
        with Inputs(measured=views[0], reference=views[1]):
            return replace(plan, shared_units=(shares_a_unit(views[0]), shares_a_unit(views[1])))

    @property
    def tries_units(self) -> bool:
        """Whether the bridge chooses between one ridge for a view and one for each feature."""
        linear = self.bridge.is_a(CCA) or self.bridge.is_a(LMMSE)
        return linear and not self.bridge.frozen and self.has_auto_ridge

    @property
    def may_share_grid(self) -> bool:
        """Whether feature j may mean the same in both views, to a bridge that would use it."""
        y, x = self.schemas
        alike = y.width == x.width and same_images(y.images, x.images)
        return alike and (self.no_bridge_given or self.bridge.is_a(GridBridge))

    @property
    def banded(self) -> bool:
        """Whether the order of the features matters to the bridge."""
        return self.bridge.is_a(GridBridge) and self.bridge.estimator.band != 0

    @property
    def ridges(self) -> tuple[object, ...]:
        """Those of each view, as they were given. We do not know another library's."""
        return per_view(self.bridge.estimator.ridge, "ridge") if self.bridge.native else ()

    @property
    def has_auto_ridge(self) -> bool:
        return any(isinstance(ridge, str) for ridge in self.ridges)

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those to try. The likelihood is best if the model is right; the cosine forgives its scale."""
        bridge = self.bridge.estimator
        if self.metric != "auto":
            return (self.metric,)
        if not _answers_by_model(bridge):
            return "estimate", "cosine"
        on_grid = isinstance(bridge, GridBridge)
        return ("cosine", "likelihood") if on_grid else ("likelihood", "cosine")

    def with_bridge(self, **parameters: object) -> "Matching":
        estimator = copy(self.bridge.estimator)
        vars(estimator).update(parameters)
        return replace(self, bridge=replace(self.bridge, estimator=estimator))

    def with_ridge(self, ridge: object) -> "Matching":
        return self.with_bridge(ridge=ridge)

    def screening(self, measured: Rows, reference: Rows) -> Screening | None:
        """Of the pairs, if the bridge may leave outliers out."""
        widths = [schema.width for schema in self.schemas]
        if self.bridge.screened and (wanted := self.bridge.estimator.wanted_outliers(widths)):
            return Screening().admit(Batch(measured, reference), wanted)[0]
        return None

    def threads(self) -> AbstractContextManager[None]:
        """Another library may not be thread-safe."""
        return options(threads=None if self.bridge.native else 1)

    def in_coordinates(self, measured: Rows, reference: Rows) -> tuple["Matching", Rows, Rows]:
        """The views, with wide ones reduced where the bridge cannot tell, and the plan for those."""
        if self.banded or not any(map(self.bridge.is_a, _LINEAR)):
            return self, measured, reference
        if any(np.ndim(np.asarray(ridge)) for ridge in self.ridges):
            return self, measured, reference
        reduce_y, reduce_x = (shared or not self.tries_units for shared in self.shared_units)
        if reduce_y and reduce_x:
            y, x = reduce_views([measured, reference], self.may_share_grid)
        elif self.may_share_grid:  # the coordinates of one view alone would leave that grid
            y, x = measured, reference
        else:
            y = reduce_views([measured], False)[0] if reduce_y else measured
            x = reduce_views([reference], False)[0] if reduce_x else reference
        hidden = self.schemas[0].width - y.shape[1], self.schemas[1].width - x.shape[1]
        return replace(self, hidden=hidden), y, x

    def _sample(self, measured: Rows, reference: Rows, codes: Array | None) -> Sample:
        sample = self.bridge.sample(measured, reference)
        by_rows = self.tries_units or self.banded
        subset = Subset.of([measured, reference], groups=codes) if by_rows else None
        return replace(sample, hidden=self.hidden, shared_units=self.shared_units, subset=subset)

    def solve(self, measured: Rows, reference: Rows, codes: Array | None = None) -> BridgeModel:
        """``codes`` are the pairs' identities, if they are known."""
        if self.bridge.native and self.bridge.frozen:
            return self.bridge.solve(None)
        if self.bridge.is_a(GridBridge):
            return self.bridge.estimator.solve(
                self._sample(measured, reference, codes), to_match=True
            )
        schemas = None if self.bridge.native else self.schemas
        return self.bridge.solve(self._sample(measured, reference, codes), schemas)

    def space(self, bridge: BridgeModel, measured: Rows, reference: Rows) -> Space:
        """Of a bridge that was solved on these pairs."""
        if self.landmarks and isinstance(bridge, Canonical):
            return corrected_space(bridge, measured, reference, self.landmarks)
        return bridge_space(bridge, self.metric)

    def canonical_views(self, measured: Rows, reference: Rows, codes: Array | None = None) -> Views:
        """What a `CCA` is solved from: its two views, and their cross scatter."""
        cca, pairs = self.bridge.estimator, self._sample(measured, reference, codes)
        if cca.n_components is not None:
            check_count(cca.n_components, "n_components")
        return chosen_views(pairs, view_ridges(cca.ridge, pairs.widths), pca_of(cca.pca))


def _landmark_count(landmarks: object, bridge: BridgePart, metric: str) -> int | None:
    solves_cca = bridge.is_a(CCA) and not bridge.frozen
    if isinstance(landmarks, str) and landmarks == "auto":
        return None if solves_cca else 0
    if isinstance(landmarks, bool) or not isinstance(landmarks, int | np.integer) or landmarks < 0:
        raise ValueError(f"landmarks must be 'auto' or a whole number from 0, not {landmarks!r}")
    if landmarks and not (solves_cca and metric == "neighbors"):
        raise ValueError(
            "landmarks correct only metric='neighbors', under a CCA that is not frozen: "
            "use those, or landmarks=0"
        )
    return int(landmarks)


def bridge_space(model: BridgeModel, metric: str) -> Space:
    if isinstance(model, ForeignBridge) and _answers_by_model(model.regressor):
        model = model.regressor.model_
    return space_of(model, metric)


def _answers_by_model(bridge: object) -> bool:
    """Whether it is ours, or a subclass that has changed no more than how it is fitted."""
    kind = next((kind for kind in _LINEAR if isinstance(bridge, kind)), None)
    return kind is not None and all(
        getattr(type(bridge), name, None) is getattr(kind, name, None)
        for name in ("predict", "transform", "transform_reference")
    )
