"""Rows that lack a label or a whole view, sorted into the kinds that a fit can use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, take
from fastcross.data.labels import class_labels, join_labels
from fastcross.data.rows import read_array
from fastcross.data.sources import computed, source_of
from fastcross.data.sparse import SparseRows
from fastcross.data.tables import has_index, values_of
from fastcross.data.targets import as_targets
from fastcross.runtime.threads import cut

NONE = np.empty(0, np.intp)


class Piece(NamedTuple):
    """Complete rows, and the number that each pair and each further labelled row was given by.

    The pair i, where it has become a further labelled row, has the number −1 − i.
    """

    batch: Batch
    numbers: tuple[Array, Array] | None = None


def partly_labelled(y: Data, **rows: Rows) -> Array:
    """`class_labels`, masked where y holds None, NaN or NA. Under the mask stands some other label."""
    y = computed(y)
    listed = isinstance(y, list | tuple)
    nullable = has_index(y) and not isinstance(getattr(y, "dtype", np.dtype(object)), np.dtype)
    given = (
        np.asarray(y.astype(object) if nullable else y, object)
        if listed or nullable
        else values_of(y)
    )
    values = np.array(np.ma.getdata(given))
    missing = np.ma.getmaskarray(given) | (
        np.vectorize(_is_missing, [bool])(values) if values.dtype == object else values != values
    )
    if missing.all() or not missing.any():
        values = np.zeros(values.shape, int) if missing.any() else y
    else:
        values[missing] = values[~missing][0]
    labels = class_labels(values, "y", **rows)
    return np.ma.array(labels, mask=missing.ravel()) if missing.any() else labels


def partly_known(y: Data, **rows: Rows) -> Array:
    """`as_targets`, masked in the rows that have none."""
    values = np.array(read_array(computed(y), "y"), np.float64)
    missing = np.isnan(values).reshape(len(values), -1).all(axis=1)
    values[missing] = 0
    targets = as_targets(values, "y", **rows)
    mask = np.broadcast_to(np.reshape(missing, (-1, 1)), targets.shape)
    return np.ma.array(targets, mask=mask) if missing.any() else targets


def _is_missing(label: object) -> bool:
    same = label == label  # pandas' NA is not even unequal to itself
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def gap_counts(rows: Rows) -> Array:
    """How many cells each row lacks."""

    def of_block(first: int, block: Rows) -> Array:
        slabs = cut(block.shape[0], max(2**20 // block.shape[1], 1))
        return np.concatenate([np.isnan(np.asarray(block[slab])).sum(axis=1) for slab in slabs])

    complete = isinstance(rows, SparseRows) and not np.isnan(rows.values).any()
    if complete or rows.dtype.kind != "f" or not rows.shape[0]:
        return np.zeros(rows.shape[0], np.intp)
    return np.asarray(computed(source_of(rows).mapped(of_block)))


class Lacks(NamedTuple):
    """Masks of what the rows of a batch lack altogether."""

    measured: Array
    reference: Array
    label: Array
    labelled: Array  # the further labelled rows that are all gaps
    cells: bool  # whether any view has any gap

    @classmethod
    def of(cls, batch: Batch) -> "Lacks":
        views = (
            batch.measured,
            batch.reference,
            batch.labelled[0] if batch.labelled else np.ones((0, 1)),
        )
        first = gap_counts(views[0])
        counts = (
            first,
            first if views[1] is views[0] else gap_counts(views[1]),
            gap_counts(views[2]),
        )
        blank = [count == view.shape[1] for count, view in zip(counts, views, strict=True)]
        label = np.full(batch.count, batch.labels is None)
        if np.ma.isMaskedArray(batch.labels):
            label = label | np.any(
                np.ma.getmaskarray(batch.labels).reshape(batch.count, -1), axis=1
            )
        return cls(blank[0], blank[1], label, blank[2], any(count.any() for count in counts))

    @property
    def only_reference(self) -> Array:
        return self.reference & ~(self.measured | self.label)

    @property
    def anything(self) -> bool:
        return any(mask.any() for mask in self[:4])


def pieces_of(
    batch: Batch, lacks: Lacks, first: tuple[int, int] = (0, 0), takes_labelled: bool = True
) -> list[Piece]:
    """Of a filled batch: its pairs with labels, and those without. Rows are numbered from ``first``.

    A labelled pair without a measured view is a further labelled row, for a rule that takes those.
    """
    paired, extra = ~(lacks.measured | lacks.reference), np.flatnonzero(~lacks.labelled)
    kinds = [paired & ~lacks.label, paired & lacks.label]
    if batch.labels is not None and batch.reference is batch.measured:
        del kinds[1]  # one view, and no label: nothing to learn
    labelled = batch.without(NONE, np.flatnonzero(lacks.labelled)).labelled
    moved = np.flatnonzero(lacks.measured & ~lacks.reference & ~lacks.label & takes_labelled)
    moved = np.setdiff1d(moved, batch.weightless)
    if len(moved):
        assert batch.labels is not None
        if batch.weights is not None and (batch.weights[moved] != 1).any():
            raise ValueError(
                f"the label of pair {moved[(batch.weights[moved] != 1).argmax()]} goes with its reference "
                "row alone, and such rows take no sample_weight: give it the weight 1, or repeat it"
            )
        rows, names = take(batch.reference, moved), take(batch.labels, moved)
        if labelled:
            rows = np.concatenate([np.asarray(labelled[0]), rows])
            names = join_labels(labelled[1], names)
        labelled = rows, names
    numbers, pieces = np.append(first[1] + extra, -1 - first[0] - moved), []
    plain = replace(batch, labelled=None)
    if isinstance(batch.labels, np.ma.MaskedArray):
        plain = replace(plain, labels=batch.labels.data)
    for kind, rows in enumerate(kinds):
        if rows.any():
            part = plain.without(np.flatnonzero(~rows), NONE)
            part = replace(part, labels=None if kind else part.labels, labelled=labelled)
            pieces.append(Piece(part, (first[0] + np.flatnonzero(rows), numbers)))
            labelled = None
    if labelled:
        empty = (np.empty((0, view.shape[1])) for view in (batch.measured, batch.reference))
        pieces.append(Piece(Batch(next(empty), next(empty), None, labelled), (NONE, numbers)))
    return pieces
