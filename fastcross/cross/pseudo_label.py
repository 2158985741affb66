"""The pseudo-label rule: a teacher labels the pairs' reference rows, and a student learns those labels
from their measured rows.

Where the pairs have labels, and lack a class of the ``labelled`` rows, a regression carries some of
those into the measured view.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fastcross.bridges.linear import LMMSE
from fastcross.bridges.part import Schemas
from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import Scorer
from fastcross.classifiers.kernel_ridge import KernelRidgeClassifier
from fastcross.classifiers.model import ClassifierModel, Outcome
from fastcross.classifiers.part import ClassifierPart, model_of
from fastcross.cross.rule import NO_LABELS, CrossModel, CrossSample, Route, Rule
from fastcross.cross.teacher import Teacher
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch, take
from fastcross.data.finite import check_finite
from fastcross.data.labels import distinct_labels, encode_labels, join_labels
from fastcross.data.schema import Schema
from fastcross.data.sources import source_of
from fastcross.data.tables import framed
from fastcross.data.weights import join_weights
from fastcross.estimator import ScreenedEstimator
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.subset import Subset
from fastcross.linalg.whitening import UnsolvableError
from fastcross.part import weight_argument


@dataclass(frozen=True, eq=False)
class PseudoLabelSample(CrossSample):
    batches: tuple[Batch, ...] = ()  # the pairs with labels, then those without, until it is solved


@dataclass(frozen=True, eq=False)
class PseudoLabelModel(CrossModel):
    """A student, whose answers are widened from the classes it was ``taught`` to all of them."""

    saved = ("classes", "student", "taught", "choices", "rule_name", "space")

    classes: Array
    student: ClassifierModel
    taught: Array  # the index of each of the student's classes
    rule: "PseudoLabelRule"
    sample: PseudoLabelSample
    fitted_student: Any = None
    fitted_classifier: Any = None  # the teacher, unless every pair had a label
    counts: Array | int = 0  # of the labelled pairs of each class
    carried: bool = False  # whether the student has also learnt from `_carried_rows`

    def _widened(self, values: Array, fill: float) -> Array:
        table = np.full((len(values), len(self.classes)), fill)
        table[:, self.taught] = values
        return table

    def probabilities(self, rows: Rows) -> Array:
        return self._widened(self.student.probabilities(rows), 0.0)

    def log_probabilities(self, rows: Rows) -> Array:
        return self._widened(self.student.log_probabilities(rows), -np.inf)

    def decisions(self, rows: Rows) -> Array:
        scores = self.student.decisions(rows)
        if len(self.taught) == len(self.classes):
            return scores
        scores = self._widened(np.c_[-scores, scores] if scores.ndim == 1 else scores, -np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores

    def predictions(self, rows: Rows) -> Array:
        student = self.student
        return self.classes[
            self.taught[np.searchsorted(student.classes, student.predictions(rows))]
        ]

    def outcome(self, rows: Rows) -> Outcome:
        shares = self.student.outcome(rows).probabilities
        shares = None if shares is None else self._widened(shares, 0.0)
        return Outcome(self.predictions(rows), shares, self.classes)

    @property
    def working_width(self) -> int:
        return self.student.working_width

    @property
    def thread_safe(self) -> bool:
        return self.student.thread_safe

    @cached_property
    def choices(self) -> dict[str, Any]:
        rule = self.rule
        choices: dict[str, Any] = {"rule": rule.name, "space": rule.space}
        if rule.student.native:
            choices["student"] = self.fitted_student.resolved()
        if rule.classifier.native and not rule.classifier.frozen and self.fitted_classifier:
            choices["classifier"] = self.fitted_classifier.resolved()
        return choices


def _scorer(model: PseudoLabelModel, batch: Batch) -> Scorer:
    scorer = own_rows_scorer(model.student, batch, batch.measured.__getitem__)
    if not batch.labelled:
        return scorer
    carried = np.isin(model.classes, batch.labelled[1]) & (model.counts == 1)  # in that pair's fold
    return scorer._replace(
        score=lambda rows: scorer.score(rows).only_where(~carried[batch.codes(rows, model.classes)])
    )


def _unpaired(labels: Rows, labelled: tuple[Rows, Array] | None) -> Array:
    """The classes that only the ``labelled`` rows have."""
    if not labelled:
        return np.empty(0)
    paired = distinct_labels(labels)
    classes = distinct_labels(join_labels(paired, distinct_labels(labelled[1])))
    return classes[~np.isin(classes, paired)]


def _carried_rows(
    pairs: Batch, labelled: tuple[Rows, Array], classes: Array, most: int
) -> tuple[Array, Array]:
    """Up to ``most`` measured rows for each class, and their labels.

    Each is the regression's estimate from a labelled row, plus the residual of some pair.
    """
    rows, labels = labelled
    chosen = [np.flatnonzero(np.asarray(labels) == label) for label in classes]
    subsets = [Subset.of([take(rows, own)], least=most).views[0][:most] for own in chosen]
    regression = LMMSE(outliers=()).fit(
        pairs.reference, pairs.measured, sample_weight=pairs.weights
    )
    measured, reference = Subset.of([pairs.measured, pairs.reference]).views
    estimates = regression.predict(np.concatenate(subsets))
    residuals = np.resize(np.asarray(measured) - regression.predict(reference), estimates.shape)
    return estimates + residuals, classes.repeat([len(subset) for subset in subsets])


@dataclass(frozen=True, eq=False)
class PseudoLabelRule(Rule[PseudoLabelSample]):
    """Trains the ``student`` on the pairs' measured rows.

    Labelled pairs need no teacher, so their student is a classifier of the measured view alone.
    """

    name, teaches = "pseudo-label", True
    routes = (
        Route(
            "Any teacher, if every class has a pair",
            "The student's own",
            lambda model: not model.carried,
            _scorer,
        ),
    )
    streams, uses_labels = False, True

    student: ClassifierPart

    def check(self) -> None:
        if self.student.frozen:
            raise ValueError("the student learns from the pairs, so it cannot be frozen")

    def answers(self, method: str) -> bool:
        return method != "score_samples" and hasattr(self.student.estimator, method)

    @property
    def solves_samples(self) -> bool:
        return self.student.solves_samples

    def start(self, schemas: Schemas, one_view: bool) -> PseudoLabelSample:
        return PseudoLabelSample(self, schemas, one_view)

    def gather(self, earlier: PseudoLabelSample, batch: Batch) -> PseudoLabelSample:
        if batch.count:  # or the student would fill gaps that its model is then given unfilled
            check_finite(batch.measured, "measured")
        return replace(earlier, batches=(*earlier.batches, batch))

    def refit(self, whole: PseudoLabelModel, fold: TrainingFold) -> PseudoLabelModel:
        keeps_all = fold.fold.train is None and np.min(whole.counts) > len(fold.fold.left_out)
        if fold.batch.labelled and (whole.carried or not keeps_all):
            batch = fold.training_batch()
            assert batch.labels is not None
            if len(_unpaired(batch.labels, batch.labelled)):
                return self.solve(replace(whole.sample, batches=(batch,)))
        of_pairs = TrainingFold(
            replace(fold.batch, labelled=None),
            fold.fold._replace(withheld_labelled=fold.fold.test[:0]),
        )
        student = self.student.refit(whole.student, of_pairs)
        return PseudoLabelModel(
            student.classes, student, np.arange(len(student.classes)), self, whole.sample
        )

    def solve(self, sample: PseudoLabelSample) -> PseudoLabelModel:
        pairs = [batch for batch in sample.batches if batch.count]
        first, batch, teacher, classes, soft = pairs[0], pairs[-1], None, None, False
        labels, rows, groups, weights = batch.labels, batch.measured, batch.groups, batch.weights
        extra = [part.labelled for part in sample.batches if part.labelled]
        counts: Array | int = 0
        carried = False
        if labels is not None and extra:
            counts = np.unique(np.asarray(labels), return_counts=True)[1]
            if carried := bool(len(unpaired := _unpaired(labels, extra[0]))):
                more, names = _carried_rows(batch, extra[0], unpaired, batch.count // len(counts))
                rows, labels = np.concatenate([rows, more]), join_labels(np.asarray(labels), names)
                weights = join_weights((weights, batch.count), (None, len(more)))
                if groups is not None:  # the carried rows are in no group
                    groups = encode_labels(np.asarray(groups))[1]
                    groups = np.append(groups, groups.max() + 1 + np.arange(len(more)))
        elif labels is None:
            known = [] if first.labels is None else [(first.reference, first.labels)]
            teacher = self._teacher(
                known + extra, sample.schemas[1], first.weights if known else None
            )
            model = model_of(teacher)
            soft = isinstance(self.student.estimator, KernelRidgeClassifier)
            classes = np.sort(model.classes)
            if known:  # a frozen teacher may not know them all
                classes = distinct_labels(join_labels(classes, distinct_labels(known[0][1])))
            label = Teacher(model, classes) if soft else model.predictions
            labels = np.asarray(source_of(batch.reference).mapped(lambda _, rows: label(rows)))
            soft &= len(classes) > 1
            labels = labels if soft or labels.ndim == 1 else classes[labels.argmax(axis=1)]
            if known:
                own, rows = np.asarray(first.labels), np.concatenate([first.measured, rows])
                labels = np.concatenate([own[:, None] == classes if soft else own, labels])
                weights = join_weights((first.weights, first.count), (weights, batch.count))
        fitted = _fitted(self.student, rows, labels, sample.schemas[0], groups, weights)
        student = model_of(fitted)
        classes = student.classes if classes is None else classes
        taught = student.classes if soft else np.searchsorted(classes, student.classes)
        return PseudoLabelModel(
            classes,
            student,
            taught,
            self,
            replace(sample, batches=()),
            fitted,
            teacher,
            counts,
            carried,
        )

    def _teacher(
        self, parts: list[tuple[Rows, Rows]], schema: Schema, weights: Array | None
    ) -> Any:
        if self.classifier.frozen:
            self.classifier.frozen_model(schema, self.space)  # which checks its features
            return self.classifier.estimator
        if not parts:
            raise UnsolvableError(NO_LABELS)
        rows, labels = parts[0]
        for more, names in parts[1:]:
            weights = join_weights((weights, rows.shape[0]), (None, more.shape[0]))
            rows = np.concatenate([rows, more])
            labels = join_labels(np.asarray(labels), np.asarray(names))
        return _fitted(self.classifier, rows, labels, schema, None, weights)


def _fitted(
    part: ClassifierPart,
    rows: Rows,
    y: Rows,
    schema: Schema,
    groups: Rows | None = None,
    weights: Array | None = None,
) -> Any:
    """A fitted copy. The outliers have been set aside already."""
    estimator, more = clone(part.estimator), weight_argument(part.estimator, weights)
    if not part.native:
        return estimator.fit(framed(np.asarray(rows), schema.names), np.asarray(y), **more)
    estimator = estimator.for_columns(schema)
    if isinstance(estimator, ScreenedEstimator) and "outliers" in estimator.get_params():
        estimator.set_params(outliers=())
    return estimator.fit(
        rows, y, **({"groups": groups} if has_fit_parameter(estimator, "groups") else {}), **more
    )
