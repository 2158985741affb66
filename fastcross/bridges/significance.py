"""How many canonical correlations are real: Wilks' lambda, with Rao's F approximation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False, repr=False)
class Significance(Record):
    """Entry i tests whether correlation i and all those after it are 0, for Gaussian pairs.

    ``correlations`` are those without a ridge, for which alone the test is valid.
    """

    correlations: Array
    wilks_lambda: Array
    f_values: Array
    numerator_freedom: Array
    denominator_freedom: Array
    p_values: Array

    @classmethod
    def of(cls, bridge: Canonical) -> "Significance":
        if bridge.measured.mass is not None:
            raise ValueError("the tests are for pairs without sample_weight: fit without it")
        views = [replace(view, ridge=0.0) for view in (bridge.measured, bridge.reference)]
        n, (q, p) = views[0].count, (view.rank() for view in views)
        if p + q >= n:
            raise ValueError(
                f"views of rank {q} and {p} have trivial correlations on {n} pairs, so none can be "
                "tested: keep fewer components with pca, or use permutation_test"
            )
        correlations = Canonical.solve(views[0], views[1], bridge.cross, None).correlations
        rows, columns = p - np.arange(len(correlations)), q - np.arange(len(correlations))
        numerator, spread = rows * columns, rows**2 + columns**2 - 5
        power = np.sqrt(np.where(spread > 0, (numerator**2 - 4) / np.maximum(spread, 1), 1))
        denominator = (n - 1 - (p + q + 1) / 2) * power - (numerator - 2) / 2
        with np.errstate(divide="ignore", over="ignore"):
            log_lambda = np.log1p(-(correlations[::-1] ** 2)).cumsum()[::-1]
            f_values = np.expm1(-log_lambda / power) * denominator / numerator
        p_values = fdtrc(numerator, denominator, f_values)
        return cls(correlations, np.exp(log_lambda), f_values, numerator, denominator, p_values)

    def n_significant(self, level: float = 0.05) -> int:
        """How many tests in a row, from the first, reject at this level."""
        if not 0 < level < 1:
            raise ValueError(f"level must be a probability such as 0.05, not {level!r}")
        return int((self.p_values < level).cumprod().sum())

    def plot(self, ax: Any = None) -> Any:
        """Draw the correlations, and return the axes."""
        from fastcross.plots.correlations import plot_correlations

        return plot_correlations(self.correlations, self.n_significant(), ax)

    def __repr__(self) -> str:
        rows = zip(self.correlations, self.wilks_lambda, self.f_values, self.p_values, strict=True)
        lines = (f"{rho:11.4f} {wilks:8.4f} {f:10.2f} {p:9.3g}" for rho, wilks, f, p in rows)
        return "\n".join(["correlation    Wilks          F         p", *lines])
