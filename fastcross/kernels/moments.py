"""Grouped counts, means and scatter, in one pass over the rows."""

from typing import Literal

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import CONVERTED_ITEMS, DOUBLE_STRIP, aligned_zeros, native, round_up
from fastcross.kernels.threads import SMALL_JOB, cut, run_tasks
from fastcross.validation import Array, NotFiniteError, Rows, check_memory

# One scatter matrix per group; their sum alone; or each group's diagonal alone.
Form = Literal["full", "pooled", "diagonal"]
Sums = tuple[Array, Array, Array]  # counts, means, scatter

_CHUNK = 128  # as in the kernel
_MOST_PARTS = 64
_PART_ITEMS = 2**23  # all parts together hold no more numbers than this, or else there are two


def partial_moments(views: list[Rows], codes: Array | None, groups: int, form: Form) -> list[Sums]:
    """The moments of successive parts of one view, or of two side by side.

    The parts depend on the shape alone, so that neither threads nor layout change their sum.
    """
    n, width = views[0].shape[0], sum(view.shape[1] for view in views)
    diagonal = form == "diagonal"
    shape = (groups, width) if diagonal else (1 if form == "pooled" else groups, width, width)
    items = int(np.prod(shape))
    check_memory(4 * items, "the scatter matrices", "use fewer features or classes")
    work = n * (width + 8) * (32 if diagonal else width + 32)
    wanted = min(
        work // (4 * SMALL_JOB), n * width // (8 * items), _PART_ITEMS // items, _MOST_PARTS
    )
    parts = max(
        1 << max(wanted, 1).bit_length() - 1, 2 if work > 2 * SMALL_JOB + 300 * items else 1
    )
    block_rows = max(
        2 * CONVERTED_ITEMS // width, min(_CHUNK * groups, 8 * CONVERTED_ITEMS // width), 1
    )
    # One spare half strip keeps the rows of a chunk out of each other's cache sets.
    stride = round_up(width, DOUBLE_STRIP) + DOUBLE_STRIP // 2

    def accumulate(part: slice) -> Sums:
        counts, means, scatter = (
            np.zeros(groups, np.int64),
            np.zeros((groups, width)),
            np.zeros(shape),
        )
        work = aligned_zeros(min(n, _CHUNK) + 1, stride)
        for start in range(part.start, part.stop, block_rows):
            rows = slice(start, min(start + block_rows, part.stop))
            blocks = [native(view[rows]) for view in views]
            left, right = blocks[0], blocks[-1]
            if codes is None:
                order, ends = np.arange(len(left)), np.array([len(left)])
            else:
                order = np.argsort(codes[rows].astype(np.min_scalar_type(groups)), kind="stable")
                ends = np.bincount(codes[rows], minlength=groups).cumsum()
            kernel("moments.accumulate_moments")(
                left, left.itemsize, left.shape[1], right, right.itemsize, width - left.shape[1],
                order, ends, groups, diagonal, work, stride, counts, means, scatter,
                0 if form == "pooled" else items // groups,
            )  # fmt: skip
        if not np.isfinite(scatter if diagonal else scatter.diagonal(0, 1, 2)).all():
            raise NotFiniteError
        if not diagonal:
            kernel("moments.mirror_lower")(scatter, len(scatter), width)
        return counts, means, scatter

    return run_tasks(accumulate, cut(n, -(-n // parts)))
