"""A matcher's parameters, and solving its bridge."""

from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA, LMMSE, pca_of
from fastcross.bridges.model import BridgeModel, ForeignBridge
from fastcross.bridges.part import BridgePart, Schemas
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.schema import same_images
from fastcross.identification.coordinates import reduce_views
from fastcross.identification.metrics import METRICS, Space, space_of
from fastcross.linalg.ridge import per_view, view_ridges
from fastcross.linalg.sample import Sample
from fastcross.linalg.views import View, split_views
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.settings import options

_LINEAR = CCA, LMMSE, GridBridge  # under one ridge for a view, these treat its features alike


@dataclass(frozen=True)
class Matching:
    """A matcher's parameters, checked, and what is known of its views beyond their rows."""

    bridge: BridgePart  # under `open_kind`, the CCA that competes with the grid bridges
    metric: str
    schemas: Schemas
    open_kind: bool = False
    hidden: tuple[int, int] = (0, 0)  # the features of each view that coordinates leave out

    @classmethod
    def of(
        cls, bridge: object, metric: str, schemas: Schemas, measured: Rows, reference: Data
    ) -> "Matching":
        check_choice(metric, "metric", ("auto", *METRICS))
        part = BridgePart.of(CCA() if bridge is None else bridge)
        expected = part.reference_schema(schemas[0], measured, reference)
        expected.check_same(schemas[1], "reference", "the bridge's reference view")
        if part.native and not part.frozen:
            part = replace(part, estimator=part.estimator.for_columns(*schemas))
        return cls(part, metric, schemas, bridge is None)

    @property
    def may_share_grid(self) -> bool:
        """Whether feature j may mean the same in both views, to a bridge that would use it."""
        y, x = self.schemas
        alike = y.width == x.width and same_images(y.images, x.images)
        return alike and (self.open_kind or self.bridge.is_a(GridBridge))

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

    def with_ridge(self, ridge: object) -> "Matching":
        estimator = copy(self.bridge.estimator)
        estimator.ridge = ridge
        return replace(self, bridge=replace(self.bridge, estimator=estimator))

    def threads(self) -> AbstractContextManager[None]:
        """Another library may not be thread-safe."""
        return options(threads=None if self.bridge.native else 1)

    def in_coordinates(self, measured: Rows, reference: Rows) -> tuple["Matching", Rows, Rows]:
        """The views, with wide ones reduced where the bridge cannot tell, and the plan for those."""
        if not any(map(self.bridge.is_a, _LINEAR)):
            return self, measured, reference
        if any(np.ndim(np.asarray(ridge)) for ridge in self.ridges):
            return self, measured, reference
        y, x = reduce_views([measured, reference], self.may_share_grid)
        hidden = self.schemas[0].width - y.shape[1], self.schemas[1].width - x.shape[1]
        return replace(self, hidden=hidden), y, x

    def _sample(self, measured: Rows, reference: Rows) -> Sample:
        return replace(self.bridge.sample(measured, reference), hidden=self.hidden)

    def solve(self, measured: Rows, reference: Rows) -> BridgeModel:
        if not self.bridge.native:
            return self.bridge.solve(self._sample(measured, reference), self.schemas)
        return self.bridge.solve(None if self.bridge.frozen else self._sample(measured, reference))

    def canonical_views(self, measured: Rows, reference: Rows) -> tuple[View, View, Array]:
        """What a `CCA` is solved from: its two views, and their cross scatter."""
        cca, pairs = self.bridge.estimator, self._sample(measured, reference)
        if cca.n_components is not None:
            check_count(cca.n_components, "n_components")
        return split_views(pairs, view_ridges(cca.ridge, pairs.widths), pca_of(cca.pca))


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
