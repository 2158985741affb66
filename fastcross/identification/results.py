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
    task : {"verification", "open set"}
        What was tested.
    thresholds : ndarray of shape (n_thresholds,)
        The thresholds, in rising order.
    false_accept_rate : ndarray of shape (n_thresholds,)
        The rate of false accepts at each.
    true_accept_rate : ndarray of shape (n_thresholds,)
        The rate of true accepts at each.
    equal_error_rate : float
        The rate at which false accepts are as common as misses, by interpolation.
    area : float
        The area under the curve.

    See Also
    --------
    Identification : Has one as `verification`, and one as `open_set`.
    CrossMatcher.search : Takes a threshold.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossMatcher, evaluate_gallery
    >>> rng = np.random.default_rng(0)
    >>> photos = rng.normal(size=(60, 12, 10))
    >>> sketches = 0.6 * photos + rng.normal(0, 0.5, photos.shape)
    >>> matcher = CrossMatcher().fit(sketches[:30], photos[:30])
    >>> tradeoff = evaluate_gallery(matcher, sketches[30:], photos[30:]).open_set
    >>> tradeoff.true_accepts(0.05)
    1.0
    >>> matcher = matcher.enroll(photos[31:])
    >>> matcher.search(sketches[30:32], threshold=tradeoff.threshold(0.05), nobody=-1)[1].tolist()
    [[-1], [0]]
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
        false, true = self.false_accept_rate, self.true_accept_rate
        return float(np.interp(1, false + true, false))

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_accept_rate, self.false_accept_rate))

    def _index(self, rate: float) -> int:
        if not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= 1:
            raise ValueError(f"false_accept_rate must be a number from 0 to 1, not {rate!r}")
        return int(np.searchsorted(self.false_accept_rate, float(rate), "right")) - 1

    def threshold(self, false_accept_rate: float) -> float:
        """Return the highest threshold at which false accepts were no more common than this.

        Parameters
        ----------
        false_accept_rate : float
            The highest rate of false accepts to allow, from 0 to 1.

        Returns
        -------
        float
            The threshold, on the scale of the matcher's scores.
        """
        return float(self.thresholds[self._index(false_accept_rate)])

    def true_accepts(self, false_accept_rate: float) -> float:
        """Return the rate of true accepts at the threshold for this rate of false ones.

        Parameters
        ----------
        false_accept_rate : float
            The highest rate of false accepts to allow, from 0 to 1.

        Returns
        -------
        float
            The rate, from 0 to 1.
        """
        return float(self.true_accept_rate[self._index(false_accept_rate)])

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the ROC curve.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        label : str, default=None
            The curve's name in the legend, for drawing several on the same axes.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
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
    """How well probes found their identities.

    The last four attributes are computed when first asked for, and need the protocol "folds" or
    `evaluate_gallery`.

    Attributes
    ----------
    protocol : str
        How the probes were tested.
    ranks : ndarray of shape (n_probes,)
        For each probe whose identity is in the gallery, the number of identities that match at
        least as well as its own. So 1 is best, and ties count against the probe.
    rows : ndarray of shape (n_probes,)
        The row of the input that each rank belongs to.
    cmc : ndarray of shape (gallery_size,)
        The cumulative match curve: ``cmc[k - 1]`` is the share of probes at rank k or better.
    gallery_sizes : ndarray of shape (n_probes,)
        The number of identities that each probe was searched among. Rates from galleries of
        different sizes do not compare.
    gallery_size : int
        The largest of those.
    chance : float
        The rank-1 rate of a guess.
    shuffled : Identification or None
        Under "training-gallery", the same evaluation of shuffled pairs, which shows the leak.
    average_precisions : ndarray of shape (n_scored,)
        That of each probe that has a relevant entry: one of its label, or without labels one of its
        identity.
    mean_average_precision : float
        Their mean.
    verification : Tradeoff
        For the question whether a probe is who it claims to be. Each probe claims every identity of
        its gallery.
    open_set : Tradeoff
        For a search that may answer "nobody". A true accept names the right identity at rank 1, and
        a false one names anyone for a stranger. If no probe is a stranger, each stands in for one,
        with its own identity taken out of the gallery.

    See Also
    --------
    evaluate_identification : Returns this.
    evaluate_gallery : Returns this for a fitted matcher.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossMatcher, GridBridge, evaluate_identification
    >>> rng = np.random.default_rng(0)
    >>> photos = rng.normal(size=(60, 12, 10))
    >>> sketches = 0.6 * photos + rng.normal(0, 0.5, photos.shape)
    >>> result = evaluate_identification(CrossMatcher(GridBridge()), sketches, photos, cv=3)
    >>> result.rank(1), result.gallery_size, round(result.chance, 2)
    (1.0, 20, 0.05)
    """

    protocol: str
    ranks: Array
    rows: Array
    gallery_sizes: Array
    shuffled: "Identification | None" = None
    _trials: tuple[Trial, ...] = ()

    @property
    def gallery_size(self) -> int:
        return int(self.gallery_sizes.max())

    @property
    def chance(self) -> float:
        return float(np.mean(1 / self.gallery_sizes))

    @property
    def cmc(self) -> Array:
        return np.bincount(self.ranks - 1, minlength=self.gallery_size).cumsum() / len(self.ranks)

    def rank(self, k: int = 1) -> float:
        """Return the share of the probes at rank k or better.

        Parameters
        ----------
        k : int, default=1
            The rank.

        Returns
        -------
        float
            The share, from 0 to 1.
        """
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
        trials = self._with_rivals("verification")
        genuine = np.concatenate([trial.genuine for trial in trials])
        scores = _distinct(genuine, *(trial.rivals for trial in trials))
        counts, claims = zip(*(trial.impostors(scores) for trial in trials), strict=True)
        false_rates = np.sum(counts, axis=0) / sum(claims)
        return Tradeoff.of("verification", scores, false_rates, _rates(genuine, scores))

    @cached_property
    def open_set(self) -> Tradeoff:
        trials = self._with_rivals("open-set search")
        found = np.concatenate([np.where(t.ranks == 1, t.genuine, np.inf) for t in trials])
        alarms = np.concatenate([trial.rivals[trial.indices < 0] for trial in trials])
        alarms = alarms if len(alarms) else np.concatenate([trial.rivals for trial in trials])
        scores = _distinct(found, alarms)
        return Tradeoff.of("open set", scores, _rates(alarms, scores), _rates(found, scores))

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the cumulative match curve.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        label : str, default=None
            The curve's name in the legend, for drawing several on the same axes.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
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
