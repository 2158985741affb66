"""What a `CrossClassifier`'s parameters mean, and what each meaning needs of the training data."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from fastcross.bridges.linear import CCA, LMMSE, Bridge
from fastcross.classifiers.gaussian import (
    GaussianClassifier,
    NearestMeanClassifier,
    QuadraticClassifier,
)
from fastcross.data.arrays import Array, Rows
from fastcross.data.labels import class_labels
from fastcross.data.rows import as_rows
from fastcross.data.stacks import Shape, check_like, image_shape
from fastcross.data.tables import column_names
from fastcross.estimator import Estimator, thawed
from fastcross.kernels.moments import Form
from fastcross.linalg.labelled_pairs import LabelledPairs
from fastcross.linalg.sample import Sample
from fastcross.runtime.checks import check_choice

RULES = ("auto", "estimate", "refit", "channel")
SPACES = ("auto", "reference", "canonical")
Labelled = list[tuple[Rows, Array]]


class ReferenceView(NamedTuple):
    width: int
    names: list[Any] | None
    images: Shape = None

    def read(self, data: Any, name: str) -> Rows:
        rows = as_rows(data, name)
        check_like(data, rows, name, "the reference view", *self)
        return rows


@dataclass(frozen=True)
class Plan:
    """The parameters, checked, with the defaults filled in."""

    bridge: Any
    classifier: Any
    rule: str
    space: str
    frozen_bridge: bool
    frozen_classifier: bool

    @classmethod
    def of(cls, bridge: Any, classifier: Any, rule: str, space: str) -> "Plan":
        bridge, frozen_bridge = thawed(LMMSE() if bridge is None else bridge)
        classifier, frozen = thawed(QuadraticClassifier() if classifier is None else classifier)
        if not isinstance(bridge, Bridge):
            hint = ": pass a classifier as classifier=" if _is_classifier(bridge) else ""
            raise ValueError(f"bridge must be an LMMSE or a CCA, not {bridge!r}{hint}")
        if not (frozen or _is_classifier(classifier)):
            raise ValueError(f"classifier must be a scikit-learn classifier, not {classifier!r}")
        gaussian = isinstance(classifier, GaussianClassifier)
        if check_choice(rule, "rule", RULES) == "auto":
            has_covariance = gaussian and not isinstance(classifier, NearestMeanClassifier)
            rule = "channel" if has_covariance else "estimate"
        if check_choice(space, "space", SPACES) == "auto":
            space = "canonical" if isinstance(bridge, CCA) and not frozen else "reference"
        if rule == "channel" and not gaussian:
            raise ValueError(
                f"rule='channel' needs a Gaussian classifier of fastcross, not {classifier!r}: "
                "use rule='estimate'"
            )
        if rule == "refit" and frozen:
            raise ValueError("rule='refit' trains the classifier, but it is frozen: use 'estimate'")
        if space == "canonical" and not isinstance(bridge, CCA):
            raise ValueError("space='canonical' needs a CCA as the bridge")
        # A later fit of the caller's own parts replaces their attributes, and must not reach ours.
        bridge = copy(bridge) if frozen_bridge else bridge
        if frozen and isinstance(classifier, Estimator):
            classifier = copy(classifier)
        return cls(bridge, classifier, rule, space, frozen_bridge, frozen)

    @property
    def canonical(self) -> bool:
        return self.space == "canonical"

    @property
    def gaussian(self) -> bool:
        return isinstance(self.classifier, GaussianClassifier)

    @property
    def reading(self) -> tuple[Any, ...]:
        """All that decides what is kept of the training rows."""
        frozen = self.frozen_bridge, self.frozen_classifier
        return self.rule == "refit", self.space, type(self.classifier), frozen

    def reference_view(self, measured: Any, reference: Any) -> ReferenceView:
        if self.frozen_bridge:
            self.bridge._rows(measured)  # refuses rows that it was not fitted for
            known = self.bridge._reference_names, self.bridge._reference_images
            return ReferenceView(self.bridge.n_reference_features_, *known)
        given = measured if reference is None else reference
        width = as_rows(given, "reference").shape[1]
        return ReferenceView(width, column_names(given), image_shape(given))

    def labelled_rows(
        self, measured: Rows, reference: Rows, y: Any, labelled: Any, view: ReferenceView
    ) -> Labelled:
        """The rows that the classifier learns from: the labelled pairs, then the others."""
        sources: Labelled = []
        if self.frozen_classifier:
            return sources
        if y is not None:
            if reference is measured and math.prod(getattr(y, "shape", ())[1:]) > 1:
                raise ValueError(
                    f"y should be a 1d array of labels, but has shape {y.shape}: "
                    "pass the other view as reference="
                )
            if self.rule != "refit" and self.frozen_bridge and reference is measured:
                raise ValueError(
                    "the classifier learns from reference rows, and there are none: with a frozen "
                    "bridge give reference or labelled, or use rule='refit'"
                )
            source = measured if self.rule == "refit" else reference
            sources.append((source, class_labels(y, measured=measured)))
        if labelled is not None:
            if self.rule == "refit":
                raise ValueError("rule='refit' needs labelled pairs alone: give y, not labelled")
            if not isinstance(labelled, tuple | list) or len(labelled) != 2:
                raise ValueError("labelled must be a pair (reference rows, labels)")
            rows = view.read(labelled[0], "labelled")
            sources.append((rows, class_labels(labelled[1], "labelled[1]", labelled=rows)))
        return sources

    @property
    def class_form(self) -> Form:
        form: Form = self.classifier._form if self.gaussian else "diagonal"
        if form == "diagonal" and (self.canonical or self.rule == "refit"):
            return "pooled"  # a diagonal cannot be carried through a map
        return form

    def class_sample(
        self, sources: Labelled, view: ReferenceView, earlier: Sample | None,
        paired: LabelledPairs | None,
    ) -> Sample | None:  # fmt: skip
        """What a Gaussian classifier needs of those rows, before any bridge is known.

        ``paired`` stands for the first source.
        """
        form = self.class_form
        widest = view.width if self.rule == "refit" and not self.canonical else 0
        if paired:
            earlier = paired.classes(int(self.rule != "refit"), form, widest).after(earlier)
            sources = sources[1:]
        for rows, labels in sources:
            earlier = Sample.of([rows], labels, form, widest).after(earlier)
        return earlier


def _is_classifier(part: Any) -> bool:
    return hasattr(part, "__sklearn_tags__") and is_classifier(part)
