"""The training loop of learning vector quantisation."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.runtime import thresholds
from fastcross.runtime.threads import cut


def train_prototypes(
    prototypes: Array,
    owners: Array,
    rows: Array,
    codes: Array,
    order: Array,
    rates: tuple[float, float],
    steepness: float,
) -> None:
    """Move the prototypes, in place, as the rows in ``order`` are shown one at a time.

    ``owners`` and ``codes`` are the classes of the prototypes and of the rows. The rate falls evenly
    from the first of ``rates`` toward the second. A ``steepness`` of 0 is LVQ1, and any other GLVQ.
    """
    owners, codes, order = (np.asarray(a, np.int64) for a in (owners, codes, order))
    fall = (rates[0] - rates[1]) / len(order)
    for steps in cut(len(order), max(thresholds.LONGEST_TASK // (8 * prototypes.size), 1)):
        kernel("lvq.train_prototypes")(
            rows, rows.shape[1], codes, order[steps], steps.stop - steps.start, prototypes, owners,
            len(owners), rates[0] - fall * steps.start, fall, steepness,
        )  # fmt: skip
