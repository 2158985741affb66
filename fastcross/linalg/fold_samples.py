"""The sample of a fold's training rows: by subtraction where that is stable, else from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch, Fold, RowsElsewhereError, Window, take
from fastcross.data.sources import source_of
from fastcross.data.weights import (
    weights_at,
)
from fastcross.kernels.moments import Form
from fastcross.linalg.factored import Factored
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.sample import EVERY_ROW, Sample
from fastcross.runtime.threads import cut

_GATHERED_ITEMS = 2**22


@dataclass(frozen=True, eq=False)
class TrainingFold:
    batch: Batch
    fold: Fold

    @property
    def labelled(self) -> tuple[Rows, Array] | None:
        """The further labelled rows that train this fold."""
        return self.batch.without(self.fold.test[:0], self.fold.withheld_labelled).labelled

    def training_batch(self) -> Batch:
        """A copy of the rows that train this fold."""
        batch = self.batch
        if isinstance(batch.measured, Window):
            raise RowsElsewhereError
        assert batch.labels is not None
        rows = self.fold.training_rows(batch.count)
        measured, reference, labels = (
            take(a, rows) for a in (batch.measured, batch.reference, batch.labels)
        )
        return Batch(
            measured, reference, labels, self.labelled, weights=weights_at(batch.weights, rows)
        )

    def pairs(self, whole: Sample | None) -> Sample:
        """What is left of ``whole``, the sample of all the pairs. Without it, the rows are kept."""
        return self._sample(whole, [self.batch.measured, self.batch.reference], None, 0.0)

    def classes(self, whole: Sample | None, view: Rows, ridge: Ridge = 0.0) -> Sample:
        """The same for the labelled rows of one view. A ``ridge`` makes subtraction more stable."""
        return self._sample(whole, [view], self.batch.labels, ridge)

    def _sample(
        self, whole: Sample | None, views: list[Rows], labels: Rows | None, ridge: Ridge
    ) -> Sample:
        form: Form = whole.form if whole else "full"
        widest = whole.widest if whole else EVERY_ROW
        test, train, count = self.fold.left_out, self.fold.train, self.batch.count
        size = max(_GATHERED_ITEMS // sum(view.shape[1] for view in views), widest + 1)

        def rows(indices: Array) -> tuple[list[Array], Array | None, Array | None]:
            names = None if labels is None else take(labels, indices)
            return (
                [take(view, indices) for view in views],
                names,
                weights_at(self.batch.weights, indices),
            )

        def sample_of(
            blocks: Sequence[Rows], names: Array | None, weights: Array | None = None
        ) -> Sample:
            return Sample.of(blocks, names, form, widest, weights)

        few_tests = train is None and len(test) <= size
        # Factors are as quickly found again from the rows, and more exactly.
        factored = whole and whole.moments and isinstance(whole.moments.scatter, Factored)
        if whole and few_tests and not factored:
            left: Sample | None = whole
            if len(test):
                blocks, names, weights = rows(test)
                left = whole.without(blocks, names, ridge, weights)
            if left and labels is not None and len(withheld := self.fold.withheld_labelled):
                assert self.batch.labelled
                more, names = (take(part, withheld) for part in self.batch.labelled)
                left = left.without([more], names, ridge)
            if left:
                return left
        if isinstance(views[0], Window):
            raise RowsElsewhereError
        if train is None and count - len(test) > widest:
            others = source_of(labels, self.batch.weights, *views)
            sample = others.without(test, lambda names, w, *blocks: sample_of(blocks, names, w))
        else:
            train = self.fold.training_rows(count)
            sample = reduce(add, (sample_of(*rows(train[part])) for part in cut(len(train), size)))
        labelled = None if labels is None else self.labelled
        return sample + sample_of([labelled[0]], labelled[1]) if labelled else sample
