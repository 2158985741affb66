"""Gross targets: a few that lie beyond a wide gap, as gross rows do, and that their rows do not explain.

A calibration's strongest standard can lie beyond such a gap too. But then so does its prediction by
a regression on the other rows, which that of a sentinel or of a wrong unit does not. The largest
of a skewed target can, but then the next largest are far apart as well. And so can a rare regime,
whose rows resemble each other, as the rows that a fault strikes do not.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincc

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.data.sparse import as_array
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.outliers import GAP, Ruler
from fastcross.linalg.subset import Subset
from fastcross.regression.teacher import RidgeTeacher

_TAIL_CHANCE = 0.01  # that a tail's own gap passes for a fault's, as `GAP` allows Student's t
_REGIME_CHANCE = 1e-3  # that faults pass for a regime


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
    lengths, deviations = ruler.lengths(targets), (targets - ruler.centre) * ruler.scales
    beyond = lengths > _end_of_tail(lengths, ruler.ordinary)
    far &= beyond | (deviations @ deviations[~far].sum(axis=0) < 0)  # or against the skew
    if not far.any():
        return targets[far]
    beyond |= far
    rows = np.concatenate([as_array(view, np.float64) for view, _ in parts])
    others = np.flatnonzero(~far)[Subset.of([rows[~far]]).indices]
    expected = RidgeTeacher(rows[others], targets[others]).predict(rows[far])
    far[far] = lengths[far] > GAP * ruler.lengths(expected)
    # A value that repeats is a code, whichever rows have it.
    _, first, counts = np.unique(targets[beyond], axis=0, return_index=True, return_counts=True)
    single = np.flatnonzero(beyond)[first[counts == 1]]
    if len(single) > 1 and far[single].any():
        far[single] &= ~_in_regime(rows[single], rows[others[~beyond[others]]])
    return np.unique(targets[far], axis=0)


def _end_of_tail(lengths: Array, ordinary: float) -> float:
    """The length before the first gap that the tail below it does not explain.

    In a tail like r^(-1/ξ), k ln(r_k / r_k+1) is exponential with mean ξ, for the k-th largest r_k.
    Hill's estimate of ξ is the mean of those, here over the top fifth of the lengths below the gap.
    """
    logs = np.log(np.sort(lengths[lengths > 0]))
    steps = np.diff(logs)
    for at in np.flatnonzero((steps > np.log(GAP)) & (logs[:-1] >= np.log(ordinary))):
        tail = logs[: at + 1][-max(int(at) // 5, 2) - 1 :]
        index = (tail - tail[0]).sum() / max(len(tail) - 1, 1)
        if (len(steps) - at) * steps[at] > -np.log(_TAIL_CHANCE) * index:
            return float(np.exp(logs[at] + steps[at] / 2))
    return np.inf


def _in_regime(far: Array, others: Array) -> Array:
    """Mask the ``far`` rows that a regression, held out, ranks with the top tenth for being far.

    None unless all their ranks together are beyond chance, by Fisher's method.
    """
    some = Subset.of([far]).indices
    is_far = np.repeat([1.0, 0.0], [len(some), len(others)])[:, None]
    teacher = RidgeTeacher(np.vstack([far[some], others]), is_far)
    held_out, scores = (is_far - teacher.errors)[:, 0], teacher.predict(far)[:, 0]
    scores[some] = held_out[: len(some)]
    ranks = 1 - np.searchsorted(np.sort(held_out[len(some) :]), scores) / (len(others) + 1)
    return (ranks <= 0.1) & (gammaincc(len(far), -np.log(ranks).sum()) < _REGIME_CHANCE)
