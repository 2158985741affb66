"""Running a scorer over blocks of left-out rows, on the threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcross.data.arrays import Array
from fastcross.evaluation.rank_one.held import Held, Scorer
from fastcross.runtime.settings import options
from fastcross.runtime.threads import cut, run_tasks, serial_blas

_BLOCK_ITEMS = 2**20
_MOST_FOLDS = 2**13
# glibc keeps as much freed heap as twice the largest block that it has seen freed. A process that
# has only mapped its data has seen none, and would fault in the pages of every temporary anew.
_HEAP_BYTES = 30 * 2**20


def run_rank_one(
    scorer: Scorer, count: int, consume: Callable[[slice, Held], None], bar: Any, first: int = 0
) -> Array:
    """Give every block's results to ``consume``, and return the rows whose folds are not stable.

    The folds are those of ``count`` rows, from the row ``first``.
    """
    blocks = _blocks(count, scorer.items)
    if len(blocks) > 2:
        np.empty(_HEAP_BYTES, np.uint8)

    def run(block: slice) -> Array:
        rows = slice(first + block.start, first + block.stop)
        with np.errstate(all="ignore"):  # folds that cancel are not stable, whatever they yield
            held = scorer.score(rows)
        consume(rows, held)
        bar.update(np.count_nonzero(held.stable))
        return rows.start + np.flatnonzero(~held.stable)

    with serial_blas(), options(threads=scorer.threads):
        return np.concatenate(run_tasks(run, blocks))


def _blocks(count: int, items_per_fold: int) -> list[slice]:
    """Equal blocks, an even number unless the job is small. The threads have no say in their edges."""
    size = min(max(_BLOCK_ITEMS // items_per_fold, 1), _MOST_FOLDS)
    blocks = -(-count // size)
    if count * items_per_fold > _BLOCK_ITEMS // 16:
        blocks += blocks % 2
    return cut(count, -(-count // blocks))
