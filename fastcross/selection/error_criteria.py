"""The criteria that are a classifier's leave-one-out error."""

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.kernels.subset_errors import LEAST_PROBABILITY, HeldOutRows
from fastcross.linalg.whitening import UnsolvableError
from fastcross.selection.criteria import Criterion
from fastcross.selection.feature_sets import Subset, toggled
from fastcross.selection.subset_classes import Candidates, ClassParameters, FoldCounts, class_models
from fastcross.selection.subset_factors import Steps, SubsetFactor


class HeldOutError(Criterion):
    """Minus a classifier's leave-one-out error; the tiebreak is the mean held-out log-likelihood."""

    folds: FoldCounts
    held_out: HeldOutRows
    reference: Rows | None = None

    def _score(self, factor: SubsetFactor, steps: Steps) -> tuple[Array, Array]:
        offsets = self.folds.log_priors[:, None] - steps.log_determinants[:-1] / 2
        errors, likelihoods, unstable = self.held_out.errors(
            factor.basis, factor.factors[:-1], steps.added, steps.weights[:-1], steps.sign, offsets
        )
        likelihoods += self.folds.lone_rows * np.log(LEAST_PROBABILITY)
        wrong = errors + float(self.folds.lone_rows)
        for step, positions in unstable.items():
            if steps.sign < 0:  # what cancels may be the removal, which needs no refit
                wrong[step] = np.nan
            elif not steps.singular[:, step].any():
                subset = toggled(factor.subset, steps.changed[step].tolist())
                for position in positions:
                    error, likelihood = self._refit(subset, position)
                    wrong[step] += error
                    likelihoods[step] += likelihood
                    if error == np.inf:
                        break
        return -wrong / self.data.count, likelihoods / self.data.count

    def _refit(self, subset: Subset, position: int) -> tuple[float, float]:
        """One fold from its rows, where the downdate would cancel."""
        data = self.data
        held, rows = data.positions == position, data.columns(np.array(subset))
        other = {} if self.reference is None else {"reference": np.asarray(self.reference)[~held]}
        try:
            fitted = self.classifier(subset).fit(rows[~held], data.labels[~held], **other)
        except UnsolvableError as problem:
            self.problem = UnsolvableError(f"without row {held.argmax()}, {problem}")
            return np.inf, 0.0
        shares = fitted.predict_proba(rows[held])[0]
        own = np.searchsorted(fitted.classes_, data.labels[held][0])
        return float(shares.argmax() != own), np.log(max(shares[own], LEAST_PROBABILITY))


class QuadraticError(HeldOutError):
    """For a `QuadraticClassifier`."""

    def __init__(self, data: Candidates, parameters: ClassParameters) -> None:
        self.parameters = parameters
        self.folds = folds = FoldCounts(data, parameters.ridge_rows, parameters.priors)
        self.held_out = HeldOutRows(
            data.centred[None], folds.segments, data.moments.means, folds.downdates
        )
        super().__init__(data, class_models(data, parameters, folds.mix))
