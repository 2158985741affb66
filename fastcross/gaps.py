"""The one layer in which estimators take missing cells and missing labels.

Nothing looks for them. A fit or a prediction runs as on complete data, and only if a kernel meets NaN
is it run again, on filled rows.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np
from sklearn.utils import Tags

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch
from fastcross.data.finite import GapError, Inputs, NotFiniteError
from fastcross.data.incomplete import Lacks, Piece, partly_labelled, pieces_of
from fastcross.data.labels import class_labels
from fastcross.data.sources import source_of
from fastcross.estimator import Estimator, Kept
from fastcross.linalg.filling import (
    MOST_ROWS,
    Familiar,
    Filler,
    Gaps,
    grouped,
    hidden_copies,
    some_rows,
)
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Screening
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.records import Record
from fastcross.runtime.threads import run_tasks

GapsParameter: TypeAlias = Literal["auto", "always"] | Gaps
Familiars: TypeAlias = tuple[Familiar | None, Familiar | None]  # of the two views
Tempered: TypeAlias = Callable[[Gaps, Array, Array], Array]  # of filled rows, and what they told
Fit = TypeVar("Fit", bound=Callable[..., Any])
_MOST_COMPARED = 2**25  # cells, 256 MB, among which a fit looks for copies


def taking_gaps(fit: Fit) -> Fit:
    """For the method of a `FillingEstimator` that reads its input and solves."""

    @wraps(fit)
    def method(self: "FillingEstimator", *args: Data, **options: Data) -> Any:
        return self.run_fit(partial(fit, self, *args, **options))

    return cast(Fit, method)


@dataclass(frozen=True, eq=False)
class Replay(Record):
    """What an estimator held before its first gap, and the batches since, as they came.

    While those are few, each further batch changes the fillers, and so all are filled anew.
    """

    sample: Any
    screening: Screening | None
    familiar: Familiars
    given: tuple[int, int]
    batches: tuple[Batch, ...] = ()

    def filler(self, view: int) -> Filler:
        parts = [batch.measured for batch in self.batches]
        if view:
            parts = [b.reference for b in self.batches if b.reference is not b.measured]
            parts += [b.labelled[0] for b in self.batches if b.labelled]
        known = self.familiar[view]
        if known and known.moments and known.moments.count >= sum(part.shape[0] for part in parts):
            return known.filler
        return Filler.of(some_rows([*parts, *(known.rows if known else ())]))


class FillingEstimator(Estimator):
    """An estimator that fills the gaps of its rows, and sets aside what lacks a view or a label."""

    gaps: GapsParameter = "auto"
    _gaps: Gaps | None = None  # if it has been fitted to fill them
    _familiar: Familiars = (None, None)  # if it has not
    _replay: Replay | None = None
    _given: tuple[int, int] | None = None  # the pairs and the labelled rows, once any were sorted
    _waits = False  # whether the batches so far have no row to learn from, and lie in the replay
    _adds = False  # during partial_fit
    _met_gap = False  # while a fit is run again

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def names_to_save(self, held: list[str]) -> list[str]:
        rows = "_familiar", "_replay"
        return super().names_to_save([name for name in held if name not in rows])

    def resolved(self) -> Self:
        resolved = super().resolved()
        if self._gaps:
            resolved.gaps = self._gaps
        return resolved

    def run_fit(self, fit: Callable[[], object]) -> Self:
        """``fit()``, and once more if it meets a gap."""
        if not isinstance(self.gaps, Gaps) and str(self.gaps) not in ("auto", "always"):
            raise ValueError(
                f"gaps must be 'auto', 'always' or that of a resolved() model, not {self.gaps!r}"
            )
        with self._fitting():
            try:
                fit()
            except GapError:
                self._met_gap = True
            if self._met_gap:
                fit()
                del self._met_gap
            self.__dict__.pop("_adds", None)
            self._familiar = (None, None) if self._gaps else self._kept_rows()
            if not hasattr(type(self), "partial_fit"):  # only a further batch would need it
                self.__dict__.pop("screening_", None)
            if self._gaps and self._gaps is not self.gaps and not self._unsolved:
                self._gaps = self._with_priors(self._gaps)
        return self

    def _earlier_sample(self) -> Any:
        self._adds = True
        return super()._earlier_sample()

    def _labels(self, y: Data, **rows: Rows) -> Array:
        return partly_labelled(y, **rows) if self._met_gap else class_labels(y, "y", **rows)

    def _with_priors(self, gaps: Gaps) -> Gaps:
        return gaps

    def _kept_rows(self) -> Familiars:
        """What is known of each view's rows, for the gaps of later rows."""
        if screening := vars(self).get("screening_"):
            pairs = [screen.seen.views for screen in screening.of_pairs]
            extra = screening.labelled.seen.views if screening.labelled else ()
            reference = (*(rows for views in pairs for rows in views[1:]), *extra)
            return Familiar(tuple(views[0] for views in pairs)), Familiar(
                reference
            ) if reference else None
        sample = vars(self).get("sample_")
        return familiar_of(sample) if isinstance(sample, Sample) else self._familiar

    def _learns_from_measured(self) -> bool:
        """Whether a labelled pair that lacks its reference row is of use."""
        return False

    def _sorted(self, batch: Batch, lacks: Lacks, first: tuple[int, int]) -> list[Piece]:
        return pieces_of(batch, lacks, first)

    def _pairs_so_far(self) -> int:
        return self._given[0] if self._given else super()._pairs_so_far()

    def _pieces(self, batch: Batch, earlier: Kept | None) -> tuple[list[Piece], Kept | None]:
        if earlier is None and not (self._waits and self._adds):
            for name in "_gaps", "_familiar", "_replay", "_given", "screening_":
                self.__dict__.pop(name, None)
        if isinstance(self.gaps, Gaps):
            self._gaps = self.gaps
        if not (self._met_gap or self._gaps or self._given or self.gaps == "always"):
            return [Piece(batch)], earlier
        screening, lacks, pieces = vars(self).get("screening_"), Lacks.of(batch), list[Piece]()
        given = self._given or (screening.counts if screening else (0, 0))
        batches = [(batch, lacks)]
        learns = self._replay or (not self._gaps and (lacks.cells or self.gaps == "always"))
        if learns:
            replay = self._replay or Replay(earlier, screening, self._familiar, given)
            batches = [(batch, Lacks.of(batch)) for batch in replay.batches] + batches
            earlier, given = replay.sample, replay.given
            self._learn_gaps(replay, batch)
        if self._gaps:
            batches = _filled(self._gaps, batches)
            if learns and self._learns_from_measured():
                known = replay.screening.classes() if replay.screening else None
                self._gaps = self._gaps.with_stand_ins(batches, known)
            batches = [self._gaps.paired(*batch) for batch in batches]
        for batch, lacks in batches:
            pieces += self._sorted(batch, lacks, given)
            given = given[0] + batch.count, given[1] + len(lacks.labelled)
        if earlier is None and not any(piece.batch.count for piece in pieces):
            needs = "a label" if batch.reference is batch.measured else "both views"
            self._waits = self._replay is not None
            raise (UnsolvableError if self._waits else ValueError)(
                f"no row has {needs} and a cell that is not NaN: give some that do"
            )
        self._given = given
        self.__dict__.pop("_waits", None)
        return pieces, earlier

    def _learn_gaps(self, before: Replay, batch: Batch) -> None:
        replay = replace(before, batches=(*before.batches, batch))
        one_view = batch.reference is batch.measured and not any(b.labelled for b in replay.batches)
        views = [batch.measured, batch.reference, *(batch.labelled or ())[:1]]
        each = map if source_of(*views).remote else run_tasks
        fillers = list(each(replay.filler, range(1 if one_view else 2)))
        self._gaps, self._replay = Gaps(fillers[0], fillers[-1]), None
        if hasattr(self, "partial_fit") and sum(b.count for b in replay.batches) < MOST_ROWS:
            self._replay = replace(before, batches=(*before.batches, _copied(batch)))
        if before.screening:
            self.screening_ = before.screening

    def _labelled_rows(self, X: Data, y: Data) -> tuple[Rows, Array]:
        """The complete rows of a fit that has one view, one batch and no screening."""
        rows = self._training_rows(X)
        with Inputs(X=rows):
            [(batch, _)], _ = self._pieces(Batch(rows, rows, self._labels(y, X=rows)), None)
        return batch.measured, cast(Array, batch.labels)

    def _apply(
        self, function: Callable[[Rows], Array], rows: Rows, width: int = 1, name: str = "",
        tempered: Tempered | None = None,
    ) -> Array:  # fmt: skip
        """``tempered`` stands in for the function where some rows tell less than is usual."""
        view = int(name == "reference")
        familiar = getattr(self, "_familiar", (None, None))[view]  # a saved model has no rows
        answer = partial(_with_gaps, function, tempered, self._gaps, familiar, view)
        return super()._apply(answer, rows, width or int(bool(self._gaps)), name)


