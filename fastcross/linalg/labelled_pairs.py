"""One pass over labelled pairs, for both the bridge and the classes."""

from dataclasses import dataclass, replace

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.labels import distinct_labels
from fastcross.kernels.moments import Form
from fastcross.linalg.leading import has_leading_span
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample

_MOST_ITEMS = 2**21  # in the scatter matrices of all classes


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """The class moments of two views side by side, from which both samples can be cut.

    They have a scatter matrix for each class if that is wanted and small, and else a pooled one.
    With a wide view they have only diagonals, and the samples are made from the rows.
    """

    views: tuple[Rows, Rows]
    labels: Rows
    moments: Moments
    weights: Array | None
    axes: tuple[object, object]  # as in `Sample.for_axes`

    @classmethod
    def of(
        cls,
        measured: Rows,
        reference: Rows,
        labels: Rows,
        wanted: Form,
        weights: Array | None = None,
        axes: tuple[object, object] = (None, None),
    ) -> "LabelledPairs":
        count, widths = measured.shape[0], (measured.shape[1], reference.shape[1])
        leads = any(map(has_leading_span, (measured, reference), axes))
        form: Form = "pooled" if count > max(widths) and not leads else "diagonal"
        if (wanted, form) == ("full", "pooled"):
            most_classes = min(count / 8, _MOST_ITEMS / sum(widths)) / sum(widths)
            form = "full" if len(distinct_labels(labels)) <= most_classes else form
        moments = Moments.of_views([measured, reference], labels, form, weights)
        return cls((measured, reference), labels, moments, weights, axes)

    def pairs(self) -> Sample:
        """The bridge's sample, equal to ``Sample.of(views)``."""
        if self.moments.form == "diagonal":
            return Sample.for_axes(self.views, self.axes, self.weights)
        widths = tuple(view.shape[1] for view in self.views)
        total = replace(self.moments.total(), form="full")
        return Sample(widths, "full", total, widest=max(widths))

    def classes(self, view: int, form: Form, widest: int) -> Sample:
        """A classifier's sample, equal to ``Sample.of([views[view]], labels, form, widest)``."""
        if form != self.moments.form or form == "diagonal":
            return Sample.of([self.views[view]], self.labels, form, widest, self.weights)
        edge, width = self.views[0].shape[1], self.views[view].shape[1]
        part = slice(edge, None) if view else slice(edge)
        means, scatter = self.moments.means[:, part], self.moments.scatter[:, part, part]
        moments = replace(self.moments, means=means.copy(), scatter=scatter.copy())
        return Sample((width,), form, moments, widest=max(widest, width))

    def means(self) -> Moments:
        """The counts and means alone, which add as any moments do."""
        return replace(self.moments, scatter=np.zeros_like(self.moments.means), form="diagonal")
