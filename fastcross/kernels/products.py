"""Inner products of a few vectors per row under each class's covariance."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, ROW_PADDING, aligned
from fastcross.runtime.threads import round_up

Products = dict[tuple[int, int], Array]  # z[a]·z[b] at (a, b), for b <= a, each (classes, rows)


class ClassWhiteners:
    """Class means, lower triangular factors and, optionally, maps from another space."""

    def __init__(self, means: Array, factors: Array, couplings: Array | None = None) -> None:
        self.means, self._factors = np.ascontiguousarray(means), _padded(factors)
        self._couplings = _padded(factors[:, :, :0] if couplings is None else couplings)

    def products(
        self, vectors: list[Array], sources: Array | None = None, classes: slice = slice(None)
    ) -> Products:
        """The products of z[0] = F (vectors[0] - mean), z[a] = F vectors[a], and coupling @ sources."""
        stacked, means = np.array(vectors, order="C"), self.means[classes]
        count, n, width = stacked.shape
        sources = np.empty((n, 0)) if sources is None else np.ascontiguousarray(sources)
        if (width, *sources.shape) != (means.shape[1], n, self._couplings.shape[2]):
            raise ValueError("the vectors do not match the classes")
        pairs = [(a, b) for a in range(count + (sources.shape[1] > 0)) for b in range(a + 1)]
        out = np.empty((len(pairs), len(means), n))
        strips = (2 * count + 2) * self._factors.shape[1] + sources.shape[1]
        kernel("products.whitened_products")(
            stacked, count, n, width, means, self._factors[classes], sources, sources.shape[1],
            self._couplings[classes], len(means), aligned(strips * DOUBLE_STRIP), out,
        )  # fmt: skip
        return dict(zip(pairs, out, strict=True))


def _padded(matrices: Array) -> Array:
    """With rows of zeros above, up to whole tiles."""
    count, height, width = matrices.shape
    padded = np.zeros((count, round_up(height, ROW_PADDING), width))
    padded[:, -height % ROW_PADDING :] = matrices
    return padded
