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
    """Wilks' tests of the canonical correlations, with Rao's F approximation.

    Entry i tests whether correlation i and all those after it are 0, for Gaussian pairs.

    Attributes
    ----------
    correlations : ndarray of shape (n_correlations,)
        The correlations without a ridge, for which alone the tests are valid.
    wilks_lambda : ndarray of shape (n_correlations,)
        The product of 1 - ρ² over this correlation ρ and those after it.
    f_values : ndarray of shape (n_correlations,)
        The F statistics.
    numerator_freedom, denominator_freedom : ndarray of shape (n_correlations,)
        Their degrees of freedom.
    p_values : ndarray of shape (n_correlations,)
        The p-value of each test.

    See Also
    --------
    CCA.significance : Returns this.
    permutation_test : A test that does not assume Gaussian rows.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CCA
    >>> measured, reference = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> reference[:, 0] += measured[:, 0]
    >>> tests = CCA().fit(measured, reference).significance()
    >>> tests.n_significant()
    1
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
        """Count the tests in a row, from the first, that reject.

        Parameters
        ----------
        level : float, default=0.05
            The significance level.

        Returns
        -------
        int
            The number of correlations that chance does not explain.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be a probability such as 0.05, not {level!r}")
        return int((self.p_values < level).cumprod().sum())

    def plot(self, ax: Any = None) -> Any:
        """Draw the correlations, and mark those that are significant at 0.05.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.correlations import plot_correlations

        return plot_correlations(self.correlations, self.n_significant(), ax)

    def __repr__(self) -> str:
        rows = zip(self.correlations, self.wilks_lambda, self.f_values, self.p_values, strict=True)
        lines = (f"{rho:11.4f} {wilks:8.4f} {f:10.2f} {p:9.3g}" for rho, wilks, f, p in rows)
        return "\n".join(["correlation    Wilks          F         p", *lines])
