"""What the estimate, refit and channel rules share: one bridge, and one classifier in its space."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcross.bridges.model import BridgeModel, ForeignBridge
from fastcross.bridges.part import Schemas
from fastcross.bridges.regression import Canonical
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import ClassifierModel, Outcome
from fastcross.cross.rule import NO_LABELS, CrossModel, CrossSample, Route, Rule
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.data.schema import Schema
from fastcross.kernels.moments import Form
from fastcross.kernels.projection import Chain, Map
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.labelled_pairs import LabelledPairs
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.sample import EVERY_ROW, Sample
from fastcross.linalg.screening import Screening
from fastcross.linalg.whitening import UnsolvableError


@dataclass(frozen=True, eq=False)
class BridgedSample(CrossSample):
    """What the bridge and the classifier are solved from.

    A frozen part's sample is None. So, once it is solved, is that of a part that needed every row.
    """

    pairs: Sample | None = None
    classes: Sample | None = None  # of the labelled rows, before any bridge is known
    pair_means: Moments | None = None  # of each class of labelled pairs


@dataclass(frozen=True, eq=False)
class BridgedModel(CrossModel):
    """``head`` classifies what ``front`` makes of a measured row."""

    saved = (
        "classes", "front", "head", "rule", "bridge", "classifier", "channel_ridge", "schemas",
        "space_schema", "working_width", "temperature", "directions",
    )  # fmt: skip

    classes: Array
    front: Map
    head: ClassifierModel
    rule: "BridgedRule"
    sample: BridgedSample
    bridge: BridgeModel
    classifier: ClassifierModel  # in its own space
    channel: Canonical | None = None
    channel_ridge: tuple[Ridge, Ridge] | None = None
    temperature: float = 1.0  # which ``head`` has applied
    directions: int | None = None  # that each class of the channel has kept

    def probabilities(self, rows: Rows) -> Array:
        return self.head.probabilities(self.front(rows))

    def log_probabilities(self, rows: Rows) -> Array:
        return self.head.log_probabilities(self.front(rows))

    def predictions(self, rows: Rows) -> Array:
        return self.head.predictions(self.front(rows))

    def decisions(self, rows: Rows) -> Array:
        return self.head.decisions(self.front(rows))

    def outcome(self, rows: Rows) -> Outcome:
        return self.head.outcome(self.front(rows))

    @cached_property
    def working_width(self) -> int:
        space = self.channel.correlations.size if self.channel else self.space_schema.width
        return max(self.head.working_width, space)

    @property
    def thread_safe(self) -> bool:
        return self.head.thread_safe and isinstance(self.front, Chain)

    @cached_property
    def schemas(self) -> Schemas:
        return self.sample.schemas

    @cached_property
    def space_schema(self) -> Schema:
        return self.rule.space_schema(self.bridge, self.sample)

    def without(self, batches: Iterable[Batch]) -> BridgedSample | None:
        """The sample less some of its pairs, or None unless they can be subtracted."""
        rule, pairs, classes = self.rule, self.sample.pairs, self.sample.classes
        for batch in batches:
            pairs = pairs and pairs.without(
                [batch.measured, batch.reference], None, weights=batch.weights
            )
            if batch.labels is not None:
                classes = classes and classes.without(
                    [rule.labelled_view(batch)], np.asarray(batch.labels), weights=batch.weights
                )
        whole = (pairs or rule.bridge.frozen) and (classes or rule.classifier.frozen)
        return replace(self.sample, pairs=pairs, classes=classes) if whole else None

    @property
    def fitted_bridge(self) -> Any:
        return self.rule.bridge.fitted(self.bridge, self.schemas)

    @property
    def fitted_classifier(self) -> Any:
        return self.rule.classifier.fitted(self.classifier, self.space_schema)

    @cached_property
    def choices(self) -> dict[str, Any]:
        rule = self.rule
        choices: dict[str, Any] = {"rule": rule.name, "space": rule.space}
        if rule.bridge.native and not rule.bridge.frozen:
            choices["bridge"] = self.fitted_bridge.resolved()
        if rule.classifier.native and not rule.classifier.frozen:
            choices["classifier"] = self.fitted_classifier.resolved()
        if self.temperature != 1:
            choices["temperature"] = self.temperature
        if self.directions:
            choices["directions"] = self.directions
        return choices | ({"channel_ridge": self.channel_ridge} if self.channel_ridge else {})


@dataclass(frozen=True, eq=False)
class BridgedRule(Rule[BridgedSample]):
    """A rule with one bridge and one classifier.

    Unless a subclass says otherwise, the classifier learns from reference rows, and is given the
    bridge's estimate.
    """

    @property
    def trains_on_estimates(self) -> bool:
        return False

    @property
    def streams(self) -> bool:
        bridge, classifier = self.bridge, self.classifier
        return (bridge.frozen or bridge.native) and (classifier.frozen or bool(self._class_form))

    @property
    def solves_samples(self) -> bool:
        return (self.bridge.frozen or self.bridge.native) and self.classifier.solves_samples

    @property
    def sample_kind(self) -> tuple[object, ...]:
        frozen = self.bridge.frozen, self.classifier.frozen
        return self.trains_on_estimates, self.space, self.classifier.form, frozen

    @property
    def _is_mapped(self) -> bool:
        """Whether the labelled rows pass through the bridge before the classifier sees them."""
        return self.canonical or self.trains_on_estimates

    @property
    def _class_form(self) -> Form | None:
        """The form of the class moments to keep, or None if the labelled rows must be kept.

        Scatter matrices can be carried through a linear bridge, but diagonals cannot, and no
        moments pass through another library's bridge.
        """
        form = self.classifier.form
        if self.trains_on_estimates and not self.bridge.native:
            return None
        return "pooled" if form == "diagonal" and self._is_mapped else form

    def labelled_view(self, batch: Batch) -> Rows:
        return batch.measured if self.trains_on_estimates else batch.reference

    def start(self, schemas: Schemas, one_view: bool) -> BridgedSample:
        return BridgedSample(self, schemas, one_view)

    def gather(self, earlier: BridgedSample, batch: Batch) -> BridgedSample:
        pairs, classes, means = earlier.pairs, earlier.classes, earlier.pair_means
        labels, form, both = batch.labels, self._class_form, None
        if self.bridge.frozen:
            if labels is not None and earlier.one_view and not self.trains_on_estimates:
                raise ValueError(
                    "the classifier learns from reference rows, and there are none: with a frozen "
                    "bridge give reference or labelled, or use rule='refit'"
                )
        elif labels is not None and self.bridge.native:  # one pass serves both parts
            both = LabelledPairs.of(
                batch.measured, batch.reference, labels, form or "diagonal", batch.weights,
                self.bridge.estimator.wanted_axes(),
            )  # fmt: skip
            pairs, means = (
                both.pairs().after(pairs),
                means + both.means() if means else both.means(),
            )
        elif batch.count:
            pairs = self.bridge.sample(batch.measured, batch.reference, batch.weights).after(pairs)
        in_reference = self.trains_on_estimates and not self.canonical
        widest = EVERY_ROW if form is None else earlier.schemas[1].width if in_reference else 0
        if both and form:
            classes = both.classes(int(not self.trains_on_estimates), form, widest).after(classes)
        elif labels is not None:
            view = self.labelled_view(batch)
            classes = Sample.of([view], labels, form or "full", widest, batch.weights).after(
                classes
            )
        if batch.labelled:
            rows, names = batch.labelled
            classes = Sample.of([rows], names, form or "full", widest).after(classes)
        return replace(earlier, pairs=pairs, classes=classes, pair_means=means)

    def with_subsets(self, sample: BridgedSample, screening: Screening) -> BridgedSample:
        pairs, classes = sample.pairs, sample.classes
        if pairs:
            pairs = replace(pairs, subset=screening.pairs, for_classes=not self.trains_on_estimates)
        if classes and self.classifier.automatic:
            classes = replace(
                classes, subset=screening.classes(0 if self.trains_on_estimates else -1)
            )
        return replace(sample, pairs=pairs, classes=classes)

    def refit(self, whole: BridgedModel, fold: TrainingFold) -> BridgedModel:
        sample, view = whole.sample, self.labelled_view(fold.batch)
        pairs, classes = None if self.bridge.frozen else fold.pairs(sample.pairs), None
        if self._is_mapped and not self.classifier.frozen:  # its ridge is on other features
            classes = fold.classes(sample.classes, view)
        elif not self.classifier.frozen:
            classes = self.classifier.fold_sample(sample.classes, fold, view)
        return self.solve(replace(sample, pairs=pairs, classes=classes))

    def solve(self, sample: BridgedSample) -> BridgedModel:
        if not (sample.classes or self.classifier.frozen):
            raise UnsolvableError(NO_LABELS)
        bridge = self.bridge.solve(sample.pairs, sample.schemas)
        return self._solve_with(bridge, sample)

    def _solve_with(self, bridge: BridgeModel, sample: BridgedSample) -> BridgedModel:
        schema = self.space_schema(bridge, sample)
        if classes := self._classes_in_space(bridge, sample):
            rank = bridge.rank if self.trains_on_estimates else None
            classifier = self.classifier.solve(classes, schema, self.canonical, rank)
        else:
            classifier = self.classifier.frozen_model(schema, self.space)
        pairs = None if isinstance(bridge, ForeignBridge) else sample.pairs
        kept = replace(sample, pairs=pairs, classes=sample.classes if self._class_form else None)
        front = self._estimate(bridge)
        return BridgedModel(classifier.classes, front, classifier, self, kept, bridge, classifier)

    def _classes_in_space(self, bridge: BridgeModel, sample: BridgedSample) -> Sample | None:
        if not (sample.classes and self._is_mapped):
            return sample.classes
        to_space = self._estimate(bridge) if self.trains_on_estimates else self.to_space(bridge)
        return sample.classes.mapped(to_space, self.classifier.form)

    def space_schema(self, bridge: BridgeModel, sample: BridgedSample) -> Schema:
        if self.canonical and isinstance(bridge, Canonical):
            return Schema(len(bridge.correlations))
        return sample.schemas[1]

    def to_space(self, bridge: BridgeModel) -> Chain:
        """Reference rows to the classifier's space."""
        return Chain(bridge.to_u) if self.canonical and isinstance(bridge, Canonical) else Chain()

    def _estimate(self, bridge: BridgeModel) -> Map:
        """Measured rows to the classifier's space."""
        if self.canonical and isinstance(bridge, Canonical):
            return Chain(bridge.to_estimated_u())
        return bridge.estimate


def _unchanged_scorer(model: BridgedModel, batch: Batch) -> Scorer:
    items = batch.measured.shape[1] + model.working_width
    return Scorer(
        lambda rows: FoldScores.unchanged(model, batch.measured[rows]), items, model.thread_safe
    )


ALL_FROZEN = Route(
    "A frozen bridge and a frozen classifier",
    "None: no fold changes the model",
    lambda model: model.rule.bridge.frozen and model.rule.classifier.frozen,
    _unchanged_scorer,
)
