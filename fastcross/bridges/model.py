"""What a fitted bridge is, whether it is ours or another library's regressor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.tables import framed
from fastcross.kernels.projection import Map
from fastcross.runtime.records import Record


class BridgeModel(Record):
    """An immutable estimate of the reference view from the measured one.

    `Regression` also has a ``channel``, and `fastcross.bridges.held_out` lists the downdates.
    """

    reference_mean: Array | None  # over the pairs, if they are known

    @property
    def estimate(self) -> Map:
        """Measured rows to x̂."""
        raise NotImplementedError

    @property
    def rank(self) -> int | None:
        """The number of directions that the estimates can take, if that is known."""
        return None


@dataclass(frozen=True, eq=False)
class _Predictions(Map):
    regressor: Any

    def __call__(self, rows: Rows) -> Array:
        names = getattr(self.regressor, "feature_names_in_", None)
        estimates = self.regressor.predict(framed(check_result(np.asarray(rows)), names))
        estimates = np.ascontiguousarray(estimates, np.float64).reshape(rows.shape[0], -1)
        if not np.isfinite(estimates).all():
            raise ValueError(f"the bridge {self.regressor!r} gave an estimate that is not finite")
        return estimates


@dataclass(frozen=True, eq=False)
class ForeignBridge(BridgeModel):
    """A fitted regressor that is known only by its ``predict``."""

    regressor: Any
    reference_mean: Array | None = None

    @cached_property
    def estimate(self) -> Map:
        return _Predictions(self.regressor)
