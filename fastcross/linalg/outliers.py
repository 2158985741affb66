"""Gross outliers: a few rows that lie beyond a wide gap, as a sentinel value or a wrong unit does.

Heavy tails thin out with no such gap. A rare class can lie beyond one, and is told by its labels,
or else by being a cloud of ordinary size.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.labels import encode_labels
from fastcross.data.sources import computed
from fastcross.kernels.screening import scaled_lengths
from fastcross.linalg.units import robust_scales
from fastcross.runtime.threads import row_blocks, run_tasks

# The farthest row of a tail like r⁻ᵅ is so many times farther than the next with probability 5⁻ᵅ:
# under 1% for Student's t with 3 degrees of freedom.
GAP = 5.0
_ROWS_PER_OUTLIER = 10  # at the least
_SCALE_ROWS = 64  # give each unit to about 15%
_SCALE_ITEMS, _LEAST_SCALE_ROWS = 2**16, 24  # many features average out the errors of their units
_SORT_WORK = 150  # multiply-adds that take as long as `robust_scales` does over one number


class Ruler(NamedTuple):
    """Measures how far rows lie from the median of one view, in robust units."""

    centre: Array
    scales: Array
    ordinary: float  # nine rows in ten lie within this distance
    farthest: float

    @classmethod
    def of(cls, rows: Array) -> "Ruler":
        """From rows in no telling order."""
        with np.errstate(all="ignore"):
            centre, scales = robust_scales(rows[: _scale_rows(rows)])
        lengths = check_result(np.sort(scaled_lengths(rows, centre, scales)))
        ordinary = lengths[-1 - len(rows) // _ROWS_PER_OUTLIER]
        return cls(centre, scales, ordinary, lengths[-1])

    def lengths(self, rows: Rows) -> Array:
        return check_result(scaled_lengths(rows, self.centre, self.scales))

    def suspects(self, rows: Rows) -> Array:
        """Mask the rows that are far enough to lie beyond a gap."""
        return self.lengths(rows) > (GAP * self.ordinary or np.inf)

    @property
    def saw_suspects(self) -> bool:
        return self.farthest > GAP * self.ordinary > 0

    def outliers(self, rows: Array, labels: Array | None, fair: Array) -> Array:
        """Mask the gross ones among all the suspects and a fair sample, which ``fair`` masks."""
        lengths = self.lengths(rows)
        tail = np.sort(lengths[lengths >= (self.ordinary or np.inf)])
        gaps = np.flatnonzero(tail[1:] > GAP * tail[:-1])
        if not len(gaps):
            return np.zeros(len(rows), bool)
        beyond = lengths > tail[gaps[0]]
        if labels is None:
            beyond[beyond] = ~self._in_clouds(rows[beyond])
            return beyond
        codes = encode_labels(labels)[1]
        for code in np.unique(codes[beyond]):
            typical = np.quantile(lengths[fair & (codes == code)], 0.5, method="lower")
            if typical > tail[gaps[0]]:  # the class lies out there
                beyond[codes == code] = lengths[codes == code] > GAP * typical
        return beyond

    def _in_clouds(self, rows: Array) -> Array:
        """Mask the rows that have another at an ordinary distance, and share no sentinel with it."""
        points = (rows - self.centre) * self.scales
        points = np.asarray(points[:, points.any(axis=0)])  # of sparse rows, few columns
        others, extreme = points[:_SCALE_ROWS], np.abs(points).argmax(axis=1)
        ratios = cdist(points, others) / self.ordinary
        differ = points[np.arange(len(points)), extreme, None] != others[:, extreme].T
        return np.asarray((differ & (ratios * GAP > 1) & (ratios < GAP)).any(axis=1))


def may_have_outliers(rows: Rows, variances: Array) -> bool:
    """Whether the features' ``variances`` are, on average, twice what the first rows suggest or more.

    Outliers that do less can change little. The Gaussian ratio to the squared median deviation is 2.2.
    """
    first = np.asarray(computed(rows[: _scale_rows(rows)]))
    blocks = row_blocks(first.shape[1], _SORT_WORK * len(first))
    with np.errstate(all="ignore"):
        scales = np.concatenate(run_tasks(lambda some: robust_scales(first[:, some])[1], blocks))
        ratios = variances * scales**2  # not by BLAS, whose threads would wake and spin
        return bool(ratios.sum() >= 4.4 * np.count_nonzero(scales))


def _scale_rows(rows: Rows) -> int:
    return min(max(_SCALE_ITEMS // rows.shape[1], _LEAST_SCALE_ROWS), _SCALE_ROWS)
