"""The metrics. Each is the Euclidean distance between a probe and a gallery row, once both are
mapped into the metric's own space; so one search kernel serves them all.
"""

from dataclasses import dataclass

import numpy as np

from fastcross.bridges.grid import Grid, Stretch
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError, check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.runtime.records import Record

METRICS = ("euclidean", "estimate", "likelihood", "cosine", "neighbors")
LEAST_NOISE = 1e-10  # stands for 1 - ρ² where that is mere rounding
# Of the reference's covariance, in "neighbors". At 0.5 distances are the reference view's own, and at 0
# they are whitened. On sentence embeddings recall@10 peaked near this, at 200 to 5,000 pairs.
_SPREAD_POWER = 0.4

# A row at the training mean has no direction, and its cosine with anything is taken to be 0. In a
# gallery it points along an axis of its own. As a probe it is so far along that axis that all its
# distances round to one number.
_BLANK_ENTRY, _BLANK_PROBE = 1.0, 2.0**60


@dataclass(frozen=True, eq=False)
class Space(Record):
    """A matcher's model: the maps of probes and of gallery rows into the space of its metric."""

    metric: str
    probe_steps: tuple[Map, ...]
    gallery_steps: tuple[Map, ...]
    columns: int  # that the steps give
    thread_safe: bool = True  # another library's regressor may not be

    @property
    def width(self) -> int:
        return self.columns + (self.metric == "cosine")

    def probes(self, rows: Rows, out: Array) -> Array:
        return self._points(self.probe_steps, _BLANK_PROBE, rows, out)

    def entries(self, rows: Rows, out: Array) -> Array:
        return self._points(self.gallery_steps, _BLANK_ENTRY, rows, out)

    def _points(self, steps: tuple[Map, ...], blank: float, rows: Rows, out: Array) -> Array:
        points = steps[0](rows)
        for step in steps[1:]:
            points = step(points)
        if self.metric == "cosine":
            return _unit_rows(points, blank, out)
        check_result(np.einsum("ij,ij->", points, points))
        out[:] = points
        return out


def as_scores(squared_distances: Array, metric: str) -> Array:
    """Squared distances in a metric's space, turned in place into its scores. Lower is better."""
    if metric == "cosine":
        squared_distances *= 0.5
        squared_distances[squared_distances > _BLANK_PROBE] = 1
    elif metric != "likelihood":
        np.sqrt(squared_distances, squared_distances)
    return squared_distances


def _unit_rows(rows: Array, blank: float, out: Array) -> Array:
    if not kernel("ranks.unit_rows")(rows, *rows.shape, blank, out):
        raise NotFiniteError
    return out


def variate_weights(correlations: Array, metric: str) -> tuple[Array, Array]:
    """What a metric multiplies v and u by."""
    rho, one = correlations, np.ones_like(correlations)
    if metric == "likelihood":
        precision = 1 / np.sqrt(np.maximum(1 - rho**2, LEAST_NOISE))
        return precision, rho * precision
    if metric == "neighbors":
        return one, rho
    return (one if metric == "euclidean" else rho), (rho if metric == "cosine" else one)


def spread_of(products: Array) -> Array:
    """What "neighbors" multiplies v - ρu by, from LᵀL, where the loadings L take u back to x."""
    values, vectors = np.linalg.eigh(products)
    return np.asarray(vectors * np.maximum(values, 0)[..., None, :] ** _SPREAD_POWER @ vectors.mT)


def canonical_spread(bridge: Canonical) -> Array:
    view = bridge.reference
    loadings = view.directions(view.loadings(bridge.reference_weights)) / (view.count - 1)
    return spread_of(loadings.T @ loadings)


def scaled_variates(
    bridge: Canonical, v_weights: Array, u_weights: Array, spread: Array | None = None
) -> tuple[Projection, Projection]:
    """The maps of probes and of entries to their weighted variates."""

    def scaled(variates: Projection, weights: Array) -> Projection:
        matrix = variates.matrix * weights
        return Projection(variates.origin, matrix if spread is None else matrix @ spread)

    return scaled(bridge.to_v, v_weights), scaled(bridge.to_u, u_weights)


def space_of(bridge: BridgeModel, metric: str) -> Space:
    if isinstance(bridge, Grid):
        return _grid_space(bridge, metric)
    if isinstance(bridge, Canonical):
        return _canonical_space(bridge, metric)
    if metric != "likelihood":
        return _estimate_space(bridge, metric)
    if not isinstance(bridge, Regression):
        raise ValueError(
            "metric='likelihood' needs the noise model of a CCA, an LMMSE or a GridBridge, and this "
            "bridge gives only its predictions: use 'estimate' or 'cosine'"
        )
    noise = bridge.measured.ridge
    return _canonical_space(bridge.channel(noise, "auto" if np.any(noise) else 0.0), metric)


def _canonical_space(bridge: Canonical, metric: str) -> Space:
    spread = canonical_spread(bridge) if metric == "neighbors" else None
    probe, entry = scaled_variates(bridge, *variate_weights(bridge.correlations, metric), spread)
    return Space(metric, (probe,), (entry,), len(bridge.correlations))


def _estimate_space(bridge: BridgeModel, metric: str) -> Space:
    """x̂ against x, both centred."""
    mean, estimate = bridge.reference_mean, bridge.estimate
    assert mean is not None
    centre = Stretch(mean, 1.0)
    if not isinstance(estimate, Chain):
        return Space(metric, (estimate, centre), (centre,), len(mean), thread_safe=False)
    *first, last = estimate.steps  # adding the mean and taking it off again would round
    centred = Chain(*first, Projection(last.origin, last.matrix, last.offset - mean))
    return Space(metric, (centred,), (centre,), len(mean))


def _grid_space(grid: Grid, metric: str) -> Space:
    """x̂ against x, both centred, and whitened for the likelihood and the cosine."""
    mean, estimate, whiten = grid.reference_mean, grid.centred_estimate, grid.whiten
    if metric not in ("likelihood", "cosine"):
        return Space(metric, (estimate,), (Stretch(mean, 1.0),), len(mean))
    if isinstance(estimate, Projection) and isinstance(whiten, Projection):
        return Space(
            metric, (estimate.then(whiten),), (Projection(mean, whiten.matrix),), len(mean)
        )
    return Space(metric, (estimate, whiten), (Stretch(mean, 1.0), whiten), len(mean))
