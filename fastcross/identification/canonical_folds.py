"""The scores of CCA in many folds at once, each of which leaves one more pair out of a base set.

Each fold whitens its own views. Let y and x be whitened rows, and C their cross scatter.
Its singular vectors take them to v and u, and its singular values are ρ. With every component,
two metrics need no decomposition:

    estimate    ‖x - Cᵀy‖², if x has no more components than y
    likelihood  (y - Cx)ᵀ (1 - CCᵀ)⁻¹ (y - Cx), up to a term that is the same for all x

The euclidean metric and the cosine need only the orthogonal factor of C, and only so well that it
decides which of two entries is nearer.
"""

from copy import copy
from typing import cast

import numpy as np

from fastcross.bridges.downdates import Base, PrincipalBase, couplings, separated
from fastcross.bridges.linear import pca_of
from fastcross.data.arrays import Array
from fastcross.identification.matching import Matching
from fastcross.identification.metrics import LEAST_NOISE, spread_of, variate_weights
from fastcross.linalg.downdates import Removal, along
from fastcross.linalg.ridge import Ridge, view_ridges, with_ridge
from fastcross.linalg.span import Span, centre
from fastcross.linalg.tolerances import LEAST_GAP, NOISE, NoDowndateError
from fastcross.linalg.views import Components, View, wanted_share

# Five steps raise singular values from the first to beyond the second. Four leave a fifth of the
# folds undecided.
_LEAST_SINGULAR, _NEARLY_ONE = 0.04, 0.9


def _base(
    rows: Array, members: Array, ridge: Ridge, pca: Components, hidden: int
) -> tuple[Base, Array]:
    """A view's base, and the base set's rows in the view's coordinates."""
    training = rows[members]
    count, width = training.shape
    span = Span(training) if count <= width else None
    origin, centred = (
        (span.origin, span.coordinates) if span else (centre(training, training), training)
    )
    view = View("", count, origin, centred.T @ centred, span, None, ridge, pca, hidden)
    if count < 4 or not view.scatter.any():
        raise NoDowndateError
    if pca is not None or count - 1 <= width:  # a wide fold is fitted in the span of its own rows
        return PrincipalBase(view, rows), centred
    base = Base(view, rows)
    if base.kept < np.count_nonzero((rows != rows[0]).any(axis=0)):
        raise NoDowndateError  # each fold would project a row from outside in its own way
    return base, centred


