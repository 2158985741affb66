"""A blend: the softmax of a weighted sum of members' scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fastcross.classifiers.blend.examples import Examples
from fastcross.classifiers.blend.judge import Judge, Settings
from fastcross.classifiers.blend.members import Member, softened, typical_gap
from fastcross.classifiers.blend.pooling import Pool, log_softmax, tempered_loss
from fastcross.classifiers.blend.spectrum import Clip
from fastcross.classifiers.blend.unpaired import Unpaired
from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import as_array
from fastcross.kernels.projection import Map
from fastcross.kernels.radial import RadialMap
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.interpolation import interpolated
from fastcross.runtime.records import Record, stored_tuple

Candidates = dict[str, Sequence[Member]]  # by name
_CACHED_WEIGHTS = 4  # for each, a member holds a few square matrices


@stored_tuple
class Vote(NamedTuple):
    weight: float
    softening: float | None


def _tally(
    total: Array, votes: Iterable[tuple[Vote, Array]], unpaired: Unpaired | None,
    lost: Array | float = 0.0,
) -> Array:  # fmt: skip
    """``total`` plus each member's softened scores times the weight of its vote."""
    alone = None
    for index, (vote, scores) in enumerate(votes):
        scores = softened(scores, vote.softening)
        total += vote.weight * scores
        alone = scores if unpaired and index == unpaired.member else alone
    return total if unpaired is None or alone is None else unpaired.mended(total, alone, lost)


@dataclass(frozen=True, eq=False)
class Blend(ClassifierModel):
    """The fitted blend. Each map gives the scores of its votes' members, side by side."""

    classes: Array
    clip: Clip
    maps: tuple[Map, ...]
    votes: tuple[tuple[Vote, ...], ...]
    offsets: Array
    unpaired: Unpaired | None = None

    def _votes(self, clipped: Rows) -> Iterator[tuple[Vote, Array]]:
        classes = len(self.classes)
        for scores_of, votes in zip(self.maps, self.votes, strict=True):
            scores = np.asfortranarray(scores_of.finite(clipped))
            for index, vote in enumerate(votes):
                yield vote, scores[:, index * classes : (index + 1) * classes]

    def scores(self, rows: Rows) -> Array:
        total = np.empty((rows.shape[0], len(self.classes)), order="F")  # quick to sum by row
        total[:] = self.offsets
        total = _tally(total, self._votes(self.clip(rows)), self.unpaired)
        check_result(total if self.maps else as_array(rows))
        return total

    def probabilities(self, rows: Rows) -> Array:
        return probabilities(self.scores(rows))

    def log_probabilities(self, rows: Rows) -> Array:
        return log_softmax(self.scores(rows))

    def best(self, rows: Rows) -> Array:
        return self.scores(rows).argmax(axis=1)

    @property
    def working_width(self) -> int:
        return 20 * len(self.classes)


@dataclass(frozen=True, eq=False)
class Panel(Record):
    """The members that have a weight, with all that their downdates need."""

    members: tuple[Member, ...]
    votes: tuple[Vote, ...]
    offsets: Array
    unpaired: Unpaired | None = None

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        """The scores of training rows, each by the blend of the others; and which are stable."""
        results = [self._held_out(member, examples) for member in self.members]
        stable = np.all([np.ones(examples.count, bool), *(kept for _, kept in results)], axis=0)
        return self.tally(
            [scores for scores, _ in results], examples.weighted(examples.targets)
        ), stable

    @cached_property
    def _losing(self) -> Callable[[Member, float], Member]:
        return lru_cache(_CACHED_WEIGHTS)(lambda member, weight: member.losing(weight))

    def _held_out(self, member: Member, examples: Examples) -> tuple[Array, Array]:
        if examples.weights is None or type(member).losing is Member.losing:
            return member.held_out(examples)
        every = np.arange(examples.count)
        return interpolated(
            lambda weight, rows: self._losing(member, *weight).held_out(examples[every[rows]]),
            [examples.weights],
        )

    def tally(self, scores: Sequence[Array], lost: Array) -> Array:
        """The blend's scores from its members', in folds that have each ``lost`` a row's targets."""
        total = np.tile(self.offsets, (len(lost), 1))
        return _tally(total, zip(self.votes, scores, strict=True), self.unpaired, lost)

    def blend(self, classes: Array, clip: Clip) -> Blend:
        maps: list[Map] = []
        votes: list[tuple[Vote, ...]] = []
        unpaired = self.unpaired if self.unpaired and self.unpaired.surplus.min() <= 0 else None
        for member, vote in zip(self.members, self.votes, strict=True):
            if not (vote.weight or unpaired):
                continue
            scores_of, last = member.map(), maps[-1] if maps else None
            if isinstance(scores_of, RadialMap) and isinstance(last, RadialMap):
                maps[-1], votes[-1] = _side_by_side(last, scores_of), (*votes[-1], vote)
            else:
                maps, votes = [*maps, scores_of], [*votes, (vote,)]
        return Blend(classes, clip, tuple(maps), tuple(votes), self.offsets, unpaired)


