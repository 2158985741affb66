"""Cross classification: a classifier of the reference view, used on measured rows."""

from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastcross.estimators.base import Classifier, class_labels, thawed
from fastcross.estimators.bridges import CCA, LMMSE, Bridge
from fastcross.estimators.gaussian import (
    GaussianClassifier,
    NearestMeanClassifier,
    QuadraticClassifier,
)
from fastcross.kernels.projection import Chain
from fastcross.kernels.threads import blas_for
from fastcross.statistics.bridges import Canonical, fit_channel
from fastcross.statistics.discriminants import Discriminant, probabilities
from fastcross.statistics.moments import join_labels
from fastcross.statistics.ridge import as_ridge, per_view
from fastcross.statistics.sample import Sample
from fastcross.validation import (
    Array,
    Inputs,
    Rows,
    as_rows,
    check_choice,
    check_result,
    check_same_columns,
    check_same_length,
    check_width,
    column_names,
)

RULES = ("auto", "estimate", "refit", "channel")
SPACES = ("auto", "reference", "canonical")
Labelled = list[tuple[Rows, Array]]


@dataclass(frozen=True)
class Plan:
    """A `CrossClassifier`'s parameters, checked, with the defaults filled in."""

    bridge: Any
    classifier: Any
    rule: str
    space: str
    frozen_bridge: bool
    frozen_classifier: bool

    @property
    def canonical(self) -> bool:
        return self.space == "canonical"

    @property
    def gaussian(self) -> bool:
        return isinstance(self.classifier, GaussianClassifier)

    def class_sample(self, rows: Rows, labels: Array, reference_width: int) -> Sample:
        """What a Gaussian classifier needs of labelled rows, before any bridge is known."""
        form = self.classifier._form
        if form == "diagonal" and (self.canonical or self.rule == "refit"):
            form = "pooled"  # a diagonal cannot be carried through a map
        becomes_wide = self.rule == "refit" and not self.canonical
        return Sample.of([rows], labels, form, reference_width if becomes_wide else 0)


