"""Gross targets: a few that lie beyond a wide gap, as gross rows do, and that their rows do not explain.

A calibration's strongest standard can lie beyond such a gap too. But then so does its prediction by
a regression on the other rows, which that of a sentinel or of a wrong unit does not.
"""

from collections.abc import Sequence

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.data.sparse import as_array
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.outliers import GAP, Ruler
from fastcross.linalg.subset import Subset
from fastcross.regression.teacher import RidgeTeacher


def gross_targets(batch: Batch) -> tuple[Array, ...]:
    """The distinct ones. Pairs are judged with the further labelled rows, if they share that view."""
    parts = [] if batch.labels is None else [(batch.reference, np.asarray(batch.labels))]
    parts += [batch.labelled] if batch.labelled else []
    if batch.reference is batch.measured:
        return tuple(target for part in parts for target in _gross([part]))
    return tuple(_gross(parts)) if parts else ()


def _gross(parts: Sequence[tuple[Rows, Array]]) -> Array:
    targets = np.concatenate([own for _, own in parts])
    # The ruler takes its units from the first few, so the order must be that of neither rows nor sizes.
    order = np.random.default_rng(0).permutation(np.argsort(row_hashes([targets])))
    ruler = Ruler.of(targets[order])
    far = ruler.outliers(targets, None, np.ones(len(targets), bool))
    if not far.any():
        return targets[far]
    rows = np.concatenate([as_array(view, np.float64) for view, _ in parts])
    others = np.flatnonzero(~far)[Subset.of([rows[~far]]).indices]
    expected = RidgeTeacher(rows[others], targets[others]).predict(rows[far])
    unexplained = ruler.lengths(targets[far]) > GAP * ruler.lengths(expected)
    return np.unique(targets[far][unexplained], axis=0)