class CanonicalFolds:
    """The folds of a plan with a resolved `CCA`. ``members`` are the rows of the base set."""

    def __init__(self, plan: Matching, rows: tuple[Array, Array], members: Array) -> None:
        cca, self.metric = plan.bridge.estimator, plan.metric
        ridges = cast(list[Ridge], view_ridges(cca.ridge, [view.shape[1] for view in rows]))
        bases, (y, x) = zip(
            *map(_base, rows, (members, members), ridges, pca_of(cca.pca), plan.hidden), strict=True
        )
        self.measured, self.reference = bases
        self.cross = bases[1].weights.T @ (x.T @ y) @ bases[0].weights
        self.removal = Removal.of(len(y), len(y))
        self.y, self.x = (
            (base.rows - base.view.origin) @ base.view.weights(base.weights) for base in bases
        )
        self.components = cca.n_components
        if (
            self.metric == "neighbors"
        ):  # the inner products of the base's directions, in the features
            directions = bases[1].view.directions(bases[1].directions)
            self.products = directions.T @ directions
        # A fold holds about this many numbers, in the weights of two views and their products.
        self.items = 4 * max(base.weights.shape[1] * base.kept for base in bases)
        # A fit drops the directions that only a ridge fills, and these bases do not.
        self.padded = any(type(base) is Base and np.any(base.view.ridge) for base in bases)

    def without(self, row: int) -> "CanonicalFolds":
        """Those of the base set less one row. Its principal axes come from a secular equation too."""
        bases, (step, _, root, _) = (self.measured, self.reference), self.removal
        if not all(isinstance(base, PrincipalBase) and base.view.count > 4 for base in bases):
            raise NoDowndateError
        folds, y, x = copy(self), self.y[[row]], self.x[[row]]
        folds.measured, y_axes = cast(PrincipalBase, self.measured).without(root * y)
        folds.reference, x_axes = cast(PrincipalBase, self.reference).without(root * x)
        folds.y, folds.x = (self.y + step * y) @ y_axes, (self.x + step * x) @ x_axes
        folds.cross = x_axes.T @ (self.cross - root**2 * x.T @ y) @ y_axes
        folds.removal = Removal.of(folds.measured.view.count, folds.measured.view.count)
        if self.metric == "neighbors":
            folds.products = x_axes.T @ self.products @ x_axes
        return folds

    def distances(self, left_out: Array, probes: Array, gallery: Array) -> tuple[Array, Array]:
        """Squared distances, (folds, probes, entries), and which folds are stable.

        The arguments hold row numbers: one for each fold, then a row of them for each fold. The
        distances from one probe are right up to a common factor and term.
        """
        y_out, x_out, (step, _, root, _) = self.y[left_out], self.x[left_out], self.removal
        y_lost, x_lost = root * y_out, root * x_out
        measured, reference = self.measured.whiten(y_lost), self.reference.whiten(x_lost)
        cross = couplings(self.cross, y_lost, x_lost, measured.weights, reference.weights).mT
        y = (self.y[probes] + step * y_out[:, None]) @ measured.weights
        x = (self.x[gallery] + step * x_out[:, None]) @ reference.weights
        parts = [cross, y, x, measured.sizes, reference.sizes]
        if self.metric == "neighbors":
            parts.append(self.reference.loadings(x_lost, reference.weights))
        stable = measured.stable & reference.stable
        distances, waiting = np.zeros((*probes.shape, gallery.shape[1])), stable
        if self._orders_roughly and gallery.shape[1] == 2:
            distances, sure = _ordered_distances(cross, y, x, self.metric == "cosine")
            waiting = stable & ~(sure & (np.minimum(*parts[3:]) == cross.shape[1]))
        if waiting.all():
            return self._from_whitened(*parts)
        if len(folds := np.flatnonzero(waiting)):
            distances[folds], stable[folds] = self._from_whitened(*(part[folds] for part in parts))
        return distances, stable

    @property
    def _orders_roughly(self) -> bool:
        """Whether `_ordered_distances` applies: the views have as many components, and keep all."""
        size = self.measured.kept
        every = size == self.reference.kept and (self.components or size) >= size
        fixed = not any(wanted_share(base.view.pca) for base in (self.measured, self.reference))
        return self.metric in ("euclidean", "cosine") and every and fixed and not self.padded

    def pair_distances(self, pairs: Array) -> tuple[Array, Array]:
        """Those within pairs of rows, of which the first is outside the base set already."""
        return self.distances(pairs[:, 1], pairs, pairs)

    def _from_whitened(
        self,
        cross: Array,
        y: Array,
        x: Array,
        y_sizes: Array,
        x_sizes: Array,
        loadings: Array | None = None,
    ) -> tuple[Array, Array]:
        sizes, stable = np.minimum(y_sizes, x_sizes), np.ones(len(cross), bool)
        count = min(self.components or sizes.max(), sizes.max())
        if self.metric == "estimate" and count == sizes.max() and (x_sizes <= y_sizes).all():
            if not self.padded or _above(cross.mT @ cross, LEAST_GAP**2):
                return _squared_distances(y @ cross, x), stable
        elif self.metric == "likelihood" and count == sizes.max():
            noise = np.eye(cross.shape[1]) - cross @ cross.mT
            if _above(noise, 100 * LEAST_NOISE):  # the fit's floor on 1 - ρ² has no effect
                errors = y[:, :, None] - (x @ cross.mT)[:, None]
                columns = errors.reshape(len(y), -1, y.shape[2]).mT
                squares = (columns * np.linalg.solve(noise, columns)).sum(axis=1)
                return squares.reshape(errors.shape[:3]), stable
        left, rho, right, stable = _singular_triples(cross, count)
        kept = np.arange(count) < sizes[:, None]
        stable |= count == sizes.max()  # a tie matters only at a cut
        stable &= ((rho > LEAST_GAP) | ~kept).all(axis=1)
        v_weights, u_weights = variate_weights(rho, self.metric)
        v, u = y @ left * (v_weights * kept)[:, None], x @ right * (u_weights * kept)[:, None]
        if loadings is not None:
            loadings = loadings @ right * kept[:, None]
            spread = spread_of(loadings.mT @ self.products @ loadings)
            v, u = v @ spread, u @ spread
        if self.metric == "cosine":
            stable &= _normalise(v) & _normalise(u)
        return _squared_distances(v, u), stable