class CrossClassifier(Classifier):
    """Classify measured rows with what is known of the classes in the reference view.

    Parameters
    ----------
    bridge : `LMMSE` (the default) or `CCA`
        Wrap a fitted one in scikit-learn's ``FrozenEstimator`` to keep it as it is.
    classifier : any classifier; the default is `QuadraticClassifier`
        A fitted one, wrapped in ``FrozenEstimator``, needs no labels.
    rule : "auto", "estimate", "refit" or "channel"
        "estimate" classifies the estimated reference row. "refit" trains the classifier on the
        estimates of the labelled pairs. "channel" carries each Gaussian class into the measured
        view, with the noise that the pairs show. "auto" is "channel" for the quadratic and linear
        classifiers, else "estimate".
    space : "auto", "reference" or "canonical"
        Where the classifier works. "auto" is "canonical" with CCA, unless the classifier is frozen.
    channel_ridge : "auto", or a ridge as for `CCA`
        For the channel rule with LMMSE: (measured, reference) regularise the noise covariance and
        the regression of measured on reference. "auto" takes the bridge's ridge where that is
        given, and otherwise chooses.

    Attributes
    ----------
    bridge_, classifier_, classes_, rule_, space_, channel_ridge_
    """

    _input = "measured"
    __metadata_request__fit: ClassVar = {"reference": True, "labelled": True, "measured": UNUSED}
    __metadata_request__predict: ClassVar = {"measured": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"measured": UNUSED}

    def __init__(
        self,
        bridge: Any = None,
        classifier: Any = None,
        rule: str = "auto",
        space: str = "auto",
        *,
        channel_ridge: Any = "auto",
    ) -> None:
        self.bridge = bridge
        self.classifier = classifier
        self.rule = rule
        self.space = space
        self.channel_ridge = channel_ridge

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn; ``bridge__ridge`` and the like also reach the default parts."""
        for part, default in (("bridge", LMMSE), ("classifier", QuadraticClassifier)):
            nested = any(name.startswith(f"{part}__") for name in params)
            if nested and params.get(part, getattr(self, part)) is None:
                params[part] = default()
        return super().set_params(**params)

    def _plan(self) -> Plan:
        bridge, frozen_bridge = thawed(LMMSE() if self.bridge is None else self.bridge)
        classifier, frozen = thawed(
            QuadraticClassifier() if self.classifier is None else self.classifier
        )
        if not isinstance(bridge, Bridge):
            raise ValueError(f"bridge must be an LMMSE or a CCA, not {bridge!r}")
        if not (frozen or (hasattr(classifier, "fit") and is_classifier(classifier))):
            raise ValueError(f"classifier must be a scikit-learn classifier, not {classifier!r}")
        rule, space = (
            check_choice(self.rule, "rule", RULES),
            check_choice(self.space, "space", SPACES),
        )
        gaussian = isinstance(classifier, GaussianClassifier)
        if rule == "auto":
            has_covariance = gaussian and not isinstance(classifier, NearestMeanClassifier)
            rule = "channel" if has_covariance else "estimate"
        if space == "auto":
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
        return Plan(bridge, classifier, rule, space, frozen_bridge, frozen)

    def fit(
        self, measured: Any, y: Any = None, *, reference: Any = None, labelled: Any = None
    ) -> Self:
        """Learn the bridge from pairs, and the classes from labelled rows.

        Parameters
        ----------
        measured, reference : the pairs
            Without ``reference`` the two views are the same.
        y : the labels of the pairs, optional
        labelled : (reference rows, labels), optional
            More labelled rows, which have no measured view.
        """
        with self._fitting():
            plan, rows = self._plan(), self._training_rows(measured)
            target, sources, names = self._read(plan, rows, measured, y, reference, labelled)
            extra = sources[-1][0] if labelled is not None and sources else None
            with (
                Inputs(measured=rows, reference=target, labelled=extra),
                blas_for(max(rows.shape[1], target.shape[1])),
            ):
                pairs = None if plan.frozen_bridge else Sample.of([rows, target])
                self._solve(plan, pairs, self._summarise(plan, sources, target.shape[1]), names)
        return self

    def _read(
        self, plan: Plan, rows: Rows, measured: Any, y: Any, reference: Any, labelled: Any
    ) -> tuple[Rows, Labelled, list[Any] | None]:
        """The reference rows, the labelled rows to train on, and the reference's column names."""
        given = measured if reference is None else reference
        target, names = (
            rows if reference is None else as_rows(given, "reference"),
            column_names(given),
        )
        check_same_length(measured=rows, reference=target)
        if plan.frozen_bridge:
            plan.bridge._rows(measured)
            if reference is not None or (
                y is not None and plan.rule != "refit" and not plan.frozen_classifier
            ):
                plan.bridge._reference_rows(given)
            names = plan.bridge._reference_names
        if plan.frozen_classifier:
            return target, [], names
        sources: Labelled = []
        if y is not None or labelled is None:
            sources.append(
                (rows if plan.rule == "refit" else target, class_labels(y, measured=rows))
            )
        if labelled is not None:
            if plan.rule == "refit":
                raise ValueError(
                    "rule='refit' learns from labelled pairs alone: give y, not labelled"
                )
            if not isinstance(labelled, tuple | list) or len(labelled) != 2:
                raise ValueError("labelled must be a pair (reference rows, labels)")
            extra = as_rows(labelled[0], "labelled")
            width = plan.bridge.n_reference_features_ if plan.frozen_bridge else target.shape[1]
            check_width(extra, "labelled", width, "reference")
            check_same_columns(column_names(labelled[0]), "labelled", names, "reference")
            sources.append((extra, class_labels(labelled[1], "labelled[1]", labelled=extra)))
        return target, sources, names

    @staticmethod
    def _summarise(plan: Plan, sources: Labelled, reference_width: int) -> Sample | Labelled:
        if not (plan.gaussian and sources):
            return sources
        width = plan.bridge.n_reference_features_ if plan.frozen_bridge else reference_width
        first, *others = (plan.class_sample(*source, width) for source in sources)
        return sum(others, first)

    def _solve(
        self,
        plan: Plan,
        pairs: Sample | None,
        classes: Sample | Labelled,
        names: list[Any] | None = None,
    ) -> Self:
        bridge = plan.bridge
        if pairs is not None:
            bridge = clone(bridge)._solve(pairs)
            bridge._flat, bridge._reference_names = False, names
            if hasattr(self, "feature_names_in_"):
                bridge.feature_names_in_ = self.feature_names_in_
        self.bridge_, self.rule_, self.space_ = bridge, plan.rule, plan.space
        self._classes = classes if isinstance(classes, Sample) else None
        solution = bridge._solution
        self._front = Chain(solution.to_estimated_u()) if plan.canonical else bridge._estimate
        to_space = Chain(solution.to_u) if plan.canonical else Chain()
        if plan.frozen_classifier:
            self.classifier_ = self._checked_frozen(plan, names)
        else:
            self.classifier_ = self._train(
                plan, classes, self._front if plan.rule == "refit" else to_space
            )
        self.classes_ = np.asarray(self.classifier_.classes_)
        self.channel_ridge_: tuple[Any, Any] | None = None
        self._channel: Canonical | None = None
        self._discriminant: Discriminant | None = None
        if plan.rule == "channel":
            self._channel = (
                solution if isinstance(solution, Canonical) else self._fit_channel(bridge)
            )
            model = self.classifier_._model
            self._discriminant = self._channel.channel_discriminant(model, plan.canonical)
        return self

    def _train(self, plan: Plan, classes: Sample | Labelled, to_space: Chain) -> Any:
        classifier = clone(plan.classifier)
        if not isinstance(classes, Sample):
            rows = np.concatenate([check_result(np.asarray(to_space(part))) for part, _ in classes])
            labels = (
                classes[0][1] if len(classes) == 1 else join_labels(classes[0][1], classes[1][1])
            )
            names = (
                None
                if plan.canonical or isinstance(classifier, Classifier)
                else self.bridge_._reference_names
            )
            return classifier.fit(framed(rows, names), labels)
        if to_space.steps:
            classes = classes.mapped(to_space, classifier._form)
            if not plan.canonical:
                classes = replace(classes, hidden=(self.bridge_._pairs.hidden[1], 0))
        return classifier._solve(classes, shared_units=plan.canonical)

    def _checked_frozen(self, plan: Plan, names: list[Any] | None) -> Any:
        classifier, source = plan.classifier, "the frozen classifier"
        check_is_fitted(classifier)
        width = self.bridge_.n_components_ if plan.canonical else self.bridge_.n_reference_features_
        if getattr(classifier, "n_features_in_", width) != width:
            raise ValueError(
                f"the {plan.space} space has {width} features, but {source} has {classifier.n_features_in_}"
            )
        if hasattr(classifier, "feature_names_in_") and not plan.canonical:
            check_same_columns(names, "reference", list(classifier.feature_names_in_), source)
        return classifier

    def _fit_channel(self, bridge: LMMSE) -> Canonical:
        given = per_view(self.channel_ridge, "channel_ridge")
        widths = bridge._pairs.widths
        noise, gain = (as_ridge(r, w, "channel_ridge") for r, w in zip(given, widths, strict=True))
        if not isinstance(bridge.ridge, str):
            noise = bridge.ridge_ if isinstance(noise, str) else noise
            gain = bridge.ridge_ if isinstance(gain, str) and np.ndim(bridge.ridge_) == 0 else gain
        channel = fit_channel(bridge._solution, bridge._pairs, (noise, gain), bridge._pca())
        self.channel_ridge_ = channel.measured.ridge, channel.reference.ridge
        return channel

    def _choices(self) -> dict[str, Any]:
        plan = self._plan()
        choices: dict[str, Any] = {"rule": self.rule_, "space": self.space_}
        if not plan.frozen_bridge:
            choices["bridge"] = self.bridge_.resolved()
        if not plan.frozen_classifier and isinstance(self.classifier_, Classifier):
            choices["classifier"] = self.classifier_.resolved()
        return choices | ({"channel_ridge": self.channel_ridge_} if self.channel_ridge_ else {})

    def _working_width(self) -> int:
        return max(
            len(self.classes_), 0 if self._discriminant else self._front.steps[-1].matrix.shape[1]
        )

    def _for_other_library(self, rows: Rows) -> Any:
        names = getattr(self.classifier_, "feature_names_in_", None)
        return framed(check_result(self._front(rows)), names)

    def _best(self, rows: Rows) -> Array:
        if self._discriminant:
            return self._discriminant.best(rows)
        return self.classifier_._best(self._front(rows))

    def _labels(self, rows: Rows) -> Array:
        if isinstance(self.classifier_, Classifier):
            return self.classes_[self._best(rows)]
        return np.asarray(
            self.classifier_.predict(self._for_other_library(rows)), self.classes_.dtype
        )

    def _probabilities(self, rows: Rows) -> Array:
        if self._discriminant:
            return probabilities(self._discriminant.scores(rows))
        if isinstance(self.classifier_, Classifier):
            return self.classifier_._probabilities(self._front(rows))
        return np.asarray(self.classifier_.predict_proba(self._for_other_library(rows)))

    def predict(self, measured: Any) -> Array:
        """The class of each measured row."""
        return self._apply(self._labels, self._rows(measured), self._working_width())

    @available_if(lambda self: self.classifier is None or hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, measured: Any) -> Array:
        """The probability of each class, (rows, classes), in the order of ``classes_``."""
        return super().predict_proba(measured)


def framed(rows: Array, names: Any) -> Any:
    """Rows for another library's classifier, which may pick its columns by name."""
    if names is None:
        return rows
    if find_spec("pandas"):
        return import_module("pandas").DataFrame(rows, columns=list(names))
    return import_module("polars").DataFrame(rows, schema=list(names), orient="row")
