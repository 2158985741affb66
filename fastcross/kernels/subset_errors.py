"""Leave-one-out errors of every subset that is one step from a given one."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.runtime import thresholds
from fastcross.runtime.threads import cut, round_up, run_tasks

_PRODUCTS, LEAST_PROBABILITY = 6, 2.0**-52  # as in the kernel


class Tally(NamedTuple):
    errors: Array  # of each step
    likelihoods: Array  # the sum of the log-probabilities of the true classes
    unstable: dict[int, Array]  # for some steps, the positions of rows that are in neither sum


def class_segments(counts: Array) -> tuple[list[slice], int]:
    """Where each class's rows lie when every class starts a strip, and the length of it all."""
    ends = np.cumsum([0] + [round_up(count, DOUBLE_STRIP) for count in counts.tolist()]).tolist()
    segments = [slice(start, start + int(n)) for start, n in zip(ends, counts, strict=False)]
    return segments, ends[-1]


class HeldOutRows:
    """Rows, and what leaving each one out does to each class.

    In a row's fold, a class has the covariance P + e sᵀ + s eᵀ - loss g gᵀ, and the row lies at
    e + reach g from its mean. For all but the row's own class, reach is 1 and loss is 0.

    Parameters
    ----------
    vectors : (1, features, positions) or (1 + 2 classes, features, positions)
        g alone, the same for every class; or e, and then g and s of each class.
    segments : where each class's rows lie, from `class_segments`. Empty slices are skipped.
    means : (classes, features)
        To g is added the mean of the row's class less that of the class that is scored.
    downdates : (classes, 2), reach and loss
    """

    def __init__(
        self, vectors: Array, segments: list[slice], means: Array, downdates: Array
    ) -> None:
        self.vectors = vectors
        self.means, self.downdates = np.ascontiguousarray(means), np.ascontiguousarray(downdates)
        strips = [
            (start, owner, min(DOUBLE_STRIP, segment.stop - start))
            for owner, segment in enumerate(segments)
            for start in range(segment.start, segment.stop, DOUBLE_STRIP)
        ]
        self.strips = np.array(strips, np.int64).reshape(-1, 3)

    def errors(
        self, subset: Array, factors: Array, added: Array, weights: Array, sign: int, offsets: Array
    ) -> Tally:
        """Classify every row after every step.

        There are two models P for each class: first all those for rows of other classes, and then
        all those for a class's own rows.

        Parameters
        ----------
        factors : (models, size, size), the lower triangular whitening of ``subset``
        added : (steps, extra), the features that each step brings in
        weights : (models, steps, terms, size + extra)
            Each step changes the inverse of P by ``sign * weights.T @ weights``.
        offsets : (models, steps), ln prior - ln|P| / 2
        """
        (count, width, stride), classes = self.vectors.shape, len(self.means)
        _, steps, terms, slots = weights.shape
        subset, factors, added, weights, offsets = map(
            np.ascontiguousarray, (subset, factors, added, weights, offsets)
        )

        marks = np.empty((len(self.strips), steps), np.int64)

        def run(part: slice) -> tuple[Array, Array]:
            errors, likelihoods = np.zeros(steps, np.int64), np.zeros(steps)
            kernel("subset_errors.held_out_steps")(
                self.vectors, width, stride, count > 1, self.strips[part], part.stop - part.start,
                self.means, self.downdates, classes, subset, len(subset), factors, added,
                added.shape[1], weights, terms, sign, offsets, steps,
                aligned(classes * (1 + _PRODUCTS + 3 * slots) * DOUBLE_STRIP),
                errors, likelihoods, marks[part],
            )  # fmt: skip
            return errors, likelihoods

        # The edges depend on the shape alone, so threads cannot change the sums.
        work = len(marks) * DOUBLE_STRIP * classes * min(count, 3)
        work *= steps * (terms * slots + 64) + slots**2
        small = thresholds.SMALL_JOB
        parts = 1 << max(work // small, 1).bit_length() if 2 * work > small else 1
        sums = run_tasks(run, cut(len(marks), -(-len(marks) // parts)))
        errors, likelihoods = (reduce(add, field) for field in zip(*sums, strict=True))
        marked = np.flatnonzero(marks.any(axis=0)).tolist()
        return Tally(
            errors, likelihoods, {step: self._positions(marks[:, step]) for step in marked}
        )

    def _positions(self, marks: Array) -> Array:
        strips, lanes = np.nonzero(marks[:, None] >> np.arange(DOUBLE_STRIP) & 1)
        return self.strips[strips, 0] + lanes
