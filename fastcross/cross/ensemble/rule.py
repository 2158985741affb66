"""The ensemble rule: a blend of members, weighed by how well they classify held-out pairs.

A pair's target is its label, or else the probabilities that a teacher gives its reference row. Four
members learn the targets from the measured view, and two reach the classes through the reference view.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.bridges.part import Schemas
from fastcross.classifiers.blend.examples import Examples, Stream, all_rows, all_weights
from fastcross.classifiers.blend.judge import Judge, Settings
from fastcross.classifiers.blend.members import RidgeRegression
from fastcross.classifiers.blend.model import Blend, Candidates, Panel, weigh
from fastcross.classifiers.blend.one_view import (
    OneView,
    blend_of_labelled,
    kernel_scales,
    linear_features,
)
from fastcross.classifiers.blend.spectrum import Spectrum
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.part import model_of
from fastcross.classifiers.subspaces import Familiarity, stacked_directions
from fastcross.cross.ensemble.channel import channel_candidate, spectrum_within
from fastcross.cross.ensemble.estimate import estimate_candidate
from fastcross.cross.ensemble.sample import PAIRS, EnsembleSample
from fastcross.cross.ensemble.settings import check_names
from fastcross.cross.rule import NO_LABELS, CrossModel, HeldOutPairs, Route, Rule
from fastcross.cross.teacher import Teacher
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.data.labels import distinct_labels, join_labels
from fastcross.data.tables import framed
from fastcross.data.weights import weights_at
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.screening import Screening
from fastcross.linalg.whitening import UnsolvableError
from fastcross.part import weight_argument
from fastcross.runtime.memory import check_memory
from fastcross.runtime.progress import progress

# Of a wide reference view, the channel uses the span of at most so many pairs. On that of all n, a fit
# would hold 22 matrices of n × n.
_SPAN_LANDMARKS = 2048


@dataclass(frozen=True, eq=False)
class EnsembleModel(CrossModel):
    saved = (
        "classes",
        "blend",
        "familiarity",
        "members",
        "held_out",
        "choices",
        "rule_name",
        "space",
    )

    classes: Array
    blend: Blend
    familiarity: Familiarity
    members: dict[str, float]
    held_out: HeldOutPairs
    rule: "EnsembleRule"
    sample: EnsembleSample
    settings: dict[str, Any]
    panel: Panel
    only_once: Array  # whether a class is known from a single row
    of_every_row: bool  # whether it learnt from every pair, with no interpolated ones left out
    twins: Array  # as in `EnsembleSample.without_twins`

    def probabilities(self, rows: Rows) -> Array:
        return self.blend.probabilities(rows)

    def log_probabilities(self, rows: Rows) -> Array:
        return self.blend.log_probabilities(rows)

    def best(self, rows: Rows) -> Array:
        return self.blend.best(rows)

    @property
    def priors(self) -> Array:
        """The share of each class among the pairs, by Laplace's rule of succession."""
        counts = self.held_out.targets.sum(axis=0) + 1
        return np.asarray(counts / counts.sum())

    @property
    def working_width(self) -> int:
        return self.blend.working_width

    @property
    def thread_safe(self) -> bool:
        return not self.rule.has_teacher or self.rule.classifier.native

    @cached_property
    def choices(self) -> dict[str, Any]:
        return {"rule": self.rule.name, "space": self.rule.space, "settings": self.settings}


def _scorer(model: EnsembleModel, batch: Batch) -> Scorer:
    def score(rows: slice) -> FoldScores:
        assert batch.labels is not None
        views = [batch.measured[rows], batch.reference[rows]]
        examples = Examples.of(
            views, batch.labels[rows], model.classes, None, weights_at(batch.weights, rows)
        )
        scores, stable = model.panel.held_out(examples)
        scores[examples.targets * model.only_once > 0] = -np.inf
        if len(model.twins):  # whose labelled rows a fold without the pair would see again
            stable &= ~np.isin(row_hashes(views[1:]), model.twins)
        return FoldScores.of(scores, stable)

    return Scorer(score, 2048 + 16 * len(model.classes), model.thread_safe)


