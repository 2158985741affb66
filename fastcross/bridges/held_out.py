"""Each pair's estimate under the bridge that is fitted without it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcross.bridges.downdates import RegressionFolds, canonical_folds
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.linalg.downdates import along
from fastcross.linalg.tolerances import NoDowndateError


class HeldOutEstimates(NamedTuple):
    of: Callable[[slice], tuple[Array, Array]]  # x̂ of some rows, and which folds are stable
    items: int = 0  # about how many numbers one fold's bridge takes


def held_out_estimates(bridge: BridgeModel, batch: Batch) -> HeldOutEstimates:
    if type(bridge) not in _DOWNDATES:
        raise NoDowndateError
    return _DOWNDATES[type(bridge)](bridge, batch)


def is_plain_regression(bridge: BridgeModel) -> bool:
    """Whether it is LMMSE without PCA, which a fold changes by rank one."""
    return type(bridge) is Regression and not bridge.truncated


def fold_items(bridge: Regression) -> int:
    """About how many numbers one fold's bridge takes, if it has CCA or PCA."""
    views = bridge.measured, bridge.reference
    widest = max(len(view.scatter) for view in views)
    if isinstance(bridge, Canonical) and not bridge.truncated:
        return 3 * widest * len(bridge.correlations)
    return 4 * widest * max(view.whitener.shape[1] for view in views)


def _regression(bridge: Regression, batch: Batch) -> HeldOutEstimates:
    """With leverage h and residual e, the held-out estimate is x - e / (1 - h)."""
    if bridge.truncated:
        return _components(bridge, batch)
    folds = RegressionFolds(bridge, batch.measured, batch.reference)
    decoder = bridge.reference.decoder(bridge.factors[1])

    def estimates(rows: slice) -> tuple[Array, Array]:
        y, _, one_less_leverage, stable = folds(rows)
        x = np.asarray(batch.reference[rows])
        return x - (x - decoder(y)) / one_less_leverage[:, None], stable

    return HeldOutEstimates(estimates)


def _components(bridge: Regression, batch: Batch) -> HeldOutEstimates:
    """With CCA or PCA, each fold has components of its own, and maps its estimate back from them."""
    components = len(bridge.correlations) if isinstance(bridge, Canonical) else None
    folds = canonical_folds(bridge, batch.measured, batch.reference, components)
    decoder = folds.reference.view.decoder(folds.reference.directions)

    def estimates(rows: slice) -> tuple[Array, Array]:
        fold = folds(rows)
        centred = along(fold.estimate, fold.loadings().mT) if components else fold.regressed
        return decoder(centred - fold.x / (bridge.measured.size - 1)), fold.stable

    return HeldOutEstimates(estimates, fold_items(bridge))


_DOWNDATES: dict[type, Callable[[Any, Batch], HeldOutEstimates]] = {
    Regression: _regression,
    Canonical: _components,
}
