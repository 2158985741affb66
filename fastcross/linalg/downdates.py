"""Whitening a scatter that has lost one row."""

import numpy as np

from fastcross.data.arrays import Array

_LEAST_SHARE = 1e-12  # keeps the matrices finite


def downdated_whiteners(lost: Array) -> tuple[Array, Array]:
    """For each row e of ``lost``: (1 - eeᵀ)^(-1/2), and k = 1 - eᵀe, the share that is kept along e.

    The matrix is 1 + eeᵀ / (k + √k). It is of no use where k is near 0.
    """
    kept = 1 - np.vecdot(lost, lost)
    share = np.maximum(kept, _LEAST_SHARE)[:, None]
    outer = (lost / (share + np.sqrt(share)))[:, :, None] * lost[:, None]
    return outer + np.eye(lost.shape[1]), kept
