"""What an evaluation of identification returns."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastcross.data.arrays import Array
from fastcross.identification.trials import Trial
from fastcross.runtime.checks import check_count
from fastcross.runtime.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff(Record):
    """True against false accepts, when a score at or below a threshold is accepted.

    Attributes
    ----------
    thresholds, false_accept_rate, true_accept_rate : rising arrays of one length
    """

    task: str
    thresholds: Array
    false_accept_rate: Array
    true_accept_rate: Array

    @classmethod
    def of(cls, task: str, scores: Array, false_rates: Array, true_rates: Array) -> "Tradeoff":
        """From the rates below, and at, each of some rising scores."""
        thresholds = np.array([np.nextafter(scores, -np.inf), scores])
        thresholds, false, true = (rows.T.ravel() for rows in (thresholds, false_rates, true_rates))
        false = np.minimum.accumulate(false[::-1])[::-1]  # scores a rounding apart overlap
        thresholds = np.r_[-np.inf, thresholds, np.inf]
        return cls(task, thresholds, np.r_[0, false, 1], np.r_[0, true, true[-1]])

    @property
    def equal_error_rate(self) -> float:
        """The rate at which false accepts are as common as misses, by interpolation."""
        false, true = self.false_accept_rate, self.true_accept_rate
        return float(np.interp(1, false + true, false))

    @property
    def area(self) -> float:
        """The area under the curve."""
        return float(np.trapezoid(self.true_accept_rate, self.false_accept_rate))

    def _index(self, rate: float) -> int:
        if not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= 1:
            raise ValueError(f"false_accept_rate must be a number from 0 to 1, not {rate!r}")
        return int(np.searchsorted(self.false_accept_rate, float(rate), "right")) - 1

    def threshold(self, false_accept_rate: float) -> float:
        """The highest threshold at which false accepts were no more common than this."""
        return float(self.thresholds[self._index(false_accept_rate)])

    def true_accepts(self, false_accept_rate: float) -> float:
        """The rate of true accepts at that threshold."""
        return float(self.true_accept_rate[self._index(false_accept_rate)])

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the ROC curve, and return its axes."""
        from fastcross.plots.identification import plot_tradeoff

        rates = self.false_accept_rate, self.true_accept_rate, self.equal_error_rate
        return plot_tradeoff(*rates, self.task if label is None else label, ax)

    def __repr__(self) -> str:
        return (
            f"Tradeoff({self.task}: equal error rate {self.equal_error_rate:.2%}, "
            f"{self.true_accepts(0.01):.1%} true accepts at 1% false)"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Record):
    """How well probes found their identities. Ties count against the probe.

    Attributes
    ----------
    ranks : from 1, for each probe whose identity is in the gallery
    rows : the row of the input that each rank belongs to
    gallery_sizes : the number of identities that each of these probes was searched among
    shuffled : under "training-gallery", the same evaluation of shuffled pairs; otherwise None
    """

    protocol: str
    ranks: Array
    rows: Array
    gallery_sizes: Array
    shuffled: "Identification | None" = None
    _trials: tuple[Trial, ...] = ()

    @property
    def gallery_size(self) -> int:
        """The number of identities in the gallery; where folds differ, in the largest."""
        return int(self.gallery_sizes.max())

    @property
    def chance(self) -> float:
        """The rank-1 rate of a guess."""
        return float(np.mean(1 / self.gallery_sizes))

    @property
    def cmc(self) -> Array:
        """The cumulative match curve: ``cmc[k - 1]`` is the share of probes at rank k or better."""
        return np.bincount(self.ranks - 1, minlength=self.gallery_size).cumsum() / len(self.ranks)

    def rank(self, k: int = 1) -> float:
        """The share of probes at rank k or better."""
        return float(np.mean(self.ranks <= check_count(k, "k")))

    def _scored(self, what: str) -> tuple[Trial, ...]:
        if not self._trials:
            raise ValueError(
                f"{what} compares scores across a gallery of unseen identities, which "
                f"protocol={self.protocol!r} does not give: use protocol='folds'"
            )
        return self._trials

    @cached_property
    def average_precisions(self) -> Array:
        """Of each probe that has an entry of its class, or without labels of its identity."""
        return np.concatenate([trial.average_precisions() for trial in self._scored("precision")])

    @property
    def mean_average_precision(self) -> float:
        if not len(self.average_precisions):
            raise ValueError("no probe has a label that the gallery has")
        return float(self.average_precisions.mean())

    def _with_rivals(self, what: str) -> tuple[Trial, ...]:
        trials = self._scored(what)
        if not any(np.isfinite(trial.rivals).any() for trial in trials):
            raise ValueError(f"{what} needs impostors, but there is only one identity")
        return trials

    @cached_property
    def verification(self) -> Tradeoff:
        """Is the probe who it claims to be? Each probe claims every identity of its gallery."""
        trials = self._with_rivals("verification")
        genuine = np.concatenate([trial.genuine for trial in trials])
        scores = _distinct(genuine, *(trial.rivals for trial in trials))
        counts, claims = zip(*(trial.impostors(scores) for trial in trials), strict=True)
        false_rates = np.sum(counts, axis=0) / sum(claims)
        return Tradeoff.of("verification", scores, false_rates, _rates(genuine, scores))

    @cached_property
    def open_set(self) -> Tradeoff:
        """Search that may answer "nobody". A true accept names the right identity at rank 1.

        A false accept names anyone for a stranger. If no probe is a stranger, each stands in for
        one, with its own identity taken out of the gallery.
        """
        trials = self._with_rivals("open-set search")
        found = np.concatenate([np.where(t.ranks == 1, t.genuine, np.inf) for t in trials])
        alarms = np.concatenate([trial.rivals[trial.indices < 0] for trial in trials])
        alarms = alarms if len(alarms) else np.concatenate([trial.rivals for trial in trials])
        scores = _distinct(found, alarms)
        return Tradeoff.of("open set", scores, _rates(alarms, scores), _rates(found, scores))

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the cumulative match curve, and return its axes."""
        from fastcross.plots.identification import plot_cmc

        shuffled = self.shuffled.cmc if self.shuffled else None
        return plot_cmc(self.cmc, shuffled, self.protocol if label is None else label, ax)

    def __repr__(self) -> str:
        text = (
            f"{self.protocol}: rank-1 {self.rank(1):.1%}, rank-5 {self.rank(5):.1%}, "
            f"chance {self.chance:.1%}; {len(self.ranks):,} probes, gallery of {self.gallery_size:,}"
        )
        if self.shuffled:
            text += f"; this protocol leaks: shuffled pairs get rank-1 {self.shuffled.rank(1):.1%}"
        return f"Identification({text})"


def _distinct(*parts: Array) -> Array:
    scores = np.unique(np.concatenate(parts))
    return scores[np.isfinite(scores)]


def _rates(scores: Array, thresholds: Array) -> Array:
    """The shares of the scores that are below, and at most, each threshold."""
    scores = np.sort(scores)
    counts = [scores.searchsorted(thresholds, side) for side in ("left", "right")]
    return np.array(counts) / len(scores)
