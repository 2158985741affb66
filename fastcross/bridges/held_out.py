"""Each pair's estimate under the bridge that is fitted without it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcross.bridges.band import BandFolds, banded
from fastcross.bridges.downdates import RegressionFolds, canonical_folds, has_all_components
from fastcross.bridges.grid import Grid
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch, Window
from fastcross.linalg.downdates import Removal, along, kept_shares
from fastcross.linalg.ridge_spectrum import RidgeSpectrum, centred
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError


class HeldOutEstimates(NamedTuple):
    of: Callable[[slice], tuple[Array, Array]]  # x̂ of some rows, and which folds are stable
    items: int = 0  # about how many numbers one fold's bridge takes


def held_out_estimates(bridge: BridgeModel, batch: Batch) -> HeldOutEstimates:
    if type(bridge) not in _DOWNDATES:
        raise NoDowndateError
    return _DOWNDATES[type(bridge)](bridge, batch)


def is_plain_regression(bridge: BridgeModel) -> bool:
    """Whether it estimates as LMMSE does without PCA, so that a fold changes its gain by rank one."""
    if not (type(bridge) is Regression or type(bridge) is Canonical):
        return False
    return not bridge.truncated and has_all_components(bridge)


def fold_items(bridge: Regression) -> int:
    """About how many numbers one fold's bridge takes, if it has CCA or PCA."""
    views = bridge.measured, bridge.reference
    widest = max(len(view.scatter) for view in views)
    if isinstance(bridge, Canonical) and not bridge.truncated:
        return 3 * widest * len(bridge.correlations)
    return 4 * widest * max(view.whitener.shape[1] for view in views)


def _regression(bridge: Regression, batch: Batch) -> HeldOutEstimates:
    """With leverage h and residual e, the held-out estimate is x - e / (1 - h)."""
    if not is_plain_regression(bridge):
        return _components(bridge, batch)
    folds = RegressionFolds(bridge.measured, bridge.reference, batch)
    decoder = bridge.reference.decoder(bridge.cross.T @ folds.measured.weights)

    def estimates(rows: slice) -> tuple[Array, Array]:
        y, _, removal, stable = folds(rows)
        x, kept = np.asarray(batch.reference[rows]), kept_shares(removal.root * y)
        return x - (x - decoder(y)) * (removal.reach / kept[:, None]), stable

    return HeldOutEstimates(estimates)


def _components(bridge: Regression, batch: Batch) -> HeldOutEstimates:
    """With CCA or PCA, each fold has components of its own, and maps its estimate back from them."""
    cut = isinstance(bridge, Canonical) and not has_all_components(bridge)
    folds = canonical_folds(bridge, batch, bridge.rank if cut else None)
    decoder = folds.reference.view.decoder(folds.reference.directions)

    def estimates(rows: slice) -> tuple[Array, Array]:
        fold = folds(rows)
        centred = along(fold.estimate, fold.loadings().mT) if cut else fold.regressed
        return decoder(centred - fold.removal.step * fold.x), fold.stable

    return HeldOutEstimates(estimates, fold_items(bridge))


def _grid(grid: Grid, batch: Batch) -> HeldOutEstimates:
    """With the fold's band B, and held-out residuals e of the ridge regressions: x - eₓ + B eᵧ."""
    if isinstance(batch.measured, Window):
        raise NoDowndateError
    reference, weights = np.asarray(batch.reference), batch.own_weights
    y, x = (centred(view, weights)[1] for view in (np.asarray(batch.measured), reference))
    weights = np.ones(len(y)) if weights is None else weights
    removal = Removal.of(weights.sum(), len(y), *batch.leaving(slice(None)))
    scales, roots = removal.root[:, 0] ** 2 / weights, np.sqrt(weights)[:, None]
    folds, kept, left_y, left_x = BandFolds(y, x, grid.band, c=scales), np.ones(len(y)), y, x
    if (ridge := grid.ridge[0]) < np.inf:
        spectrum = RidgeSpectrum(y)
        hat = spectrum.left * np.sqrt(spectrum.values / (spectrum.values + ridge))
        kept -= scales * np.vecdot(hat, hat)
        left_y, left_x = (rows - hat @ (hat.T @ rows) for rows in (y, x))
    reach = removal.reach / roots

    def estimates(rows: slice) -> tuple[Array, Array]:
        taps, stable = folds.taps(rows, grid.band_ridge)
        errors = (left_x[rows] - banded(left_y[rows], taps)) * (reach[rows] / kept[rows, None])
        return reference[rows] - errors, stable & (kept[rows] > LEAST_KEPT)

    return HeldOutEstimates(estimates, 4 * folds.y[0].size)


_DOWNDATES: dict[type, Callable[[Any, Batch], HeldOutEstimates]] = {
    Regression: _regression,
    Canonical: _regression,
    Grid: _grid,
}
