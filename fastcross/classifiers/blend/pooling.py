"""Weights for members' scores, from held-out rows whose labels may be a teacher's guesses.

The blend's probabilities are s = softmax(Σ weight · scores + offsets). With a teacher's t and priors π,
a row's loss is -ln Σ t (s/π)^b / b. At b = 1 that is the likelihood of views that are independent given
the class. As b falls to 0 it becomes the cross-entropy, which is proper where the measured view tells
nothing that the reference view does not. For a true label they are the same.

Its gradient in the scores is s - q, where q ∝ t (s/π)^b is the class's probability given both views.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from fastcross.data.arrays import Array

# The precisions of Gaussian priors: on each offset about its log prior, and on each member's root
# mean square score.
_OFFSET_PRECISION, _WEIGHT_PRECISION = 3.0, 0.1
# The ρ at which b is a half. From 0.15 to 0.2, confidence is nearest to accuracy on 29 real tasks.
_HALF_INDEPENDENT = 1 / 6
# In log likelihood. Luck gives five weights χ²/2, which is less than this 9 times in 10.
ENOUGH_EVIDENCE = 5.0
_LEAST_EVENNESS = 0.02  # which keeps the weights positive
_LEAST_STRENGTH = 1e-3  # as good as 0
_LEAST_SPREAD = 1e-6  # of scores, which are of order 1 unless they are rounding
_LEAST_SHARE = 0.05
_STEPS = 50
_MANY_CLASSES, _FEW_ROWS = 256, 4  # of a class


def log_softmax(scores: Array) -> Array:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def _standardised(scores: Array) -> tuple[Array, Array]:
    """Scores, (members, rows, classes), centred in each row and of unit spread; and each spread."""
    scores = scores - scores.mean(axis=2, keepdims=True)
    spreads = np.sqrt((scores**2).mean(axis=(1, 2))) + _LEAST_SPREAD
    return scores / spreads[:, None, None], spreads


def tempered_loss(
    scores: Array, targets: Array, offsets: Array, precision: float = _WEIGHT_PRECISION
) -> tuple[float, float]:
    """The least cross-entropy of ``weight · scores + offsets``, and the weight that gives it."""
    (scores,), (spread,) = _standardised(scores[None])
    scores, targets = np.ascontiguousarray(scores.T), targets.T  # sums over classes are then quick
    wanted, base = (scores * targets).sum(), (offsets @ targets).sum()
    low, high, weight = 0.0, np.inf, 1.0
    for _ in range(_STEPS):
        logs = weight * scores + offsets[:, None]
        shares = np.exp(logs - (top := logs.max(axis=0)))
        sums = shares.sum(axis=0)
        shares *= scores
        means = shares.sum(axis=0) / sums
        slope = means.sum() - wanted + precision * weight
        curvature = ((shares * scores).sum(axis=0) / sums - means**2).sum() + precision
        loss = (top + np.log(sums)).sum() - weight * wanted - base + precision * weight**2 / 2
        low, high = (low, weight) if slope > 0 else (weight, high)
        step = max(weight - slope / curvature, 0) - weight
        if -slope * step < 1e-2:
            return float(loss + slope * step / 2), float((weight + step) / spread)
        weight = weight + step if low <= weight + step < high else (low + high) / 2
    return float(loss), float(weight / spread)


class Pooled(NamedTuple):
    weights: Array  # of each member's scores
    offsets: Array  # of each class
    loss: float


@dataclass(frozen=True, eq=False)
class Pool:
    """The members' held-out scores and the rows' targets t, from which the weights are fitted."""

    scores: Array  # (members, rows, classes)
    targets: Array
    log_priors: Array

    @cached_property
    def evenness(self) -> float:
        """The strength of the prior that keeps the members' weights even.

        The log prior is this times (Σ ln(weight / sum) + ln(sum)). It is 2r⁴, where r is the share
        of the priors' loss that the best member leaves. So on noise luck cannot pick the members:
        held-out errors then look 1 point too low, where without it they would look 6.
        """
        least = min(tempered_loss(s, self.targets, self.log_priors)[0] for s in self.scores)
        whole = max(-(self.targets @ self.log_priors).sum(), least, _LEAST_SPREAD)
        return max(2 * (least / whole) ** 4, _LEAST_EVENNESS)

    def logs(self, weights: Array, offsets: Array) -> Array:
        """The blend's log probabilities, ln s."""
        return log_softmax(np.tensordot(weights, self.scores, 1) + offsets)

    def posteriors(self, logs: Array, strength: float) -> tuple[Array, float]:
        """The classes' probabilities given both views, q, at b = ``strength``; and the loss."""
        strength = max(strength, _LEAST_STRENGTH)
        joint = self.targets * np.exp(np.maximum(strength * (logs - self.log_priors), -600))
        sums = joint.sum(axis=1, keepdims=True)
        return joint / sums, float(-np.log(sums).sum() / strength)

    def independence(self) -> float:
        """The strength b: how far the two views may be taken to err independently.

        It falls with the correlation ρ of ln t and ln s within classes, for the classes that
        independent views would give. Under independence ρ is 0 but for chance. But it is also 0
        where the views share nothing, and at b = 1 a teacher that knows nothing fits any s. So b
        stays near 0 until the pairs show that the views agree.
        """
        guessed = np.count_nonzero(self.targets, axis=1) > 1  # b has no say in a certain target
        if not guessed.any():
            return 0.0
        logs = self.logs(*self.solve(1.0)[:2])
        evidence = self._evidence(logs)
        posteriors, logs = self.posteriors(logs, 1.0)[0][guessed], logs[guessed]
        masses = posteriors.sum(axis=0)[:, None] + 1e-12
        taught = np.log(np.maximum(self.targets[guessed], 1e-12))
        views = np.array([taught, logs])
        views -= views.mean(axis=2, keepdims=True)
        between = (posteriors.T @ views / np.sqrt(masses)).reshape(2, -1)
        within = views.reshape(2, -1) @ views.reshape(2, -1).T - between @ between.T
        spreads = np.sqrt(np.maximum(np.diag(within), _LEAST_SPREAD * len(logs)))
        correlation = np.clip(within[0, 1] / spreads.prod(), 0, 1)
        believed = 1 - np.exp(-((max(evidence, 0) / ENOUGH_EVIDENCE) ** 2))
        return float(believed / (1 + (correlation / _HALF_INDEPENDENT) ** 2))

    def _evidence(self, logs: Array) -> float:
        """The log likelihood ratio, at b = 1, of the pairs as they are to the same rows paired at random."""
        ratios = np.exp(np.maximum(logs - self.log_priors, -600))
        at_random = self.targets.mean(axis=0) @ ratios.mean(axis=0)
        return float(np.log(np.vecdot(self.targets, ratios) / at_random).sum())

    def solve(self, strength: float, used: Array | None = None) -> Pooled:
        """The least loss with positive weights, and 0 for members that are not ``used``.

        By Newton's method. The Hessian is the scores' covariance under s less b times that under q.
        """
        used = np.ones(len(self.scores), bool) if used is None else used
        scores, spreads = _standardised(self.scores[used])
        members, classes = len(scores), len(self.log_priors)
        flat = scores.reshape(members, self.targets.size)
        precisions = np.repeat([_OFFSET_PRECISION, _WEIGHT_PRECISION], [classes, members])

        def state(point: Array) -> tuple[float, Array, Array]:
            blend = (point[classes:] @ flat).reshape(self.targets.shape)
            logs = log_softmax(blend + self.log_priors + point[:classes])
            posteriors, loss = self.posteriors(logs, strength)
            weights = point[classes:]
            even = np.log(weights).sum() - (members - 1) * np.log(weights.sum())
            return loss + precisions @ point**2 / 2 - self.evenness * even, np.exp(logs), posteriors

        def covariance(shares: Array) -> Array:
            weighted = scores * shares
            means = np.vstack([shares.T, weighted.sum(axis=2)])
            mixed = weighted.sum(axis=1)
            products = weighted.reshape(flat.shape) @ flat.T
            moments = np.block([[np.diag(shares.sum(axis=0)), mixed.T], [mixed, products]])
            if classes * _FEW_ROWS < len(shares) or classes < _MANY_CLASSES:
                return moments - means @ means.T
            # Each offset's prior then outweighs its ties to the others, which are left out.
            ties = means[classes:] @ means.T
            moments[classes:] -= ties
            moments[:classes, classes:] -= ties[:, :classes].T
            return moments

        point = np.repeat([0, 1 / members], [classes, members])
        loss, shares, posteriors = state(point)
        for _ in range(_STEPS):
            excess = shares - posteriors
            slope = np.append(excess.sum(axis=0), flat @ excess.ravel()) + precisions * point
            inverses = np.append(np.zeros(classes), 1 / point[classes:])
            of_sum = (inverses > 0) / point[classes:].sum()
            slope -= self.evenness * (inverses - (members - 1) * of_sum)
            convex = covariance(shares) + np.diag(precisions + self.evenness * inverses**2)
            concave = self.evenness * (members - 1) * np.outer(of_sum, of_sum)
            try:
                root = np.linalg.cholesky(
                    convex - concave - (strength and strength * covariance(posteriors))
                )
            except np.linalg.LinAlgError:
                root = np.linalg.cholesky(convex)
            step = -cho_solve((root, True), slope, check_finite=False)
            step /= max(1, (-step * inverses).max() / 0.9)  # so that the weights stay positive
            if -slope @ step < 1e-6:
                point = point + step
                break
            while (trial := state(point + step))[0] > loss and -slope @ step > 1e-9:
                step /= 2
            point, (loss, shares, posteriors) = point + step, trial
        weights = np.zeros(len(used))
        weights[used] = point[classes:] / spreads
        return Pooled(weights, self.log_priors + point[:classes], loss)

    def pruned(self, strength: float) -> Pooled:
        """`solve`, without the members whose share is too small to be worth their time."""
        best = self.solve(strength)
        used = self.shares(best.weights) >= _LEAST_SHARE
        return best if used.all() else self.solve(strength, used)

    def shares(self, weights: Array) -> Array:
        """Each member's part in the spread of the scores. They sum to 1, unless all are 0."""
        sizes = weights * _standardised(self.scores)[1]
        return sizes / (sizes.sum() or 1)
