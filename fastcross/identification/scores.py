"""The four scores of a match. Each is a Euclidean distance between a probe and a gallery row,
once both are mapped into the score's own space; so one search kernel serves them all.
"""

from dataclasses import dataclass

import numpy as np

from fastcross.bridges.grid import Grid, Map, Stretch
from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError, check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.projection import Chain, Projection

SCORES = ("euclidean", "estimate", "likelihood", "cosine")
LEAST_NOISE = 1e-10  # stands for 1 - ρ² where that is mere rounding

# A row at the training mean has no direction, and its cosine with anything is taken to be 0. In a
# gallery it points along an axis of its own. As a probe it is so far along that axis that all its
# distances round to one number.
_BLANK_ENTRY, _BLANK_PROBE = 1.0, 2.0**60


@dataclass(frozen=True, eq=False)
class Space:
    """The maps of probes and of gallery rows into the space of a score."""

    score: str
    probe_steps: tuple[Map, ...]
    gallery_steps: tuple[Map, ...]
    columns: int  # that the steps give

    @property
    def width(self) -> int:
        return self.columns + (self.score == "cosine")

    def probes(self, rows: Rows) -> Array:
        """NaN and infinity may pass through: search notices them."""
        for step in self.probe_steps:
            rows = step(rows)
        if self.score != "cosine":
            return rows
        return _unit_rows(rows, _BLANK_PROBE, np.empty((len(rows), self.columns + 1)))

    def entries(self, rows: Rows, out: Array) -> Array:
        for step in self.gallery_steps:
            rows = step(rows)
        if self.score == "cosine":
            return _unit_rows(rows, _BLANK_ENTRY, out)
        check_result(np.einsum("ij,ij->", rows, rows))
        out[:] = rows
        return out


def as_scores(squared_distances: Array, score: str) -> Array:
    """Squared distances in a score's space, turned in place into the score. Lower is better."""
    if score == "cosine":
        squared_distances *= 0.5
        squared_distances[squared_distances > _BLANK_PROBE] = 1
    elif score != "likelihood":
        np.sqrt(squared_distances, squared_distances)
    return squared_distances


def _unit_rows(rows: Array, blank: float, out: Array) -> Array:
    if not kernel("ranks.unit_rows")(rows, *rows.shape, blank, out):
        raise NotFiniteError
    return out


def variate_weights(correlations: Array, score: str) -> tuple[Array, Array]:
    """What a score multiplies v and u by."""
    rho, one = correlations, np.ones_like(correlations)
    if score == "likelihood":
        precision = 1 / np.sqrt(np.maximum(1 - rho**2, LEAST_NOISE))
        return precision, rho * precision
    return (one if score == "euclidean" else rho), (rho if score == "cosine" else one)


def canonical_space(solution: Canonical, score: str) -> Space:
    weights = variate_weights(solution.correlations, score)
    probe, entry = (
        Projection(variates.origin, variates.matrix * weight)
        for variates, weight in zip((solution.to_v, solution.to_u), weights, strict=True)
    )
    return Space(score, (probe,), (entry,), len(solution.correlations))


def regression_space(solution: Regression, score: str) -> Space:
    """x̂ against x, both centred."""
    weights, directions = solution.factors
    lifted = solution.reference.directions(directions).T
    estimate = Chain(solution.measured.encoder(weights), Projection(np.zeros(len(lifted)), lifted))
    return Space(score, (estimate,), (Stretch(solution.reference.origin, 1.0),), lifted.shape[1])


def grid_space(grid: Grid, score: str) -> Space:
    """x̂ against x, both centred, and whitened for the likelihood and the cosine."""
    after = (grid.whiten,) if score in ("likelihood", "cosine") else ()
    if (
        after
        and isinstance(grid.centred_estimate, Projection)
        and isinstance(grid.whiten, Projection)
    ):
        entry = Projection(grid.reference_mean, grid.whiten.matrix)
        return Space(
            score, (grid.centred_estimate.then(grid.whiten),), (entry,), len(grid.reference_mean)
        )
    centre = Stretch(grid.reference_mean, 1.0)
    return Space(score, (grid.centred_estimate, *after), (centre, *after), len(grid.reference_mean))