def _side_by_side(first: RadialMap, second: RadialMap) -> RadialMap:
    """Two maps of the same kernel as one, so that the kernel is computed once."""
    coefficients = np.hstack([first.coefficients, second.coefficients])
    offset = np.append(first.offset, second.offset)
    return RadialMap(first.origin, first.scales, first.landmarks, coefficients, offset)


class Verdict(NamedTuple):
    panel: Panel
    shares: dict[str, float]  # of each member, as in `Pool.shares`
    probabilities: Array  # of the judged rows, held out
    posteriors: Array  # the same, combined with the rows' targets


def weigh(
    candidates: Candidates, scores: dict[str, Array], judge: Judge, targets: Array, classes: Array,
    settings: Settings, strength: float | None = 0.0, carrier: tuple[str, Array] | None = None,
) -> Verdict:  # fmt: skip
    """Fit the members' weights to their held-out ``scores``, unless ``settings`` has them.

    ``strength`` is the b of `Pool`, which None leaves to be estimated. ``carrier`` is the member's
    name and the surplus for `Unpaired`.
    """
    names = list(candidates)
    softenings = [
        settings.of(name)("softening", lambda name=name: typical_gap(scores[name]))  # type: ignore[misc]
        if candidates[name][0].gaussian
        else None
        for name in names
    ]
    table = np.array([softened(scores[name], s) for name, s in zip(names, softenings, strict=True)])
    pool = Pool(table, targets, judge.log_priors)
    strength = settings("strength", pool.independence) if strength is None else strength
    if "weights" not in settings:
        best = pool.pruned(strength)
        settings["weights"] = dict(zip(names, best.weights.tolist(), strict=True))
        settings["offsets"] = classes, best.offsets + judge.shift
    weights = np.array([settings["weights"].get(name, 0.0) for name in names])
    offsets = _of_classes(settings["offsets"], classes)
    used = [i for i, name in enumerate(names) if weights[i] or (carrier and name == carrier[0])]
    members = tuple(candidates[names[index]][0] for index in used)
    votes = tuple(Vote(float(weights[index]), softenings[index]) for index in used)
    panel, logs = Panel(members, votes, offsets), pool.logs(weights, offsets - judge.shift)
    if carrier:
        index, own = names.index(carrier[0]), settings.of("unpaired")
        sharpness = own(
            "sharpness", lambda: tempered_loss(table[index], targets, judge.log_priors)[1]
        )
        priors = _of_classes(
            own("priors", lambda: (classes, judge.log_priors + judge.shift)), classes
        )
        panel = replace(panel, unpaired=Unpaired(used.index(index), sharpness, priors, carrier[1]))
        lost = np.concatenate([test.weighted(test.targets) for test in judge.tests])
        logs = log_softmax(panel.tally([scores[names[i]] for i in used], lost) - judge.shift)
    shares = dict(zip(names, pool.shares(weights).tolist(), strict=True))
    return Verdict(panel, shares, np.exp(logs), pool.posteriors(logs, strength)[0])


def _of_classes(offsets: tuple[Array, Array], classes: Array) -> Array:
    by_class = dict(zip(np.asarray(offsets[0]).tolist(), offsets[1], strict=True))
    if strays := [label for label in classes.tolist() if label not in by_class]:
        raise ValueError(
            f"the settings were chosen without the class {strays[0]!r}: use settings='auto'"
        )
    return np.array([by_class[label] for label in classes.tolist()])
