"""What a rule of cross classification is: what it keeps of rows, how it solves, and its routes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from fastcross.bridges.part import BridgePart, Schemas
from fastcross.classifiers.fold_scores import Scorer
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.part import ClassifierPart
from fastcross.classifiers.subspaces import Familiarity
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.screening import Screening
from fastcross.runtime.records import Record, stored_tuple

NO_LABELS = (
    "no row has a label: the classifier requires y to be passed, but the target y is None. Give y or "
    "labelled, or wrap a fitted classifier in sklearn's FrozenEstimator"
)


@stored_tuple
class HeldOutPairs(NamedTuple):
    """Held-out probabilities of some pairs, beside the best guess at their true classes."""

    probabilities: Array  # (pairs, classes), from the measured view alone
    targets: Array  # the same from the label, or else from both views
    known: Array  # whether the pair has a label
    groups: Array  # pairs that share a code are not independent
    hashes: Array  # of their measured rows


class Route(NamedTuple):
    """A way to leave-one-out by downdates. The two texts make a row of the manual's table."""

    covers: str
    downdate: str
    applies: Callable[[Any], bool]  # to a model
    scorer: Callable[[Any, Batch], Scorer]  # may raise `NoDowndateError` for the data at hand


@dataclass(frozen=True, eq=False)
class CrossSample(Record):
    """What a rule has kept of the batches so far. Each rule adds fields."""

    rule: "Rule[Any]"  # that gathered it
    schemas: Schemas
    one_view: bool  # whether the batches came without a reference view


Kept = TypeVar("Kept", bound=CrossSample)


@dataclass(frozen=True, eq=False)
class Rule(Record, Generic[Kept]):
    """A `CrossClassifier`'s parameters, checked, with the defaults filled in."""

    name: ClassVar[str]
    routes: ClassVar[tuple[Route, ...]] = ()
    takes_labelled: ClassVar[bool] = True  # reference rows that have no measured view
    teaches: ClassVar[bool] = False  # whether the labels of some pairs give targets to the others

    bridge: BridgePart
    classifier: ClassifierPart
    space: str
    channel_ridge: object

    def check(self) -> None:
        """Refuse parts that this rule cannot use."""

    def answers(self, method: str) -> bool:
        """Whether a `CrossClassifier` under this rule has the named method."""
        return method != "score_samples" and hasattr(self.classifier.estimator, method)

    def start(self, schemas: Schemas, one_view: bool) -> Kept:
        """The sample of no rows."""
        raise NotImplementedError

    def gather(self, earlier: Kept, batch: Batch) -> Kept:
        """The sample with one more batch, whose pairs may all have been set aside as outliers."""
        raise NotImplementedError

    def with_subsets(self, sample: Kept, screening: Screening) -> Kept:
        """The sample with the screening's subsets, on which the parts choose what is "auto"."""
        return sample

    def solve(self, sample: Kept) -> "CrossModel":
        raise NotImplementedError

    def refit(self, whole: Any, fold: TrainingFold) -> "CrossModel":
        """The model of a fold, given that of all the rows."""
        raise NotImplementedError

    @property
    def streams(self) -> bool:
        """Whether its sample stays small, so that it can learn by batches."""
        raise NotImplementedError

    @property
    def solves_samples(self) -> bool:
        """Whether `refit` is quicker than a call of ``fit``."""
        raise NotImplementedError

    @property
    def sample_kind(self) -> tuple[object, ...]:
        """All that decides what is kept of the rows. It must not change between batches."""
        raise NotImplementedError

    @property
    def automatic(self) -> bool:
        """Whether it chooses anything on held-out rows."""
        return self.bridge.automatic or self.classifier.automatic

    @property
    def uses_labels(self) -> bool:
        return not self.classifier.frozen

    @property
    def canonical(self) -> bool:
        return self.space == "canonical"


class CrossModel(ClassifierModel):
    """A classifier of measured rows, as a rule has solved it."""

    rule: Rule[Any]
    sample: CrossSample
    familiarity: Familiarity

    @cached_property
    def choices(self) -> dict[str, Any]:
        """The parameters of a `CrossClassifier` that leave nothing to "auto"."""
        return {"rule": self.rule.name, "space": self.rule.space}

    @cached_property
    def rule_name(self) -> str:
        return self.rule.name

    @cached_property
    def space(self) -> str:
        return self.rule.space
