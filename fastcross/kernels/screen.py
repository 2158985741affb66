"""The screen that rules out most of a gallery before anything is measured in float64."""

import math
import platform

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    aligned,
    centre_and_spread,
    round_up,
)
from fastcross.validation import Array

FEW_QUERIES = 24  # up to here heaps beat shortlists; on a large gallery, up to ten times as many
SETUP = 550_000  # the time to set a screen up, in differences of one feature
WIDEST_SCREEN = 2**26  # the rounding bound holds up to this many features
LONGEST_SHORTLIST = 48
WIDEST_SHORTLIST = 512
# The 16-bit sieve pays once lists change rarely, and where one instruction multiplies pairs.
SIEVE_AFTER = 768 if platform.machine().lower() in ("x86_64", "amd64") else 2**40  # rows per slot
NARROWEST_SIEVE = 16
FEWEST_SIEVED = 64  # queries
_DEPTH = 256  # as in the kernels


def screen_pays(n: int, gallery: Array, k: int) -> bool:
    """Whether packing the gallery takes less time than it saves n queries, beside differences."""
    m, width = gallery.shape
    saved = n * (m * (width * (0.5 if gallery.itemsize == 4 else 1.9) + 45) + 5000)
    return saved > SETUP + m * (9 * width + 180) and 2 * k <= m and width <= WIDEST_SCREEN


def shortlist_length(n: int, m: int, width: int, k: int) -> int:
    """How many of m gallery rows each of n queries shortlists; 0 where heaps are faster."""
    slots = k + (1 if m * width < (2**20 if k == 1 else 50_000) else 2)
    few = n <= FEW_QUERIES * (10 if m * width > 2**19 * k else 1)
    return 0 if few or width > WIDEST_SHORTLIST or slots > min(LONGEST_SHORTLIST, m) else slots


class Screen:
    """A gallery, with the origin and the power of two that bring its rows near 1."""

    def __init__(self, gallery: Array) -> None:
        self.gallery = gallery
        self.origin, spread = centre_and_spread(gallery)
        self.scale = 2.0 ** -min(max(math.frexp(spread)[1], -400), 400)

    def search(self, queries: Array, k: int, slots: int, distances: Array, indices: Array) -> bool:
        """Fill in the results, by shortlists or else by heaps; false if float32 cannot do it.

        The kernels leave long results as heaps, for the caller to sort.
        """
        n, gallery = len(queries), self.gallery
        name = "shortlists.shortlist_search" if slots else "search.heap_search"
        fits = kernel(name)(
            queries, queries.itemsize, n, gallery, gallery.itemsize, *gallery.shape, k, self.origin,
            self.scale, *(self._for_shortlists(n, slots) if slots else self._for_heaps(n)),
            distances, indices,
        )  # fmt: skip
        return bool(fits)

    def _for_shortlists(self, n: int, slots: int) -> tuple[int, int, int, int, Array, Array]:
        """A chunk of the gallery is packed once per batch of queries; both stay in cache."""
        m, width = self.gallery.shape
        stride = round_up(width, DOUBLE_STRIP)
        chunk = round_up(min(m, 2**16 // stride), FLOAT_STRIP)
        batch = _even_batch(n, 1024, FLOAT_STRIP)
        sieve_from = SIEVE_AFTER * slots if width >= NARROWEST_SIEVE and n >= FEWEST_SIEVED else m
        pairs = (batch + chunk) * ((width + 1) // 2 + 1) + FLOAT_STRIP
        work = aligned(batch * (width + 2 * slots) + chunk * (stride + 1) + pairs, np.float32)
        return slots, batch, chunk, sieve_from, work, np.empty(batch)

    def _for_heaps(self, n: int) -> tuple[int, int, Array, Array]:
        """The bounds of a batch of queries against a chunk of the gallery stay in cache."""
        m, width = self.gallery.shape
        batch = _even_batch(n, 256 if width > _DEPTH else 128, ROW_PADDING)
        rows = min(2**18 // batch, 2048) if width > _DEPTH else 2**16 // batch
        chunk = (
            round_up(min(m, rows), FLOAT_STRIP) | FLOAT_STRIP
        )  # odd strips spread over cache sets
        stride = round_up(min(width, _DEPTH), DOUBLE_STRIP)
        packed = round_up((FLOAT_STRIP + batch) * stride + batch, FLOAT_STRIP)
        work = aligned(packed + batch * chunk, np.float32)
        return batch, chunk, work, work[packed:]


def _even_batch(n: int, most: int, unit: int) -> int:
    """The size of the fewest equal batches of about ``most`` rows or less."""
    return round_up(-(-n // -(-n // most)), unit)