def _squared_distances(probes: Array, entries: Array) -> Array:
    differences = probes[:, :, None] - entries[:, None]
    return np.einsum("fpek,fpek->fpe", differences, differences)


def _ordered_distances(cross: Array, y: Array, x: Array, cosine: bool) -> tuple[Array, Array]:
    """Rough distances to two entries, and the folds in which they are sure to be in the right order.

    With C = UΣVᵀ, v·u is yᵀUVᵀx. A few steps of the Newton–Schulz iteration, each scaled to lift the
    small singular values most, give Q = U f(Σ) Vᵀ with 0 ≤ f ≤ 1. As 1 - f ≤ 1 - f², the error of
    yᵀQd is at most the root of (‖y‖² - ‖Qᵀy‖²)(‖d‖² - ‖Qd‖²).
    """
    sure = np.ones(len(y), bool)
    if cosine:  # ρv·ρu is (Cᵀy)ᵀ VUᵀ (Cx)
        y, x, cross = y @ cross, x @ cross.mT, cross.mT
        sure = _normalise(y) & _normalise(x)
    least = _LEAST_SINGULAR
    while least < _NEARLY_ONE:
        scale = np.sqrt(3 / (1 + least + least**2))
        factor = (cross.mT * (-(scale**3) / 2)) @ cross
        np.einsum("fii->fi", factor)[...] += 1.5 * scale
        cross, least = cross @ factor, scale * least * (3 - (scale * least) ** 2) / 2
    turned, gap = y @ cross, x[:, 0] - x[:, 1]
    squares, image = np.vecdot(y, y), along(gap, cross.mT)
    distances = squares[..., None] + np.vecdot(x, x)[:, None] - 2 * turned @ x.mT
    missing = (np.vecdot(gap, gap) - np.vecdot(image, image))[:, None]
    bounds = 2 * np.sqrt(np.abs((squares - np.vecdot(turned, turned)) * missing))
    bounds += LEAST_GAP * distances.sum(axis=2)  # a near tie is never sure
    return distances, sure & (np.abs(distances[..., 0] - distances[..., 1]) > bounds).all(axis=1)


def _normalise(points: Array) -> Array:
    """In place. Returns the folds in which no point is at the mean, and so has no direction."""
    lengths = np.linalg.norm(points, axis=2, keepdims=True)
    points /= np.maximum(lengths, NOISE)
    return np.asarray(lengths.min(axis=(1, 2)) > 10 * NOISE)


def _above(matrices: Array, floor: float) -> bool:
    """Whether every eigenvalue of every matrix is above the floor."""
    try:
        np.linalg.cholesky(with_ridge(matrices, -floor))
    except np.linalg.LinAlgError:
        return False
    return True


def _singular_triples(matrices: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """The leading left vectors, values and right vectors, and whether the last is clear of the next.

    `eigh` of the smaller square takes half the time of `svd`.
    """
    if matrices.shape[1] < matrices.shape[2]:
        right, values, left, clear = _singular_triples(matrices.mT, count)
        return left, values, right, clear
    negated, right = np.linalg.eigh(-(matrices.mT @ matrices))  # so that the largest come first
    left = matrices @ right[:, :, :count]
    values = np.sqrt(np.einsum("fij,fij->fj", left, left))
    left /= np.maximum(values, LEAST_GAP)[:, None]
    clear = separated(-negated[:, count - 1 :], 1)
    return left, np.minimum(values, 1), right[:, :, :count], clear
