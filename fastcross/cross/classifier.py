"""Cross classification: a classifier of the reference view, used on measured rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if

from fastcross.bridges.linear import LMMSE
from fastcross.classifiers.base import Classifier
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.calibration import best_temperature, tempered
from fastcross.cross.estimator import CrossEstimator, Labelled, check_joined, read_batch
from fastcross.cross.rule import CrossModel, CrossSample, Rule
from fastcross.cross.rules import choose_rule, default_classifier, default_student
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.data.incomplete import Lacks, Piece, pieces_of
from fastcross.data.labels import check_declared
from fastcross.data.pairing import aligned
from fastcross.estimator import from_model
from fastcross.gaps import Familiars, GapsParameter, familiar_of, taking_gaps
from fastcross.linalg.filling import Familiar
from fastcross.linalg.screening import Outliers, Screening
from fastcross.part import Part
from fastcross.runtime.blas import serial_blas


def _classifier_has(method: str) -> Callable[["CrossClassifier"], bool]:
    def has(self: "CrossClassifier") -> bool:
        fitted_rule = getattr(vars(self).get("model_"), "rule", None)  # spares cloning the parts
        return bool((fitted_rule or self.solver()).answers(method))

    return has


def _of_rule(field: str, name: str, rule: str) -> Any:
    """As `from_model`, for an attribute that this ``rule`` has and some others lack."""
    fitted = from_model(field)

    def read(self: "CrossClassifier") -> Any:
        try:
            return fitted.fget(self)
        except AttributeError as error:
            if error.name != field:
                raise
            raise AttributeError(
                f"a model of rule={self.rule_!r} has no {name}: fit one with rule={rule!r}"
            ) from None

    return property(read)


class CrossClassifier(Classifier, CrossEstimator):
    """Classify rows of one view with what is known of the classes in another.

    The *reference* view is the one in which the classes are known, and the *measured* view is the
    one that arrives. Pairs, which show one sample in both views, join the two and need no labels.
    The defaults need no tuning and no scaling.

    Parameters
    ----------
    bridge : regressor, default=None
        What estimates the reference view from the measured one: `LMMSE`, `CCA`, `GridBridge`, or
        any scikit-learn regressor or pipeline. None is `LMMSE` under the rules that use a bridge.
        Wrap a fitted one in scikit-learn's ``FrozenEstimator`` to keep it as it is.
    classifier : classifier, default=None
        The classifier of the reference view. A fitted one, wrapped in ``FrozenEstimator``, needs no
        labels. None is `QuadraticClassifier` behind a bridge, `KernelRidgeClassifier` for
        "pseudo-label", and a blend for "ensemble".
    rule : {"auto", "ensemble", "pseudo-label", "channel", "estimate", "refit"}, default="auto"
        How a measured row is classified.

        - "ensemble" blends several models, by how well they classify held-out pairs.
        - "pseudo-label" lets the classifier label the pairs, and trains `student` on their measured
          rows.
        - "channel" carries each Gaussian class into the measured view, with the noise that the
          pairs show.
        - "estimate" gives the bridge's estimate to the classifier.
        - "refit" trains the classifier on the estimates of the labelled pairs.

        "auto" is "ensemble", unless you give a `bridge`, an unfrozen `classifier`, a
        `channel_ridge` or a `temperature`. It is then "channel" for the quadratic and linear
        classifiers behind `LMMSE` or `CCA`, and otherwise "estimate".
    space : {"auto", "reference", "canonical"}, default="auto"
        Whether the classifier works on the reference features or on the variates of a `CCA`. "auto"
        is "canonical" with `CCA`, unless the classifier is frozen.
    channel_ridge : "auto", float, array-like or tuple of (measured, reference), default="auto"
        For "channel" with `LMMSE`: the ridges on the noise covariance, and on the regression of the
        measured view on the reference. "auto" takes the bridge's ridge if that is given, and
        otherwise chooses.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values in either view. "auto" finds gross
        outliers, unless a part is given its ridge or its own `outliers`. ``()`` keeps every row.
    student : classifier, default=None
        For "pseudo-label": what learns from the measured rows. None is a copy of `classifier`, or
        `KernelRidgeClassifier` if that is frozen or not given.
    settings : "auto" or dict, default="auto"
        For "ensemble": the scales, ridges and weights of an earlier fit, as `resolved` gives them.
    temperature : "auto" or float, default="auto"
        For "channel": divides the log probabilities, and changes no prediction. "auto" calibrates
        them on held-out pairs if the rule and all ridges are "auto" and the bridge is an `LMMSE`.
        Otherwise it is 1.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.
    directions : "auto", int or None, default="auto"
        For "channel" with many classes of few rows: how many directions of its own each class
        keeps, which bounds the model's size. None keeps all. "auto" is up to 16 if the classifier
        chooses its ridge, and otherwise None. Where leave-one-out could change the classes, as with
        labelled pairs, all are kept.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    rule_ : str
        The rule in use.
    space_ : str
        The space in use.
    members_ : dict of str to float
        Each member's share of the vote. Only for "ensemble".
    bridge_ : regressor
        The fitted bridge, under the rules that use one.
    classifier_ : classifier or None
        The fitted classifier, under the rules that use a bridge.
    student_ : classifier
        The fitted student. Only for "pseudo-label".
    channel_ridge_ : tuple of (measured, reference) or None
        The ridges in use, for "channel" with `LMMSE`.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the pairs that were left out.
    labelled_outliers_ : ndarray of shape (n_labelled_outliers,)
        The indices of the `labelled` rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    CrossRegressor : Predict numbers instead of classes.
    CrossMatcher : Find an individual in a gallery.
    forecast : The error to expect, without labelled measured rows.
    leave_one_out : The held-out error, given labelled pairs.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, for the "estimate" rule.

    Examples
    --------
    Half of the wines are labelled, but only in the reference view. The other half are
    unlabelled pairs. No measured row has a label.

    >>> from sklearn.datasets import load_wine
    >>> from fastcross import CrossClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> measured, reference = X[:, :6], X[:, 6:]
    >>> model = CrossClassifier().fit(
    ...     measured[1::2], reference=reference[1::2], labelled=(reference[::2], y[::2])
    ... )
    >>> model.score(measured[::2], y[::2]) > 0.75
    True

    With labelled pairs, and the parts named:

    >>> from fastcross import CCA, LinearClassifier
    >>> model = CrossClassifier(CCA(2), LinearClassifier()).fit(measured, y, reference=reference)
    >>> model.rule_, model.space_
    ('channel', 'canonical')
    """

    __metadata_request__partial_fit: ClassVar = {
        "reference": True,
        "groups": True,
        "labelled": True,
        "measured": UNUSED,
    }
    __metadata_request__predict_proba: ClassVar = {"measured": UNUSED}
    __metadata_request__predict_log_proba: ClassVar = __metadata_request__predict_proba
    __metadata_request__decision_function: ClassVar = __metadata_request__predict_proba

    model_: CrossModel
    bridge_ = _of_rule("fitted_bridge", "bridge_", "channel")
    classifier_ = _of_rule("fitted_classifier", "classifier_", "channel")
    rule_, space_ = from_model("rule_name"), from_model("space")
    channel_ridge_ = _of_rule("channel_ridge", "channel_ridge_", "channel")
    members_ = _of_rule("members", "members_", "ensemble")
    student_ = _of_rule("fitted_student", "student_", "pseudo-label")

    def __init__(
        self, bridge: BaseEstimator | None = None, classifier: BaseEstimator | None = None,
        rule: str = "auto", space: str = "auto", *,
        channel_ridge: ArrayLike | tuple[ArrayLike, ArrayLike] = "auto", outliers: Outliers = "auto",
        student: BaseEstimator | None = None, settings: Mapping[str, Any] | Literal["auto"] = "auto",
        temperature: float | Literal["auto"] = "auto",
        gaps: GapsParameter = "auto", directions: int | Literal["auto"] | None = "auto",
    ) -> None:  # fmt: skip
        self.bridge = bridge
        self.classifier = classifier
        self.rule = rule
        self.space = space
        self.channel_ridge = channel_ridge
        self.outliers = outliers
        self.student = student
        self.settings = settings
        self.temperature = temperature
        self.gaps = gaps
        self.directions = directions

    def _default_parts(self) -> dict[str, BaseEstimator | None]:
        return {
            "bridge": LMMSE(),
            "classifier": default_classifier(self.rule),
            "student": clone(default_student(self.classifier), safe=False),
        }

    def _parts(self) -> Sequence[Part]:
        rule = self.solver()
        return rule.bridge, rule.classifier

    def solver(self) -> Rule[Any]:
        """What the parameters mean."""
        return choose_rule(
            self.bridge,
            self.classifier,
            self.rule,
            self.space,
            self.channel_ridge,
            self.student,
            self.settings,
            self.temperature,
            self.directions,
        )

    @property
    def calibrates(self) -> bool:
        """Whether it is a channel that was left to choose everything, and so its temperature too."""
        rule = self.solver()
        chooses = rule.bridge.automatic and (rule.classifier.automatic or rule.classifier.frozen)
        parameters = self.rule, self.channel_ridge, self.temperature
        left = all(isinstance(value, str) and value == "auto" for value in parameters)
        return left and chooses and rule.name == "channel" and rule.bridge.is_a(LMMSE)

    @property
    def automatic(self) -> bool:
        return self.solver().automatic

    def fit(
        self,
        measured: Data,
        y: Data = None,
        *,
        reference: Data = None,
        labelled: Labelled | None = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn how the views are related from pairs, and the classes from labelled rows.

        The labels may come from `y`, from `labelled`, from both, or from a frozen classifier.
        Frames and Series are paired by their index, and arrays by position.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples,), default=None
            The labels of the pairs. None, NaN or NA leaves a pair unlabelled.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view of the pairs. A frozen bridge needs none. Given only `measured` and
            `y`, the two views are taken to be the same.
        labelled : tuple of (rows, labels), default=None
            More labelled rows of the reference view, which have no measured view. Their shapes are
            (n_labelled, n_reference_features) and (n_labelled,).
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts. Each `labelled` row counts once.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(measured, y, reference, labelled, groups, sample_weight, partial=False)

    @available_if(lambda self: self.solver().streams)
    def partial_fit(
        self, measured: Data, y: Data = None, classes: Data = None, *, reference: Data = None,
        labelled: Labelled | None = None, groups: Data = None, sample_weight: Data = None,
    ) -> Self:  # fmt: skip
        """Add a batch, with or without labels. Any split into batches gives the result of one `fit`.

        Behind a bridge, the method exists only if each part is frozen or is fastcross's own, the
        classifier a Gaussian one. "pseudo-label" does not have it.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples,), default=None
            The labels of the pairs. None, NaN or NA leaves a pair unlabelled.
        classes : array-like of shape (n_classes,), default=None
            If given, a label that is not among them is refused. A later batch may otherwise bring a
            new class.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view of the pairs. A frozen bridge needs none. Given only `measured` and
            `y`, the two views are taken to be the same.
        labelled : tuple of (rows, labels), default=None
            More labelled rows of the reference view, which have no measured view. Their shapes are
            (n_labelled, n_reference_features) and (n_labelled,).
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts. Each `labelled` row counts once.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(
            measured, y, reference, labelled, groups, sample_weight, partial=True, classes=classes
        )

    @taking_gaps
    def _learn(
        self, measured: Data, y: Data, reference: Data, labelled: Labelled | None, groups: Data,
        sample_weight: Data, partial: bool, classes: Data = None,
    ) -> Self:  # fmt: skip
        rule, earlier = self.solver(), self._earlier_sample() if partial else None
        measured, y, reference, groups, sample_weight = aligned(
            measured=measured, y=y, reference=reference, groups=groups, sample_weight=sample_weight
        )
        _check_reference_is_given(rule, y, reference, labelled)
        with self._fitting():
            rows = self._training_rows(measured, bool(earlier))
            if earlier:
                _check_continues(earlier, rule, reference)
                schemas = earlier.schemas
            else:
                schemas = self.schema_, rule.bridge.reference_schema(self.schema_, rows, reference)
            empty = rule.start(schemas, reference is None)
            if not rule.uses_labels:
                y = labelled = None
            batch = read_batch(
                schemas,
                rows,
                y,
                reference,
                labelled,
                groups,
                self._labels,
                sample_weight=sample_weight,
            )
            for given in batch.labels, batch.labelled[1] if batch.labelled else None:
                if given is not None:
                    check_declared(given, classes)
            extra = batch.labelled[0] if batch.labelled else None
            with (
                Inputs(measured=rows, reference=batch.reference, labelled=extra),
                serial_blas(),
                self._solving(partial),
            ):
                widths = [schema.width for schema in schemas]
                batches, earlier, screening = self._admitted(batch, widths, earlier)
                sample = reduce(rule.gather, batches, earlier or empty)
                self.sample_ = rule.with_subsets(sample, screening) if screening else sample
                self.labelled_outliers_ = (screening or Screening()).labelled_outliers
                self.model_ = rule.solve(self.sample_)
                self.sample_ = self.model_.sample
                if screening and isinstance(self.model_, BridgedModel) and self.calibrates:
                    temperature = best_temperature(self.model_, self.resolved().solver(), screening)
                    self.model_ = tempered(self.model_, temperature)
                kept = screening or getattr(self.sample_, "pairs", None) or self._gaps
                if not kept and isinstance(rows, np.ndarray):  # a frozen or foreign bridge has none
                    self._familiar = Familiar((rows[:: len(rows) // 1024 + 1].copy(),)), None
        return self

    def _sorted(self, batch: Batch, lacks: Lacks, first: tuple[int, int]) -> list[Piece]:
        return pieces_of(batch, lacks, first, self.solver().takes_labelled)

    def _learns_from_measured(self) -> bool:
        return (rule := self.solver()).teaches or not rule.takes_labelled

    def _kept_rows(self) -> Familiars:
        pairs = getattr(self.sample_, "pairs", None)
        return (
            familiar_of(pairs) if pairs and "screening_" not in vars(self) else super()._kept_rows()
        )

    def _choices(self) -> dict[str, object]:
        return clone(self.model_.choices, safe=False)

    def predict(self, measured: Data) -> Array:
        """Predict the class of each measured row.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self._answer("predictions", measured)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, measured: Data) -> Array:
        """Return the probability of each class for each measured row.

        The method exists only if the classifier that answers has probabilities.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. Each row sums to 1.
        """
        return self._answer("probabilities", measured)

    @available_if(_classifier_has("predict_proba"))
    def predict_log_proba(self, measured: Data) -> Array:
        """Return the logarithm of `predict_proba`.

        For Gaussian classes it stays finite where that underflows.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, in the order of `classes_`.
        """
        return self._answer("log_probabilities", measured)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, measured: Data) -> Array:
        """Score each class for each measured row, as the classifier that answers does.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Higher for a likelier class. With two classes, the score of the second.
        """
        return self._answer("decisions", measured)

    @available_if(_classifier_has("score_samples"))
    def score_samples(self, measured: Data) -> Array:
        """Say how much each measured row is like some known class.

        Probabilities share out the known classes, however strange the row. To abstain on strange
        rows, set a threshold on this score from rows that you trust. Only "ensemble" has it.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``-log(1 + d**2)``, for the Mahalanobis distance d to the nearest class. The higher, the
            more familiar.
        """
        return self._answer("familiarity", measured)


def _check_reference_is_given(rule: Rule[Any], y: Data, reference: Data, labelled: Data) -> None:
    if reference is not None:
        return
    if math.prod(shape := getattr(y, "shape", ())[1:]) > 1:
        raise ValueError(
            f"y should be a 1d array of labels, but its rows have shape {shape}: "
            "pass the other view as reference="
        )
    check_joined(rule.bridge, rule.classifier, reference, labelled, "classifier")


def _check_continues(sample: CrossSample, rule: Rule[Any], reference: Data) -> None:
    if rule.sample_kind != sample.rule.sample_kind:
        raise ValueError("the rule, space or kind of a part changed between batches: call fit")
    if (reference is None) != sample.one_view:
        raise ValueError("reference must be given with every batch, or with none")
