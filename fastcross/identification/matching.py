"""A matcher's parameters, and fitting any of its bridges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge, check_one_grid
from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.regression import fit_channel
from fastcross.data.arrays import Rows
from fastcross.data.stacks import image_shape, same_images
from fastcross.estimator import thawed
from fastcross.identification.coordinates import reduce_views
from fastcross.identification.scores import (
    SCORES,
    Space,
    canonical_space,
    grid_space,
    regression_space,
)
from fastcross.linalg.ridge import per_view
from fastcross.linalg.sample import Sample
from fastcross.runtime.checks import check_choice
from fastcross.runtime.threads import serial_blas


@dataclass(frozen=True)
class Matching:
    """A matcher's parameters, checked, and what is known of its views beyond their rows."""

    bridge: Any  # None leaves the kind open
    score: str
    frozen: bool
    one_grid: bool  # whether feature j may mean the same in both views
    hidden: tuple[int, int] = (0, 0)  # the features of each view that coordinates leave out

    @classmethod
    def of(
        cls, bridge: Any, score: Any, measured: Any, reference: Any, rows: Rows, target: Rows
    ) -> "Matching":
        """The views come as they were given, and as rows."""
        bridge, frozen = thawed(bridge)
        if not (bridge is None or isinstance(bridge, CCA | LMMSE | GridBridge)):
            raise ValueError(f"bridge must be a CCA, a GridBridge or an LMMSE, not {bridge!r}")
        if isinstance(bridge, GridBridge):
            check_one_grid(measured, reference, rows, target)
        score = check_choice(score, "score", ("auto", *SCORES))
        alike = same_images(image_shape(measured), image_shape(reference))
        return cls(bridge, score, frozen, alike and rows.shape[1] == target.shape[1])

    @property
    def is_settled(self) -> bool:
        return not (self.bridge is None or self.score == "auto" or has_auto_ridge(self.bridge))

    def scores(self, bridge: Any) -> tuple[str, ...]:
        """Those to try. The likelihood is best if the model is right; the cosine forgives its scale."""
        if self.score != "auto":
            return (self.score,)
        on_grid = isinstance(bridge, GridBridge)
        return ("cosine", "likelihood") if on_grid else ("likelihood", "cosine")

    def in_coordinates(self, measured: Rows, reference: Rows) -> tuple["Matching", Rows, Rows]:
        """The views, with wide ones reduced where the bridge cannot tell, and the plan for those."""
        bridge = self.bridge
        if bridge is not None and any(map(np.ndim, per_view(bridge.ridge, "ridge"))):
            return self, measured, reference
        together = self.one_grid and (bridge is None or isinstance(bridge, GridBridge))
        with serial_blas():
            y, x = reduce_views([measured, reference], together)
        first = self.hidden[0] + measured.shape[1] - y.shape[1]
        second = self.hidden[1] + reference.shape[1] - x.shape[1]
        return replace(self, hidden=(first, second)), y, x


def fit_bridge(
    bridge: Any, measured: Rows, reference: Rows, hidden: tuple[int, int] = (0, 0)
) -> Any:
    """A fitted copy. ``hidden`` is as in `Matching`."""
    bridge = type(bridge)(**bridge.get_params(deep=False))
    if isinstance(bridge, GridBridge):
        return bridge._solve(measured, reference)
    bridge._flat = False
    return bridge._solve(replace(Sample.of([measured, reference]), hidden=hidden))


def space_of(bridge: Any, score: str) -> Space:
    """The space of a score under a fitted bridge."""
    if isinstance(bridge, GridBridge):
        return grid_space(bridge._solution, score)
    if isinstance(bridge, CCA):
        return canonical_space(bridge._solution, score)
    if score != "likelihood":
        return regression_space(bridge._solution, score)
    ridges: tuple[Any, Any] = bridge.ridge_, "auto" if np.any(bridge.ridge_) else 0.0
    channel = fit_channel(bridge._solution, bridge._pairs, ridges, bridge._pca())
    return canonical_space(channel, score)


def has_auto_ridge(bridge: Any) -> bool:
    return any(isinstance(ridge, str) for ridge in per_view(bridge.ridge, "ridge"))
