"""The criteria that are a distance between the classes."""

import numpy as np

from fastcross.classifiers.covariances import divisors_of
from fastcross.data.arrays import Array
from fastcross.runtime.memory import check_memory
from fastcross.selection.criteria import Criterion
from fastcross.selection.subset_classes import Candidates, ClassParameters, class_models
from fastcross.selection.subset_factors import Steps, SubsetFactor

DISTANCES = ("bhattacharyya", "jeffries-matusita")


class Separation(Criterion):
    """The mean over the pairs of classes of the Bhattacharyya distance B, or of 2 (1 - exp(-B)).

    With d the gap between the means of a and b, and M = (Pa + Pb) / 2,
    B = dᵀM⁻¹d / 8 + ln|M| / 2 - (ln|Pa| + ln|Pb|) / 4. The models are each class's P, each pair's M,
    and the support.
    """

    def __init__(self, data: Candidates, parameters: ClassParameters, saturate: bool) -> None:
        count, means = len(data.classes), data.moments.means
        items = count**2 * (count + data.width)
        check_memory(items, "the pairs of classes", "use fewer classes, or criterion='loo'")
        self.first, self.second = (~np.tri(count, dtype=bool)).nonzero()
        self.gaps, self.saturate = (means[self.first] - means[self.second]) * data.varies, saturate
        mix = np.diag(1 / divisors_of(data.moments.degrees_of_freedom + parameters.ridge_rows))
        mix = np.concatenate([mix, (mix[self.first] + mix[self.second]) / 2])
        super().__init__(data, class_models(data, parameters, mix))
        self.parameters = parameters

    def bhattacharyya(self, squares: Array, log_determinants: Array) -> Array:
        """B, from each pair's squared Mahalanobis distance and each model's log-determinant."""
        classes = len(self.data.classes)
        blends = log_determinants[classes : classes + len(squares)]
        own = log_determinants[self.first] + log_determinants[self.second]
        return np.maximum(squares / 8 + blends / 2 - own / 4, 0)

    def distances(self, factor: SubsetFactor, steps: Steps) -> Array:
        """B after each step, (pairs, steps)."""
        pairs, size = slice(len(self.data.classes), -1), len(factor.basis)
        gaps, weights = self.gaps[:, factor.basis], steps.weights[pairs]
        before = ((factor.factors[pairs] @ gaps[..., None]) ** 2).sum(axis=1)
        terms = np.einsum("pstl,pl->pst", weights[..., :size], gaps)
        terms += np.einsum("pstl,psl->pst", weights[..., size:], self.gaps[:, steps.added])
        squares = before + steps.sign * (terms**2).sum(axis=2)
        return self.bhattacharyya(squares, steps.log_determinants)

    def _score(self, factor: SubsetFactor, steps: Steps) -> tuple[Array, Array]:
        distances = self.distances(factor, steps)
        values = -2 * np.expm1(-distances) if self.saturate else distances
        return values.sum(axis=0) / len(values), distances.sum(axis=0) / len(values)