@dataclass(frozen=True, eq=False)
class EnsembleRule(Rule[EnsembleSample]):
    """Fits the members and weighs them. The ``classifier``, if the user named one, is the teacher."""

    name, teaches = "ensemble", True
    routes = (
        Route(
            "Any teacher",
            "Each member's own: leverages for the regressions, and Woodbury's identity for the "
            "Gaussian classes",
            lambda model: model.of_every_row,
            _scorer,
        ),
    )
    streams = solves_samples = automatic = uses_labels = True

    has_teacher: bool = False
    settings: object = "auto"

    def check(self) -> None:
        if not (isinstance(self.settings, Mapping) or self.settings == "auto"):
            raise ValueError(
                f"settings must be 'auto' or those of a resolved() model, not {self.settings!r}"
            )
        if isinstance(self.settings, Mapping):
            check_names(self.settings)

    def answers(self, method: str) -> bool:
        return True

    @property
    def sample_kind(self) -> tuple[object, ...]:
        return (self.name,)

    def start(self, schemas: Schemas, one_view: bool) -> EnsembleSample:
        return EnsembleSample(self, schemas, one_view)

    def gather(self, earlier: EnsembleSample, batch: Batch) -> EnsembleSample:
        return earlier.plus(batch)

    def with_subsets(self, sample: EnsembleSample, screening: Screening) -> EnsembleSample:
        return sample.with_screening(screening)

    def refit(self, whole: EnsembleModel, fold: TrainingFold) -> EnsembleModel:
        empty = self.start(whole.sample.schemas, whole.sample.one_view)
        return self.solve(empty.plus(fold.training_batch()))

    def solve(self, gathered: EnsembleSample) -> EnsembleModel:
        named = [kind for kind in ("with_labels", "labelled") if kind in gathered.kept]
        if len(named) > 1:
            join_labels(*gathered.classes(named))  # which refuses text beside numbers
        sample, twins = gathered.without_twins()
        given = self.settings if isinstance(self.settings, Mapping) else {}
        if not given and (copies := gathered.repeated()):
            given = self.solve(copies).settings
        settings = Settings(deepcopy(dict(given)))
        with progress(5, "Ensemble", "step") as bar:
            classes, (counts, masses), teacher = self._classes_and_teacher(
                sample, settings.of("teacher")
            )
            bar.update()
            judge = self._judge(sample, classes, masses, teacher)
            view = OneView.of(judge, settings)
            bar.update()
            candidates = view.candidates(judge)
            bar.update()
            if not sample.one_view:
                candidates |= _through_reference(sample, judge, view, classes, teacher, settings)
            bar.update()
            scores = {name: judge.scores(candidate) for name, candidate in candidates.items()}
            targets, guessed = judge.targets, not judge.rows.known.all()
            carrier = _carrier(sample, judge, candidates, teacher)
            strength = None if guessed else 0.0
            if guessed and judge.sources[0] is judge.rows:
                # One step of EM: the students learn again, from what both views say of each pair.
                draft = settings.of("draft")
                first = weigh(candidates, scores, judge, targets, classes, draft, strength)
                judge, strength = judge.relabelled(first.posteriors), draft["strength"]
                candidates |= (students := view.candidates(judge))
                scores |= {name: judge.scores(student) for name, student in students.items()}
            verdict = weigh(
                candidates, scores, judge, targets, classes, settings, strength, carrier
            )
        known = np.concatenate([test.known for test in judge.tests])
        groups = judge.groups[np.concatenate(judge.folds)]
        hashes = np.concatenate([row_hashes(test.views[:1]) for test in judge.tests])
        rows = judge.rows if judge.drawn is None else judge.rows[judge.drawn]
        familiarity = Familiarity.of(
            rows.views[0], rows.targets.argmax(axis=1), view.features.scales
        )
        of_every_row = judge.sources[0].count == sum(
            sample.judged(k).count for k in PAIRS if k in sample.kept
        )
        only_once = counts == 1
        if self.classifier.frozen and teacher:
            only_once &= ~np.isin(classes, teacher.model.classes)
        return EnsembleModel(
            classes, verdict.panel.blend(classes, view.features.clip), familiarity, verdict.shares,
            HeldOutPairs(verdict.probabilities, verdict.posteriors, known, groups, hashes),
            self, replace(gathered, whole={}), settings.values, verdict.panel, only_once, of_every_row, twins,
        )  # fmt: skip

    def _classes_and_teacher(
        self, sample: EnsembleSample, settings: Settings
    ) -> tuple[Array, tuple[Array, Array], Teacher | None]:
        """The classes, the labelled rows of each, and the teacher if anything needs one."""
        kinds: list[str] = [kind for kind in ("labelled", "with_labels") if kind in sample.kept]
        frozen = None
        if self.classifier.frozen:
            frozen = self.classifier.frozen_model(sample.schemas[1], self.space)
        elif not kinds:
            raise UnsolvableError(NO_LABELS)
        named = sample.classes(kinds) + ([frozen.classes] if frozen else [])
        classes = distinct_labels(reduce(join_labels, named))
        check_memory(
            6 * len(classes) ** 2, f"the ensemble of {len(classes):,} classes", "use rule='channel'"
        )
        # A teacher that has seen no pair is the same in every fold.
        taught = kinds if "without_labels" in sample.kept else [k for k in kinds if k == "labelled"]
        model = frozen or (self._trained_teacher(sample, taught, settings) if taught else None)
        return classes, sample.counts(kinds, classes), Teacher(model, classes) if model else None

    def _trained_teacher(
        self, sample: EnsembleSample, kinds: list[str], settings: Settings
    ) -> ClassifierModel:
        parts = [(views[-1:], labels, w) for views, labels, w in map(sample.part, kinds)]
        classes = distinct_labels(reduce(join_labels, sample.classes(kinds)))
        rows = Stream(parts, classes)
        if self.has_teacher:
            labels = reduce(join_labels, [np.asarray(labels) for _, labels, _ in parts])
            table = framed(all_rows(rows, 0), sample.schemas[1].names)
            weights = weight_argument(self.classifier.estimator, all_weights(rows))
            return model_of(clone(self.classifier.estimator).fit(table, labels, **weights))
        counts = sample.counts(kinds, classes)[1]
        subsets = [replace(s, views=s.views[-1:]) for s in map(sample.judged, kinds)]
        judge = Judge.of_subsets(rows, subsets, classes, counts)
        if "offsets" in settings:
            # A fold that lacks a pair has its twin back among these rows, maybe as a new class.
            known, offsets = map(np.asarray, settings["offsets"])
            if len(new := classes[~np.isin(classes, known)]):
                lowest = np.full(len(new), offsets.min())
                settings["offsets"] = np.append(known, new), np.append(offsets, lowest)
        return blend_of_labelled(judge, classes, settings)

    def _judge(
        self, sample: EnsembleSample, classes: Array, counts: Array, teacher: Teacher | None
    ) -> Judge:
        kinds = [kind for kind in PAIRS if kind in sample.kept]
        for name, view in ("measured", 0), ("reference", -1):
            rows = np.concatenate([sample.kept[kind].views[view] for kind in kinds])
            if (rows == rows[0]).all():
                raise UnsolvableError(
                    f"no feature of {name} varies among the {len(rows)} sample(s)"
                )
        pairs = Stream([sample.part(kind) for kind in kinds], classes, teacher)
        subsets = [sample.judged(kind) for kind in kinds]
        # A frozen teacher's priors show only in what it says of the pairs.
        return Judge.of_subsets(
            pairs, subsets, classes, None if self.classifier.frozen else counts, teacher
        )


