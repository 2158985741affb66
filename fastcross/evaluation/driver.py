"""The fold driver: downdate blocks of folds on the threads, then refit the unstable folds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.data.arrays import Array
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.settings import options
from fastcross.runtime.threads import cut, run_tasks

_BLOCK_ITEMS = 2**20
_MOST_FOLDS = 2**13
# glibc keeps as much freed heap as twice the largest block that it has seen freed, and otherwise
# faults in the pages of every temporary anew. Freeing one block of this size first makes the
# leave-one-out of CCA on 4,000 × (64 + 64) up to 1.4 times as quick.
_HEAP_BYTES = 30 * 2**20


class Downdate(NamedTuple):
    """``run(block)`` stores the results of a block of folds, and says which of them are stable."""

    run: Callable[[slice], Array]
    items: int  # about how many numbers one fold needs at once
    threads: int | None = None


def run_folds(
    count: int,
    downdate: Downdate | None,
    refit: Callable[[int], None],
    advance: Callable[[int], object] = lambda done: None,
) -> int:
    """Solve folds 0 to ``count`` - 1, and return how many of them ``refit(fold)`` had to.

    Without a ``downdate``, that is all of them. ``advance`` is told of each number of folds done.
    """
    unstable = np.arange(count) if downdate is None else _downdated(count, downdate, advance)
    for fold in unstable.tolist():
        refit(fold)
        advance(1)
    return len(unstable)


def _downdated(count: int, downdate: Downdate, advance: Callable[[int], object]) -> Array:
    def run(block: slice) -> Array:
        with np.errstate(all="ignore"):  # a fold that cancels is unstable, whatever it yields
            stable = downdate.run(block)
        advance(int(np.count_nonzero(stable)))
        return block.start + np.flatnonzero(~stable)

    blocks = _blocks(count, downdate)
    if count * downdate.items > _BLOCK_ITEMS:
        np.empty(_HEAP_BYTES, np.uint8)
    with serial_blas(), options(threads=downdate.threads):
        return np.concatenate(run_tasks(run, blocks))


def _blocks(count: int, downdate: Downdate) -> list[slice]:
    """Equal blocks, an even number if threads can share them. Their edges ignore the thread count."""
    size = min(max(_BLOCK_ITEMS // downdate.items, 1), _MOST_FOLDS)
    blocks = -(-count // size)
    if downdate.threads != 1 and count * downdate.items > _BLOCK_ITEMS // 16:
        blocks += blocks % 2
    return cut(count, -(-count // blocks))


def scored_by(
    make_scorer: Callable[[], Scorer], store: Callable[[slice, FoldScores], None], first: int = 0
) -> Downdate | None:
    """The downdate of a classifier's folds, if it has one. Fold 0 leaves out the row ``first``."""
    try:
        with serial_blas():
            scorer = make_scorer()
    except NoDowndateError:
        return None

    def run(block: slice) -> Array:
        scores = scorer.score(slice(first + block.start, first + block.stop))
        store(block, scores)
        return scores.stable

    return Downdate(run, scorer.items, None if scorer.thread_safe else 1)
