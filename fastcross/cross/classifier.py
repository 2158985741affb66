"""Cross classification: a classifier of the reference view, used on measured rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if

from fastcross.bridges.linear import LMMSE, Bridge
from fastcross.bridges.regression import Canonical
from fastcross.classifiers.discriminants import Discriminant
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.cross.parts import channel_of, checked_frozen, trained
from fastcross.cross.plan import Labelled, Plan
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.labels import check_declared
from fastcross.data.pairing import check_same_length
from fastcross.data.tables import framed
from fastcross.estimator import Classifier
from fastcross.kernels.projection import Chain
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.labelled_pairs import LabelledPairs
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.threads import blas_for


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

    bridge_: Any
    _pairs: Sample | None
    _classes: Sample | None
    _pair_means: Moments | None = None  # of each class of labelled pairs, for `forecast`
    _input = "measured"
    __metadata_request__fit: ClassVar = {"reference": True, "labelled": True, "measured": UNUSED}
    __metadata_request__partial_fit: ClassVar = __metadata_request__fit
    __metadata_request__predict: ClassVar = {"measured": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"measured": UNUSED}

    def __init__(
        self, bridge: Any = None, classifier: Any = None, rule: str = "auto", space: str = "auto",
        *, channel_ridge: Any = "auto",
    ) -> None:  # fmt: skip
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
        return Plan.of(self.bridge, self.classifier, self.rule, self.space)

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
        return self._learn(measured, y, reference, labelled, partial=False)

    @available_if(lambda self: self._plan().gaussian or self._plan().frozen_classifier)
    def partial_fit(
        self, measured: Any, y: Any = None, classes: Any = None, *, reference: Any = None,
        labelled: Any = None,
    ) -> Self:  # fmt: skip
        """Add a batch, with or without labels. Any split into batches gives the result of one `fit`.

        The classifier must be a Gaussian one of ours, or frozen.
        """
        return self._learn(measured, y, reference, labelled, partial=True, classes=classes)

    def _learn(
        self,
        measured: Any,
        y: Any,
        reference: Any,
        labelled: Any,
        partial: bool,
        classes: Any = None,
    ) -> Self:
        more, plan = partial and hasattr(self, "_view"), self._plan()
        with self._fitting():
            rows = self._training_rows(measured, more)
            if more:
                self._check_continues(plan, reference)
            else:
                self._start(plan, measured, reference)
            target = rows if reference is None else self._view.read(reference, "reference")
            check_same_length(measured=rows, reference=target)
            sources = plan.labelled_rows(rows, target, y, labelled, self._view)
            for _, labels in sources:
                check_declared(labels, classes)
            extra = sources[-1][0] if sources else None
            with (
                Inputs(measured=rows, reference=target, labelled=extra),
                blas_for(max(min(rows.shape), min(target.shape))),
                self._solving(partial),
            ):
                self._absorb(plan, rows, target, sources, pairs_labelled=y is not None)
                self._solve(plan, self._pairs, self._classes or sources)
        return self

    def _absorb(
        self, plan: Plan, rows: Rows, target: Rows, sources: Labelled, pairs_labelled: bool
    ) -> None:
        """Add a batch to the samples of the pairs and of the classes."""
        paired = None
        if pairs_labelled and not (plan.frozen_bridge or plan.frozen_classifier):
            paired = LabelledPairs.of(rows, target, sources[0][1], plan.class_form)
            self._pairs = paired.pairs().after(self._pairs)
            earlier = self._pair_means
            self._pair_means = earlier + paired.means() if earlier else paired.means()
        elif not plan.frozen_bridge:
            self._pairs = Sample.of([rows, target]).after(self._pairs)
        if plan.gaussian:
            self._classes = plan.class_sample(sources, self._view, self._classes, paired)

    def _start(self, plan: Plan, measured: Any, reference: Any) -> None:
        self._pairs = self._classes = self._pair_means = None
        self._one_view, self._reading = reference is None, plan.reading
        self._view = plan.reference_view(measured, reference)

    def _check_continues(self, plan: Plan, reference: Any) -> None:
        if plan.reading != self._reading:
            raise ValueError("the rule, space or kind of a part changed between batches: call fit")
        if (reference is None) != self._one_view:
            raise ValueError("reference must be given with every batch, or with none")

    def _solve(self, plan: Plan, pairs: Sample | None, classes: Sample | Labelled) -> Self:
        """The model of these samples. There are no ``pairs`` if the bridge is frozen."""
        if not (classes or plan.frozen_classifier):
            raise UnsolvableError(
                "no row has a label: the classifier requires y to be passed, but the target y is "
                "None. Give y or labelled, or wrap a fitted classifier in sklearn's FrozenEstimator"
            )
        bridge: Any = plan.bridge if pairs is None else self._fit_bridge(plan.bridge, pairs)
        self.bridge_, self.rule_, self.space_ = bridge, plan.rule, plan.space
        self._front = Chain()  # to the classifier's space, which the channel rule never enters
        if plan.rule != "channel":
            self._front = (
                Chain(bridge._solution.to_estimated_u()) if plan.canonical else bridge._estimate
            )
        if plan.frozen_classifier:
            self.classifier_ = checked_frozen(plan, bridge, self._view)
        else:
            self.classifier_ = trained(plan, bridge, self._front, classes, self._view)
        self.classes_ = np.asarray(self.classifier_.classes_)
        self.channel_ridge_: tuple[Any, Any] | None = None
        self._channel: Canonical | None = None
        self._discriminant: Discriminant | None = None
        if plan.rule == "channel":
            self._channel, self.channel_ridge_ = channel_of(bridge, self.channel_ridge)
            model = self.classifier_._model
            self._discriminant = self._channel.channel_discriminant(model, plan.canonical)
        return self

    def _fit_bridge(self, template: Bridge, pairs: Sample) -> Bridge:
        bridge = clone(template)._solve(pairs)
        bridge._flat = False
        bridge._share_inputs(self, self._view.names, self._view.images)
        return bridge

    def _choices(self) -> dict[str, Any]:
        plan = self._plan()
        choices: dict[str, Any] = {"rule": self.rule_, "space": self.space_}
        if not plan.frozen_bridge:
            choices["bridge"] = self.bridge_.resolved()
        if not plan.frozen_classifier and isinstance(self.classifier_, Classifier):
            choices["classifier"] = self.classifier_.resolved()
        return choices | ({"channel_ridge": self.channel_ridge_} if self.channel_ridge_ else {})

    def _working_width(self) -> int:
        space = 0 if self._discriminant else self._front.steps[-1].matrix.shape[1]
        return max(len(self.classes_), space)

    def _for_other_library(self, rows: Rows) -> Any:
        names = getattr(self.classifier_, "feature_names_in_", None)
        return framed(self._front.finite(rows), names)

    def _best(self, rows: Rows) -> Array:
        if self._discriminant:
            return self._discriminant.best(rows)
        return self.classifier_._best(self._front(rows))

    def _labels(self, rows: Rows) -> Array:
        if is_native(self.classifier_):
            return super()._labels(rows)
        predictions = self.classifier_.predict(self._for_other_library(rows))
        return np.asarray(predictions, self.classes_.dtype)

    def _probabilities(self, rows: Rows) -> Array:
        if self._discriminant:
            return probabilities(self._discriminant.scores(rows))
        if is_native(self.classifier_):
            return self.classifier_._probabilities(self._front(rows))
        return np.asarray(self.classifier_.predict_proba(self._for_other_library(rows)))

    def predict(self, measured: Any) -> Array:
        """The class of each measured row."""
        return super().predict(measured)

    @available_if(lambda self: self.classifier is None or hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, measured: Any) -> Array:
        """The probability of each class, (rows, classes), in the order of ``classes_``."""
        return super().predict_proba(measured)


def is_native(classifier: Any) -> bool:
    """Whether a fitted classifier is ours throughout, so that it predicts its most probable class."""
    if isinstance(classifier, CrossClassifier):
        return is_native(classifier.classifier_)
    return isinstance(classifier, Classifier)
