"""A mixture of Gaussians with one covariance, fitted by EM to rows with gaps (Ghahramani and Jordan, 1994).

With the precision Λ, a component of mean μ, and any values in a row's gaps M, put g = (Λ(x − μ))_M.
The gaps then have the mean x_M − Λ_MM⁻¹g and the covariance Λ_MM⁻¹, and the other cells lie at the squared
distance (x − μ)ᵀΛ(x − μ) − gᵀΛ_MM⁻¹g.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import eigh
from scipy.special import gammaln

from fastcross.data.arrays import Array
from fastcross.kernels.softmax import probabilities
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

# The squared error of filled cells, over five real views with 30% missing, is 0.48 of their variance
# with one component and 0.44 with these. Half the components, or 2 to 4 prior rows, change it by 0.01.
_ROWS_PER_COMPONENT, _MOST_COMPONENTS = 8, 48
_PRIOR_ROWS = 3  # at the centre, in each component's mean
_STEPS = 6  # twice as many gain 0.01
_WIDEST, _AXES = 96, 48  # a wider view keeps so many principal axes, which bounds the cost of a row
_SLAB_ITEMS = 2**18


@dataclass(frozen=True, eq=False)
class Mixture(Record):
    """A mixture for standardised rows, whose precision is Λ = (1 − axes @ axes.T) / noise."""

    weights: Array
    means: Array
    axes: Array
    noise: float

    @classmethod
    def of(
        cls, weights: Array, means: Array, scatter: Array, count: float, basis: Array | None = None,
        rest: float = 0.0,
    ) -> "Mixture":  # fmt: skip
        """The M step: the mixture with this scatter about the means, under its likeliest ridge.

        If the means and the scatter are given in a ``basis``, ``rest`` is the scatter's trace
        outside it.
        """
        values, vectors = np.linalg.eigh(scatter)
        if basis is not None:
            means, vectors = means @ basis.T, basis @ vectors
        values, (width, kept) = np.maximum(values, 0), vectors.shape
        others = max(min(int(count), width) - kept, 0)
        spectrum = np.append(values, np.full(others, rest / max(others, 1)))
        ridge, floor = _likeliest_ridge(spectrum, width, count), rest / max(width - kept, 1)
        axes = vectors * np.sqrt(np.maximum(values - floor, 0) / (values + ridge))
        return cls(weights / weights.sum(), means, axes, (floor + ridge) / (count + ridge))

    @classmethod
    def fit(cls, rows: Array, gaps: Array) -> "Mixture":
        """Run EM on ``rows`` that hold 0 where ``gaps`` is True."""
        count, width = rows.shape
        basis = _principal_axes(rows) if width > _WIDEST else None
        components = min(max(count // _ROWS_PER_COMPONENT, 1), _MOST_COMPONENTS)
        shares = _halved(rows if basis is None else rows @ basis, components)
        # The scatter of the gaps about what fills them; at first, half of their variance.
        unseen, unknown = np.diag(gaps.sum(axis=0) / 2) if basis is None else None, gaps.sum(1) / 2
        for step in range(_STEPS):
            points, rest = rows, 0.0
            if basis is not None:
                basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
                points, each = rows @ basis, unknown.sum() / width
                unseen = each * np.eye(basis.shape[1])
                rest = float(np.square(rows).sum() - np.square(points).sum()) + each * (
                    width - len(unseen)
                )
            sizes = shares.sum(axis=0)
            means = shares.T @ points / (sizes + _PRIOR_ROWS)[:, None]
            scatter = points.T @ points - (means.T * sizes) @ means + unseen
            mixture = cls.of(sizes + 1, means, scatter, count, basis, max(rest, 0.0))
            if step < _STEPS - 1:
                unseen = np.zeros((width, width)) if basis is None else None
                rows, shares, unknown = mixture.expected(rows, gaps, unseen)
        return mixture

    @property
    def variance(self) -> float:
        """The trace of the covariance."""
        explained = np.square(self.axes).sum(axis=0)
        return float(self.noise * (len(self.axes) + np.sum(explained / (1 - explained))))

    @cached_property
    def _precision(self) -> Array:
        """Λ times the noise."""
        return np.eye(len(self.axes)) - self.axes @ self.axes.T

    def expected(
        self, rows: Array, gaps: Array, unseen: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """The E step: the filled rows, their responsibilities, and the summed variance of their gaps.

        The covariances of the gaps are added to ``unseen``, if it is given and no axis was cut.
        """
        (width, rank), rows = self.axes.shape, np.where(gaps, 0, rows)
        pulls, centres = (a - a @ self.axes @ self.axes.T for a in (rows, self.means))
        distances = np.sum(self.means * centres, axis=1) - 2 * rows @ centres.T
        logs, unknown = np.log(self.weights) - distances / (2 * self.noise), np.zeros(len(rows))
        centres = np.ascontiguousarray(centres.T)
        for some, patterns, counts in _alike(gaps, rank + len(self.means)):
            size, shared = patterns.shape[1], len(patterns) < len(some)
            kinds = np.repeat(np.arange(len(patterns)), counts) if shared else slice(None)
            part = None
            if rank == width:
                pairs = patterns[:, :, None] * width + patterns[:, None]
                inverse = np.linalg.inv(self._precision.take(pairs))
            else:
                part = self.axes[patterns]
                inner = part @ part.mT if size <= rank else part.mT @ part
                inverse = np.linalg.inv(np.eye(min(size, rank)) - inner)
            solved = partial(_solved, inverse, None if size <= rank else part)
            # With g = p − c, for the row's pull p and a centre's c, pᵀΛ_MM⁻¹p is alike for all centres.
            cells, own = (some[:, None], patterns[kinds]), centres[patterns]
            steps, pull = solved(own), pulls[cells][:, None]
            lengths, steps = np.einsum("imk,imk->ik", own, steps)[kinds], steps[kinds]
            logs[some] += (lengths - 2 * (pull @ steps)[:, 0]) / (2 * self.noise)
            shares = probabilities(logs[some])[:, :, None]
            rows[cells] = (steps @ shares - solved(pull.mT, kinds))[:, :, 0]
            unknown[some] = np.einsum("ijj->i", inverse)[kinds] + max(size - rank, 0)
            if unseen is not None:
                inverse *= self.noise * counts[:, None, None]
                unseen += np.bincount(pairs.ravel(), inverse.ravel(), width**2).reshape(width, -1)
        return rows, probabilities(logs), self.noise * unknown


def _solved(
    inverses: Array, axes: Array | None, g: Array, kinds: Array | slice = slice(None)
) -> Array:
    """Λ_MM⁻¹g for patterns M of these ``kinds``; given their ``axes``, by Woodbury's identity."""
    if axes is None:
        return np.asarray(inverses[kinds] @ g)
    axes = axes[kinds]
    return np.asarray(g + axes @ (inverses[kinds] @ (axes.mT @ g)))


