"""Filling the missing cells of a row from its other cells.

Each view is filled from itself alone, and without labels. So training rows are filled just as new rows
will be, and neither a label nor the other view can leak through a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy.special import log_softmax

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch, take
from fastcross.data.finite import NotFiniteError
from fastcross.data.incomplete import Lacks, pieces_of
from fastcross.data.labels import encode_labels, join_labels
from fastcross.data.rows import check_width
from fastcross.data.sources import source_of
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.dependence import Links, equal, joined, same_where_known
from fastcross.linalg.mixture import Mixture
from fastcross.linalg.moments import Moments
from fastcross.linalg.outliers import Ruler
from fastcross.linalg.subset import Subset
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

MOST_ROWS = 2048  # that a filler learns from
_FARTHEST = 16  # standard deviations; cells are clipped to this before they predict the gaps
# Fills are rounded to this share of a deviation, so that a row gets the same bits in any company:
# copies and outliers are known by their hashes.
_GRID = 2.0**-16
_MARK = np.finfo(np.float64).smallest_normal  # stands for NaN while rows are hashed
_SLAB_ITEMS = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Filler(Record):
    """Fills the gaps in the rows of one view, from a ``mixture`` of its standardised columns.

    Columns that are constant stay out of the mixture.
    """

    origin: Array
    scales: Array  # 0 for a constant column
    ignored: Array  # masks the columns that were all gaps
    mixture: Mixture | None
    usual: float = 1.0  # the share of its variance that a training row's cells told, on average

    @classmethod
    def of(cls, rows: Array) -> "Filler":
        """Fit to a fair sample of rows, which may have gaps. Outliers among them are left out."""
        rows = rows[~np.isnan(rows).all(axis=1)]
        if not len(rows):
            zeros = np.zeros(rows.shape[1])
            return cls(zeros, zeros, zeros == 0, None)
        if np.isinf(rows).any():
            raise NotFiniteError
        if np.nanmax(np.abs(rows)) > 1e150:
            raise ValueError("the rows have values too large to square in float64: rescale them")
        gaps = np.isnan(rows)
        # The median would give a column of many gaps no spread, so they borrow their column's values.
        values = np.take_along_axis(rows, np.argsort(gaps, axis=0, kind="stable"), 0)
        turns = np.arange(len(rows))[:, None] % np.maximum((~gaps).sum(axis=0), 1)
        rough = np.nan_to_num(np.where(gaps, np.take_along_axis(values, turns, 0), rows))
        ruler = Ruler.of(rough)
        if ruler.saw_suspects:
            rough = np.where(gaps, ruler.centre, rows)
            kept = ~ruler.outliers(rough, None, np.ones(len(rows), bool))
            rows, gaps = rows[kept], gaps[kept]
        counts, first = (~gaps).sum(axis=0), np.nan_to_num(np.fmin.reduce(rows))
        origin = first + np.nansum(rows - first, axis=0) / np.maximum(counts, 1)
        centred = np.where(gaps, 0, rows - origin)
        scales = np.sqrt(np.square(centred).sum(axis=0) / np.maximum(counts, 1))
        if not (varying := scales > 0).any():
            return cls(origin, scales, counts == 0, None)
        mixture = Mixture.fit(centred[:, varying] / scales[varying], gaps[:, varying])
        filler = cls(origin, scales, counts == 0, mixture)
        return replace(filler, usual=float(filler(rows[:256])[1].mean()) or 1.0)

    @classmethod
    def of_moments(cls, moments: Moments, view: slice) -> "Filler":
        """Fit to the moments of complete rows, with one component for each class."""
        weights, means = moments.masses / moments.masses.sum(), moments.means[:, view]
        origin = means[0] + weights @ (means - means[0])
        scatter, count = moments.scatter.sum(axis=0), float(moments.masses.sum())
        scatter = scatter[(view,) * scatter.ndim]
        within = scatter if scatter.ndim == 1 else scatter.diagonal()
        scales = np.sqrt(within / count + weights @ np.square(means - origin))
        ignored, varying = np.zeros(len(scales), bool), np.flatnonzero(scales)
        if not len(varying):
            return cls(origin, scales, ignored, None)
        units = scales[varying]
        means = (means - origin)[:, varying] / units
        if scatter.ndim == 1:
            noise = max(float(np.mean(within[varying] / units**2)) / count, 1e-3)
            return cls(origin, scales, ignored, Mixture(weights, means, units[:, None] * 0, noise))
        scatter = scatter[np.ix_(varying, varying)] / np.outer(units, units)
        return cls(origin, scales, ignored, Mixture.of(weights, means, scatter, count))

    def __call__(self, block: Rows) -> tuple[Array, Array]:
        """The filled rows, and how much each tells: from 0 for nothing, to 1 for as much as is usual."""
        rows = np.array(np.asarray(block), np.result_type(block.dtype, np.float32))
        if np.isinf(rows).any():
            raise NotFiniteError
        rows[:, self.ignored] = 0
        told, varying = np.ones(len(rows)), self.scales > 0
        holed = np.flatnonzero(np.isnan(rows).any(axis=1))
        for slab in cut(len(holed), max(_SLAB_ITEMS // rows.shape[1], 1)) if len(holed) else ():
            some = rows[holed[slab]]
            fills = np.tile(self.origin, (len(some), 1))
            if self.mixture:
                points = (some - self.origin)[:, varying] / self.scales[varying]
                points, _, unknown = self.mixture.expected(
                    points.clip(-_FARTHEST, _FARTHEST), np.isnan(points)
                )
                fills[:, varying] += np.round(points / _GRID) * _GRID * self.scales[varying]
                share = np.round((1 - unknown / self.mixture.variance) / _GRID) * _GRID
                told[holed[slab]] = np.clip(share / self.usual, 0, 1)
            rows[holed[slab]] = np.where(np.isnan(some), fills, some)
        return rows, told

    @property
    def components(self) -> tuple[Array, Array]:
        """Their weights, and their means as rows of the view."""
        if not self.mixture:
            return np.ones(1), self.origin[None]
        means = np.tile(self.origin, (len(self.mixture.means), 1))
        means[:, self.scales > 0] += self.mixture.means * self.scales[self.scales > 0]
        return self.mixture.weights, means

    def filled(self, rows: Rows) -> Rows:
        """Wherever they lie. Those in Dask stay there."""
        source = source_of(rows)
        source.check_room(rows.shape[0] * rows.shape[1], "the filled rows", "use partial_fit")
        return source.mapped(lambda _, block: self(block)[0])


def some_rows(views: Sequence[Rows]) -> Array:
    """Those of lowest hash among the rows of all these parts of one view."""

    def of_block(block: Rows) -> Subset:
        rows = np.asarray(block, np.float64)
        return Subset.of([np.where(np.isnan(rows), _MARK, rows)])

    subset = reduce(add, (source_of(rows).summed(of_block) for rows in views))
    rows = subset.ordered().views[0][:MOST_ROWS]
    return np.where(rows == _MARK, np.nan, rows)


def hidden_copies(batches: Sequence[Batch]) -> Links:
    """Links between pairs that are copies but for their gaps, which filling would make unequal.

    The pairs are numbered through all the batches.
    """
    views = [
        [b.measured] if b.reference is b.measured else [b.measured, b.reference] for b in batches
    ]
    cells = np.block([[np.asarray(view, np.float64) for view in pair] for pair in views])
    links = same_where_known(cells)
    return links[:, (np.isnan(cells[links[0]]) != np.isnan(cells[links[1]])).any(axis=1)]


def grouped(batches: Sequence[Batch], copies: Links) -> list[Batch]:
    """These filled batches, with the ``copies`` in one group. A group is named as its first row is."""
    given = [b.groups for b in batches if b.groups is not None]
    if len(given) == len(batches):
        names = reduce(join_labels, map(np.asarray, given))
    elif given:
        return list(batches)
    else:
        views = [[np.asarray(b.measured), np.asarray(b.reference)] for b in batches]
        names = np.concatenate([row_hashes(pair) for pair in views]).view(np.int64)
    codes = joined(len(names), [copies, equal(encode_labels(names)[1])])
    names = names[np.unique(codes, return_index=True)[1][codes]]
    parts = np.split(names, np.cumsum([batch.count for batch in batches]))
    return [replace(batch, groups=part) for batch, part in zip(batches, parts, strict=False)]


@dataclass(frozen=True, eq=False, repr=False)
class Gaps(Record):
    """How an estimator treats missing cells: all that ``gaps="auto"`` learns."""

    measured: Filler
    reference: Filler
    classes: Array | None = None
    priors: Array | None = None
    stand_ins: Moments | None = None  # of each class's reference rows; see `paired`

    def __repr__(self) -> str:
        return f"<Gaps of {len(self.measured.origin)} features>"

    def filled(self, batch: Batch) -> Batch:
        def fill(filler: Filler, rows: Rows, name: str) -> Rows:
            check_width(rows, name, len(filler.origin), "the view that gaps was resolved on")
            return filler.filled(rows)

        measured = reference = fill(self.measured, batch.measured, "measured")
        if batch.reference is not batch.measured:
            reference = fill(self.reference, batch.reference, "reference")
        extra = batch.labelled
        extra = extra and (fill(self.reference, extra[0], "labelled"), extra[1])
        return replace(batch, measured=measured, reference=reference, labelled=extra)

    def with_stand_ins(
        self, batches: Sequence[tuple[Batch, Lacks]], earlier: Subset | None
    ) -> "Gaps":
        """The same with each class's mean reference row, if some labelled pair lacks its own."""
        if not any(lacks.only_reference.any() for _, lacks in batches):
            return self
        pieces = [piece.batch for batch in batches for piece in pieces_of(*batch)]
        parts: list[tuple[Rows, Rows | None]]
        parts = [(b.reference, b.labels) for b in pieces if b.labels is not None]
        parts += [b.labelled for b in pieces if b.labelled]
        parts += [(earlier.views[0], earlier.labels)] if earlier else []
        moments = [Moments.of_views([rows], labels, "diagonal") for rows, labels in parts]
        return replace(self, stand_ins=reduce(add, moments)) if moments else self

    def paired(self, batch: Batch, lacks: Lacks) -> tuple[Batch, Lacks]:
        """The batch with its class's mean as the reference row of each labelled pair that lacks one.

        Such a pair can then train a rule that learns the classes from the measured view.
        """
        rows, known = np.flatnonzero(lacks.only_reference), self.stand_ins
        if known is None or not len(rows):
            return batch, lacks
        assert known.labels is not None and batch.labels is not None
        means = dict(zip(known.labels.tolist(), known.means, strict=True))
        names = take(batch.labels, rows).tolist()
        values = np.array(
            [means.get(name, self.reference.origin) for name in names], batch.reference.dtype
        )
        batch = replace(batch, reference=source_of(batch.reference).replaced(rows, values))
        return batch, lacks._replace(reference=lacks.reference & ~lacks.only_reference)

    def tempered(self, logs: Array, told: Array, classes: Array) -> Array:
        """Log probabilities in which a row's evidence counts by what it ``told``: pᵗ · prior¹⁻ᵗ."""
        priors = np.ones(len(classes))
        if self.classes is not None and self.priors is not None:
            known = dict(zip(self.classes.tolist(), self.priors.tolist(), strict=True))
            priors = np.array([known.get(label, 0.0) for label in classes.tolist()])
        t, tiny = told[:, None], np.finfo(np.float64).tiny
        evidence = t * np.where(t > 0, logs, 0)
        return np.asarray(log_softmax(evidence + (1 - t) * np.log(priors + tiny), axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class Familiar(Record):
    """Rows or moments that a fit keeps anyway, from which to make a filler at the first gap."""

    rows: tuple[Array, ...] = ()
    moments: Moments | None = None
    columns: tuple[int, int] = (0, 0)  # of the view, in the moments

    @cached_property
    def filler(self) -> Filler:
        if self.moments:
            return Filler.of_moments(self.moments, slice(*self.columns))
        with serial_blas():
            return Filler.of(some_rows(self.rows))
