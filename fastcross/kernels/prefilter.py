"""The prefilter that rules out most of a gallery before anything is measured in float64."""

import math

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    aligned,
    centre_and_spread,
)
from fastcross.runtime import thresholds
from fastcross.runtime.threads import round_up

WIDEST_PREFILTER = 2**26  # the rounding bound holds up to this many features
_DEPTH = 256  # as in the kernels


def prefilter_pays(n: int, gallery: Array, k: int) -> bool:
    """Whether packing the gallery takes less time than it saves n queries, beside differences."""
    m, width = gallery.shape
    # Fitted times, in differences of one feature: so much for each number, each pair and each query.
    saved = n * (m * (width * (0.5 if gallery.itemsize == 4 else 1.9) + 45) + 5000)
    return (
        saved > thresholds.PREFILTER_SETUP + m * (9 * width + 180)
        and 2 * k <= m
        and width <= WIDEST_PREFILTER
    )


def shortlist_length(n: int, m: int, width: int, k: int) -> int:
    """How many of m gallery rows each of n queries shortlists; 0 where heaps are faster."""
    slots = k + (1 if m * width < (2**20 if k == 1 else 50_000) else 2)
    few = n <= thresholds.FEW_QUERIES * (10 if m * width > 2**19 * k else 1)
    wide = width > thresholds.WIDEST_SHORTLIST
    return 0 if few or wide or slots > min(thresholds.LONGEST_SHORTLIST, m) else slots


class Prefilter:
    """A gallery, with the origin and the power of two that bring its rows near 1."""

    def __init__(self, gallery: Array) -> None:
        self.gallery = gallery
        self.origin, spread = centre_and_spread(gallery, 15 if len(gallery) > 1000 else 5)
        self.scale = 2.0 ** -min(max(math.frexp(spread)[1], -400), 400)

    def search(self, queries: Array, k: int, slots: int, distances: Array, indices: Array) -> int:
        """Fill in the results, by shortlists or else by heaps.

        Returns how many queries are left unresolved, or -1 if float32 cannot do it. The kernels
        leave long results as heaps, for the caller to sort.
        """
        n, gallery = len(queries), self.gallery
        name = "shortlists.shortlist_search" if slots else "search.heap_search"
        return kernel(name)(
            queries, queries.itemsize, n, gallery, gallery.itemsize, *gallery.shape, k, self.origin,
            self.scale, *(self._for_shortlists(n, slots) if slots else self._for_heaps(n)),
            distances, indices,
        )  # fmt: skip

    def _for_shortlists(self, n: int, slots: int) -> tuple[int, int, int, Array, Array]:
        """A chunk of the gallery is packed once per batch of queries; both stay in cache."""
        m, width = self.gallery.shape
        stride = round_up(width, DOUBLE_STRIP)
        chunk = round_up(min(m, 2**16 // stride), FLOAT_STRIP)
        batch = _even_batch(n, 1024, FLOAT_STRIP)
        work = aligned(batch * (width + 2 * slots) + chunk * (stride + 1), np.float32)
        return slots, batch, chunk, work, np.empty(batch)

    def _for_heaps(self, n: int) -> tuple[int, int, Array, Array]:
        """The bounds of a batch of queries against a chunk of the gallery stay in cache."""
        m, width = self.gallery.shape
        batch = _even_batch(n, 256 if width > _DEPTH else 128, ROW_PADDING)
        rows = min(2**18 // batch, 2048) if width > _DEPTH else 2**16 // batch
        # An odd number of strips spreads over the cache's sets.
        chunk = round_up(min(m, rows), FLOAT_STRIP) | FLOAT_STRIP
        stride = round_up(min(width, _DEPTH), DOUBLE_STRIP)
        packed = round_up((FLOAT_STRIP + batch) * (stride + 1), FLOAT_STRIP)  # a strip and a batch
        work = aligned(packed + batch * chunk, np.float32)
        return batch, chunk, work, work[packed:]


def _even_batch(n: int, most: int, unit: int) -> int:
    """The size of the fewest equal batches of about ``most`` rows or less."""
    return round_up(-(-n // -(-n // most)), unit)
