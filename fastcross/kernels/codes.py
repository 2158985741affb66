"""Rows rounded to 8 bits: a quarter of the memory to scan, and four products to an instruction."""

from dataclasses import dataclass, replace

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import FLOAT_STRIP, aligned
from fastcross.kernels.prefilter import Prefilter
from fastcross.runtime import thresholds
from fastcross.runtime.records import Record
from fastcross.runtime.threads import round_up, row_blocks, run_tasks

_CHUNK = 8192  # rows, whose most promising are measured first; 2,048 to 16,384 are within 10%
_WIDEST = 2**16  # features; no sum of products overflows 32 bits
_RUN = 64  # features, as in the kernels
_PACKING = 12  # the work of packing a number, in multiply-adds


def codes_help(m: int, width: int, k: int = 1) -> bool:
    """Whether codes, once they are packed, are the fastest way through a gallery of this shape."""
    # The bound's margin grows as the root of the width, beside the spread of the distances.
    sharp = m >= k * (8 + width**2 // 24_000) and width <= _WIDEST
    # Short rows gain little from integers, but much from measuring the most promising first.
    gains = width >= thresholds.NARROWEST_CODES or m <= 100 * width * k
    return sharp and gains and m * width * k >= thresholds.CODED_ITEMS


def codes_pay(n: int, m: int, width: int, k: int) -> bool:
    """Whether n queries repay the packing too."""
    return n >= thresholds.CODED_QUERIES and codes_help(m, width, k)


@dataclass(frozen=True, eq=False)
class Codes(Record):
    """The codes of ``count`` rows, in panels of 32. The kernels give the layout and the bound."""

    count: int
    origin: Array
    scale: float
    panels: Array  # (panels, bytes)
    measures: Array  # (panels, 3 strips)

    @classmethod
    def of(cls, gallery: Array) -> "Codes | None":
        """None if a row does not fit float32, as one with NaN does not."""
        units = Prefilter(gallery)
        return cls.about(units.origin, units.scale, gallery)

    @classmethod
    def kept(cls, gallery: Array) -> "Codes | None":
        """The codes of a gallery that will be searched again, if they help."""
        return cls.of(gallery) if codes_help(*gallery.shape) else None

    @classmethod
    def about(cls, origin: Array, scale: float, rows: Array) -> "Codes | None":
        m, width = rows.shape
        count, size = _panel_shape(m, width)
        panels = aligned(count * size // 4, np.float32).view(np.uint8).reshape(count, size)
        codes = cls(m, origin, scale, panels, np.empty((count, 3 * FLOAT_STRIP), np.float32))

        def pack(block: slice) -> int:
            first = block.start // FLOAT_STRIP
            return kernel("codes.pack_codes")(
                rows[block], rows.itemsize, block.stop - block.start, width, origin, scale,
                aligned(size, np.float32), panels[first:], codes.measures[first:],
            )  # fmt: skip

        blocks = row_blocks(m, _PACKING * width, unit=FLOAT_STRIP)
        return codes if all(run_tasks(pack, blocks)) else None

    @property
    def nbytes(self) -> int:
        return self.panels.nbytes + self.measures.nbytes

    def __getitem__(self, rows: slice) -> "Codes":
        """The rows must start a panel."""
        panels = slice(rows.start // FLOAT_STRIP, -(-rows.stop // FLOAT_STRIP))
        return replace(
            self, count=rows.stop - rows.start, panels=self.panels[panels], measures=self.measures[panels]
        )  # fmt: skip

    def search(self, queries: Array, gallery: Array, distances: Array, indices: Array) -> int:
        """As `Prefilter.search`, in the rows that were packed."""
        (n, k), (m, width) = distances.shape, gallery.shape
        count, size = _panel_shape(m, width)
        shapes = queries.shape[1:], self.origin.shape, self.panels.shape, self.measures.shape
        if shapes != ((width,), (width,), (count, size), (count, 3 * FLOAT_STRIP)):
            raise ValueError(f"the stored codes are not those of {m} rows of {width} features")
        own = Codes.about(self.origin, self.scale, queries)
        if own is None:
            return -1
        credit = 16 * k + m // 32  # for the start, and for a cluster whose rows lie together
        chunk = (
            round_up(min(m, _CHUNK), FLOAT_STRIP) | FLOAT_STRIP
        )  # odd strips spread over the cache
        bounds = aligned(min(n, FLOAT_STRIP) * chunk, np.float32)
        work = np.empty(round_up(n, FLOAT_STRIP) * (width // _RUN + 2), np.int64)
        return kernel("codes.code_search")(
            queries, queries.itemsize, n, gallery, gallery.itemsize, m, width, k, self.scale, credit,
            own.panels, own.measures, self.panels, self.measures, chunk, bounds, work, distances, indices,
        )  # fmt: skip


def _panel_shape(m: int, width: int) -> tuple[int, int]:
    return -(-m // FLOAT_STRIP), round_up(width, 4) * FLOAT_STRIP