def _carrier(
    sample: EnsembleSample, judge: Judge, candidates: Candidates, teacher: Teacher | None
) -> tuple[str, Array] | None:
    """The member that answers for classes without a pair, and each class's surplus; see `Unpaired`.

    None unless some class has no pair, or would have none in a fold.
    """
    name, student = "channel", candidates["linear discriminant"][0]
    assert isinstance(student, RidgeRegression)
    labelled = sample.classes(["labelled"])[0] if "labelled" in sample.kept else np.empty(0)
    if teacher and sample.rule.classifier.frozen and len(teacher.model.classes) > len(labelled):
        name = "estimate"
    elif not len(labelled):
        return None
    weights = all_weights(judge.sources[0])
    surplus = student.totals - student.least_mass
    needed = surplus.min() <= (1 if weights is None else weights.max())
    return (name, surplus) if needed and name in candidates else None


def _through_reference(
    sample: EnsembleSample, judge: Judge, view: OneView, classes: Array, teacher: Teacher | None,
    settings: Settings,
) -> Candidates:  # fmt: skip
    """The members that reach the classes through the reference view.

    They are the channel, if any reference row has a label, and the estimate, if there is a teacher
    that was not trained on the pairs.
    """
    rows = judge.rows.views[1]
    candidates: Candidates = {}

    part = settings.of("reference")
    if "scales" in settings.of("teacher"):
        part = settings.of("teacher")
    features = linear_features(rows, -1, part("scales", lambda: kernel_scales(judge, -1)), part)
    (whole, *folds), span = judge.sources, settings.of("reference span")
    if _SPAN_LANDMARKS < whole.count <= rows.shape[1] or "landmarks" in span:
        paired = [sample.kept[kind].views[-1] for kind in PAIRS if kind in sample.kept]
        # The last rows, since the first ones judge.
        last = span("landmarks", lambda: np.concatenate(paired)[-_SPAN_LANDMARKS:].copy())
        reference = [spectrum_within(whole, features, last)]
    else:
        reference = [Spectrum.linear(whole, features)]
    reference += [Spectrum.linear(fold, features) for fold in folds]
    if set(sample.kept) != {"without_labels"}:
        labelled, directions = None, np.zeros((0, rows.shape[1]))
        if (kept := sample.kept.get("labelled")) and kept.labels is not None:
            labelled, codes = (
                Stream([sample.part("labelled")], classes),
                np.searchsorted(classes, kept.labels),
            )
            directions = stacked_directions(features.scaled(kept.views[0]), codes, len(classes))
        candidates["channel"] = channel_candidate(
            judge, view.linear, reference, labelled, directions, settings.of("channel")
        )
    frozen = sample.rule.classifier.frozen
    if teacher and (frozen or not set(PAIRS) <= set(sample.kept)):
        # A rough estimate adds nothing to the channel of the rows that trained the teacher.
        candidates["estimate"] = estimate_candidate(
            judge,
            view.linear,
            view.features,
            reference[0],
            teacher,
            settings.of("estimate"),
            not frozen,
        )
    return {name: candidate for name, candidate in candidates.items() if candidate}
