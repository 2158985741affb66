"""A unit for each feature, where its standard deviation would mislead."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.tolerances import ROUNDING
from fastcross.linalg.whitening import unit_scales

_LEAST_DEVIATING = 3  # the fewest values that have a median which one of them cannot move


def robust_scales(rows: Array) -> tuple[Array, Array]:
    """Each feature's median, and 1 over its median deviation among the rows that deviate.

    Rows at the median are not counted, or a rare indicator would have the deviation 0 instead of 1.
    Where too few rows deviate to tell, the scale is 0.
    """
    n, width = rows.shape
    columns = np.array(rows.T, np.float64, order="C")
    columns.sort()
    centre = columns[:, n // 2].copy()
    columns -= centre[:, None]
    np.abs(columns, out=columns).sort()
    deviating = (columns != 0).sum(axis=1)
    spreads = columns[np.arange(width), n - 1 - deviating // 2]
    return centre, 1 / np.where(deviating >= _LEAST_DEVIATING, spreads, np.inf)


def deviation_scales(centred: Array) -> Array:
    """1 / √(Σd⁴ / Σd²) of each feature: the size of the deviations that make up its variance.

    That is √3 standard deviations of a Gaussian feature, and 1 for an indicator however rare.
    Divided by its standard deviation, a rare indicator would outweigh all else in its rows.
    """
    squares = centred**2
    scales = unit_scales(squares.sum(axis=0))
    squares *= scales**2  # or fourth powers could overflow
    return scales * unit_scales(np.einsum("ij,ij->j", squares, squares))


def feature_units(variances: Array, means: Array, rows: Array | None) -> Array:
    """Each feature's variance, as the unit of its ridge; the mean variance where its own misleads.

    It misleads where at most one of the distinct ``rows`` deviates, or where all do in their last
    bits only. In its own unit, a column that is 0 but for one 1e-7 would make 1e-5 in a new row
    outweigh all else.
    """
    known = variances > (ROUNDING * means) ** 2
    if rows is not None and len(rows) > 2:
        first, second, third = rows[:3]
        # If at most one row deviates, two of any three agree, and show the usual value.
        repeats = np.flatnonzero((first == second) | (first == third) | (second == third))
        usual = np.where(first == second, first, third)[repeats]
        known[repeats] &= (rows[:, repeats] != usual).sum(axis=0) > 1
    return np.where(known, variances, variances.mean())
