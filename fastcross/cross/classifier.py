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
from fastcross.runtime.blas import blas_for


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

    return property(read, doc=fitted.__doc__)


class CrossClassifier(Classifier, CrossEstimator):
    """Classify measured rows with what is known of the classes in the reference view.

    Parameters
    ----------
    bridge : `LMMSE` (the default), `CCA`, `GridBridge`, or any scikit-learn regressor or pipeline
        Wrap a fitted one in scikit-learn's ``FrozenEstimator`` to keep it as it is.
    classifier : any classifier
        A fitted one, wrapped in ``FrozenEstimator``, needs no labels. Behind a bridge the default is
        `QuadraticClassifier`.
    rule : "auto", "ensemble", "pseudo-label", "channel", "estimate" or "refit"
        "ensemble" blends several of our own models, by how well they classify held-out pairs.
        "pseudo-label" lets the classifier label the pairs, and trains a ``student`` on their measured
        rows. "channel" carries each Gaussian class into the measured view, with the noise that the
        pairs show. "estimate" classifies the estimated reference row. "refit" trains the classifier on
        the estimates of the labelled pairs. "auto" is "ensemble", unless you name a bridge or an
        unfrozen classifier: it is then "channel" for the quadratic and linear classifiers behind
        `LMMSE` or `CCA`, else "estimate".
    space : "auto", "reference" or "canonical"
        Where the classifier works. "auto" is "canonical" with CCA, unless the classifier is frozen.
    channel_ridge : "auto", or a ridge as for `CCA`
        For the channel rule with LMMSE: (measured, reference) regularise the noise covariance and
        the regression of measured on reference. "auto" takes the bridge's ridge where that is
        given, and otherwise chooses.
    outliers : "auto", or a list of rows of either view
        Training rows to leave out. "auto" finds gross ones, unless a part is given its ridge or its
        own ``outliers``; () keeps all.
    student : any classifier, for "pseudo-label"
        By default one like ``classifier``, or `KernelRidgeClassifier` if that is frozen or not given.
    settings : "auto", or those of `resolved`, for "ensemble"
        A dict of all the scales, ridges and weights that an earlier fit chose.
    temperature : "auto" or a number, for "channel"
        It divides the log probabilities, and changes no prediction. "auto" calibrates them on held-out
        pairs if the rule and all ridges are "auto" and the bridge is an `LMMSE`; otherwise it is 1.
    gaps : as for `QuadraticClassifier`

    Attributes
    ----------
    classes_, rule_, space_
    members_ : of the ensemble, each member's name and its share of the vote
    bridge_, classifier_, student_, channel_ridge_ : of the rules that have them
    outliers_, labelled_outliers_ : the indices of the pairs, and of the ``labelled`` rows, left out
    """

    __metadata_request__partial_fit: ClassVar = {
        "reference": True,
        "groups": True,
        "labelled": True,
        "measured": UNUSED,
    }
    __metadata_request__predict: ClassVar = {"measured": UNUSED}
    __metadata_request__predict_proba: ClassVar = __metadata_request__predict
    __metadata_request__predict_log_proba: ClassVar = __metadata_request__predict
    __metadata_request__decision_function: ClassVar = __metadata_request__predict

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
        gaps: GapsParameter = "auto",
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
        """Learn the bridge from pairs, and the classes from labelled rows.

        Parameters
        ----------
        measured, reference : the pairs
            A frozen bridge needs no ``reference``. Given only ``measured`` and ``y``, the two views
            are the same.
        y : the labels of the pairs, optional
            None, NaN or NA leaves a pair unlabelled.
        labelled : (reference rows, labels), optional
            More labelled rows, which have no measured view.
        groups : a name for each pair, optional
            "auto" holds out together the pairs that share one, and copies, which it finds by itself.
        sample_weight : how many times each pair counts, optional
            Each ``labelled`` row counts once.
        """
        return self._learn(measured, y, reference, labelled, groups, sample_weight, partial=False)

    @available_if(lambda self: self.solver().streams)
    def partial_fit(
        self, measured: Data, y: Data = None, classes: Data = None, *, reference: Data = None,
        labelled: Labelled | None = None, groups: Data = None, sample_weight: Data = None,
    ) -> Self:  # fmt: skip
        """Add a batch, with or without labels. Any split into batches gives the result of one `fit`.

        The bridge must be ours or frozen, and the classifier a Gaussian one of ours or frozen.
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
                blas_for(batch.size),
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
        """The class of each measured row."""
        return self._answer("predictions", measured)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, measured: Data) -> Array:
        """The probability of each class, (rows, classes), in the order of ``classes_``."""
        return self._answer("probabilities", measured)

    @available_if(_classifier_has("predict_proba"))
    def predict_log_proba(self, measured: Data) -> Array:
        """The logarithm of `predict_proba`. For Gaussian classes it stays finite where that underflows."""
        return self._answer("log_probabilities", measured)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, measured: Data) -> Array:
        """The classifier's own scores: higher for a likelier class, and (rows,) for two classes."""
        return self._answer("decisions", measured)

    @available_if(_classifier_has("score_samples"))
    def score_samples(self, measured: Data) -> Array:
        """How much each measured row is like a known class: the higher, the more familiar.

        It is -ln(1 + d²), for the Mahalanobis distance d to the nearest class of the pairs.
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
