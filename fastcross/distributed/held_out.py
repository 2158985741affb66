"""Leave-one-out of Dask arrays: each block's folds are solved where the block lies."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.dask_blocks import cells, in_blocks, joined
from fastcross.evaluation.folds import single_folds
from fastcross.evaluation.leave_out import downdate, path_taken
from fastcross.evaluation.problem import Problem, Window
from fastcross.evaluation.refits import Refitter, RowsElsewhereError
from fastcross.evaluation.results import HeldOutResult
from fastcross.evaluation.table import Table
from fastcross.runtime.progress import progress


class _Block(NamedTuple):
    predictions: Array
    probabilities: Array | None
    recomputed: int
    unsolved: Array  # rows whose folds have to read other blocks


class _NoBar:
    def update(self, count: int) -> None:
        pass


def held_out_blocks(problem: Problem) -> HeldOutResult:
    """The results with one entry per row are computed now, and stay on the workers."""
    n, resolved, empty = problem.count, problem.fitted.resolved(), Table.of(problem, 0)
    arrays = in_blocks(problem.measured, problem.reference, problem.labels)
    heights = arrays[0].chunks[0]
    model = replace(problem, measured=None, reference=None, labels=None, labelled=[])
    blocks = cells(partial(_solve_block, model, resolved, n), arrays)
    predictions = joined(blocks, heights, empty.predictions, attrgetter("predictions"))
    probabilities = None
    if empty.probabilities is not None:
        probabilities = joined(blocks, heights, empty.probabilities, attrgetter("probabilities"))
    notes = blocks.map_blocks(_without_results, meta=blocks._meta)
    predictions, probabilities, labels, notes = dask.persist(
        predictions, probabilities, arrays[2], notes
    )
    notes = notes.compute()
    unsolved = np.concatenate([note.unsolved for note in notes])
    if len(unsolved):
        table = _solve_here(problem, resolved, unsolved)
        predictions[unsolved] = table.predictions
        if probabilities is not None:
            probabilities[unsolved] = table.probabilities
    rows = da.arange(n, chunks=(heights,))
    path = path_taken(sum(note.recomputed for note in notes), n)
    return HeldOutResult(predictions, probabilities, labels, empty.classes, rows, resolved, *path)


def _solve_block(model: Problem, resolved: Any, count: int, first: int, *blocks: Array) -> _Block:
    measured, reference, labels = (Window(block, first, count) for block in blocks)
    problem = replace(model, measured=measured, reference=reference, labels=labels)
    table, refitter, unsolved = Table.of(problem, len(blocks[0])), Refitter(problem, resolved), []
    left = downdate(problem, table, _NoBar(), first)
    for fold in single_folds(left):
        try:
            table.write(fold.test - first, refitter.outcome(fold))
        except RowsElsewhereError:
            unsolved.append(fold.test[0])
    return _Block(table.predictions, table.probabilities, len(left), np.array(unsolved, np.int64))


def _without_results(cell: Array) -> Array:
    """The little of a block's cell that goes to the caller."""
    note = cell.copy()
    note[0] = cell[0]._replace(predictions=None, probabilities=None)
    return note


def _solve_here(problem: Problem, resolved: Any, rows: Array) -> Table:
    """Folds that need a pass over all the rows. Most do only if the model itself keeps its rows."""
    if 2 * len(rows) > problem.count:
        measured, reference, labels = dask.compute(
            problem.measured, problem.reference, problem.labels
        )
        problem = replace(problem, measured=measured, reference=reference, labels=labels)
    table, refitter = Table.of(problem, len(rows)), Refitter(problem, resolved)
    with progress(len(rows), "Leave-one-out") as bar:
        for place, fold in enumerate(single_folds(rows)):
            table.write(slice(place, place + 1), refitter.outcome(fold))
            bar.update()
    return table