def _alike(gaps: Array, items: int) -> Iterator[tuple[Array, Array, Array]]:
    """Batch the rows by their number of gaps, so that each distinct pattern is inverted once.

    Each slab is its rows, its patterns as lists of columns, and the number of rows of each pattern.
    A gap takes ``items`` numbers of working memory.
    """
    sizes, packed = gaps.sum(axis=1), np.ascontiguousarray(np.packbits(gaps, axis=1))
    codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    order = np.argsort(codes)
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = order[sizes[order] == size]
        for slab in cut(len(rows), max(_SLAB_ITEMS // (size * items), 1)):
            _, firsts, counts = np.unique(codes[rows[slab]], return_index=True, return_counts=True)
            yield rows[slab], np.nonzero(gaps[rows[slab][firsts]])[1].reshape(-1, size), counts


def _likeliest_ridge(values: Array, width: int, count: float) -> float:
    """The ridge, as an inverse Wishart prior, under which these eigenvalues are likeliest."""
    unit = max(values.sum() / (width * count), 1e-3)
    rows = count * np.logspace(-5, 2, 43)  # that the prior stands for
    halves = (rows[:, None] + 2 + np.arange(width)) / 2
    evidence = (gammaln(halves + count / 2) - gammaln(halves)).sum(axis=1)
    evidence -= count * width / 2 * np.log(rows)
    evidence -= (rows + width + 1 + count) / 2 * np.log1p(values / (rows[:, None] * unit)).sum(1)
    return float(rows[evidence.argmax()] * unit)


def _principal_axes(rows: Array) -> Array:
    """Columns that span the leading principal axes of the rows."""
    tall = rows.shape[0] > rows.shape[1]
    gram = rows.T @ rows if tall else rows @ rows.T
    vectors = eigh(gram, subset_by_index=(max(len(gram) - _AXES, 0), len(gram) - 1))[1]
    return vectors if tall else rows.T @ vectors


def _halved(rows: Array, count: int) -> Array:
    """The first responsibilities, 0 or 1, without random numbers.

    The largest part is cut in two across its first principal axis, until there are ``count`` parts.
    """
    parts = [np.arange(len(rows))]
    while len(parts) < count:
        parts.sort(key=len)
        part = parts.pop()
        centred = rows[part] - rows[part].mean(axis=0)
        side = centred @ centred[np.square(centred).sum(axis=1).argmax()]
        for _ in range(8):
            side = centred @ (side / (np.abs(side).max() or 1) @ centred)
        parts += [part[side > 0], part[side <= 0]]
    shares = np.zeros((len(rows), count))
    for component, part in enumerate(parts):
        shares[part, component] = 1
    return shares