def _filled(gaps: Gaps, batches: list[tuple[Batch, Lacks]]) -> list[tuple[Batch, Lacks]]:
    """Copies that filling makes differ get a group, so that "auto" holds them out together."""
    given, lacks = zip(*batches, strict=True)
    filled = [gaps.filled(batch) for batch in given]
    cells = sum(b.count * (b.measured.shape[1] + b.reference.shape[1]) for b in given)
    compared = cells <= _MOST_COMPARED and any(some.cells for some in lacks)
    if compared and (copies := hidden_copies(given)).size:
        filled = grouped(filled, copies)
    return list(zip(filled, lacks, strict=True))


def _with_gaps(
    function: Callable[[Rows], Array], tempered: Tempered | None, gaps: Gaps | None,
    familiar: Familiar | None, view: int, rows: Rows,
) -> Array:  # fmt: skip
    if gaps is None:
        try:
            return function(rows)
        except (NotFiniteError, GapError):
            if not familiar:
                raise _UnpreparedError from None
        gaps = Gaps(familiar.filler, familiar.filler)
    filled, told = (gaps.reference if view else gaps.measured)(rows)
    return tempered(gaps, filled, told) if tempered and told.min() < 1 else function(filled)


class _UnpreparedError(NotFiniteError):
    remedy = "this model keeps nothing to fill it from, so fit it with gaps='always'"


def familiar_of(sample: Sample) -> Familiars:
    if sample.moments is None:
        return Familiar(sample.views[:1]), Familiar(sample.views[-1:])
    first, last, width = sample.widths[0], sample.widths[-1], sum(sample.widths)
    return Familiar((), sample.moments, (0, first)), Familiar(
        (), sample.moments, (width - last, width)
    )


def _copied(batch: Batch) -> Batch:
    """In memory, and safe from a caller who fills the same arrays with the next batch."""

    def copy(rows: Any) -> Any:
        return deepcopy(rows) if rows is None or np.ma.isMaskedArray(rows) else np.array(rows)

    fields = {name: copy(rows) for name, rows in vars(batch).items() if name != "labelled"}
    if batch.reference is batch.measured:
        fields["reference"] = fields["measured"]
    return Batch(
        labelled=batch.labelled and (copy(batch.labelled[0]), copy(batch.labelled[1])), **fields
    )
